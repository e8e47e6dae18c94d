"""The ranker's learner: the part that turns features into log-odds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xgboost as xgb

from recsys.core.arrays import FloatArray
from recsys.core.cache import cached
from recsys.core.memory import FORWARD_BATCH_ROWS
from recsys.core.serializable import Serializable
from recsys.data.history.pairs import Pairs
from recsys.ranking.features.columns import BlockFeatures, FeatureColumns
from recsys.ranking.learners.forest import FlatForest
from recsys.ranking.learners.mlp import InputLayer, RankerNetwork
from recsys.recommenders.scores import TopK

_SHORTLIST_LENGTH = 16  # the network's top candidates per list, which a blend's trees rescore


class Learner(Serializable, ABC):
    @abstractmethod
    def predict_margins(self, features: BlockFeatures) -> FloatArray:
        """Return the log-odds of each pair."""

    def predict_list_margins(
        self, features: BlockFeatures, lists: list[Pairs], offsets: FloatArray
    ) -> list[FloatArray]:
        """Return log-odds plus `offsets` for each of `lists`. Only the top ones need be exact."""
        margins = self.predict_margins(features) + offsets
        return [margins[pairs.find_indices_in(features.pairs)] for pairs in lists]

    @abstractmethod
    def compute_attributions(self, features: BlockFeatures, names: list[str]) -> FloatArray:
        """Return approximate contributions to the log-odds, shape (pairs, len(names))."""

    @abstractmethod
    def compute_feature_importance(self) -> dict[str, float]:
        """Return each feature's share of the total importance, largest first."""


@dataclass(frozen=True, eq=False)
class TreeLearner(Learner):
    """An XGBoost model."""

    feature_names: list[str]
    booster_bytes: bytes  # in XGBoost's UBJSON format

    def __str__(self) -> str:
        return f"{self.booster.num_boosted_rounds()} trees"

    @property
    @cached
    def booster(self) -> xgb.Booster:
        """The booster, single-threaded because blocks are already scored in parallel."""
        return xgb.Booster({"nthread": 1}, model_file=bytearray(self.booster_bytes))

    @property
    @cached
    def _flat_forest(self) -> FlatForest:
        return FlatForest.from_booster(self.booster)

    def predict_margins(self, features: BlockFeatures) -> FloatArray:
        return self._flat_forest.predict_margins(features.to_matrix(self.feature_names))

    def compute_attributions(self, features: BlockFeatures, names: list[str]) -> FloatArray:
        if not len(features.pairs):
            return np.zeros((0, len(names)), np.float32)
        rows = xgb.DMatrix(features.to_matrix(self.feature_names), nthread=1)
        contributions = self.booster.predict(rows, pred_contribs=True, approx_contribs=True)
        return contributions[:, [self.feature_names.index(name) for name in names]]

    def compute_feature_importance(self) -> dict[str, float]:
        scores = self.booster.get_score(importance_type="total_gain")
        gains = {
            self.feature_names[int(key[1:])]: float(np.sum(gain)) for key, gain in scores.items()
        }
        largest_first = sorted(gains, key=lambda name: -gains[name])
        return {name: gains[name] / sum(gains.values()) for name in largest_first}


@dataclass(frozen=True, eq=False)
class BlendLearner(Learner):
    """A weighted mean of a network and trees. The slower trees score only a shortlist."""

    network: RankerNetwork
    tree_learner: TreeLearner
    tree_weight: float

    def __str__(self) -> str:
        return f"a network and {self.tree_learner} ({self.tree_weight:.0%} of the score)"

    def predict_margins(self, features: BlockFeatures) -> FloatArray:
        network_margins = self._predict_network_margins(features)
        difference = self.tree_learner.predict_margins(features) - network_margins
        return np.asarray(network_margins + self.tree_weight * difference)

    def predict_list_margins(
        self, features: BlockFeatures, lists: list[Pairs], offsets: FloatArray
    ) -> list[FloatArray]:
        pool = features.pairs
        margins = self._predict_network_margins(features) + offsets
        margins_by_list = [margins[pairs.find_indices_in(pool)] for pairs in lists]
        shortlists = [
            TopK.from_pairs(pairs, network_margins, _SHORTLIST_LENGTH).pairs
            for pairs, network_margins in zip(lists, margins_by_list, strict=True)
        ]
        shortlisted = Pairs.from_union(shortlists)
        tree_margins = (
            self.tree_learner.predict_margins(features.select_pairs(shortlisted))
            + offsets[shortlisted.find_indices_in(pool)]
        )
        return [
            self._combine_margins(
                pairs,
                network_margins,
                shortlist,
                tree_margins[shortlist.find_indices_in(shortlisted)],
            )
            for pairs, network_margins, shortlist in zip(
                lists, margins_by_list, shortlists, strict=True
            )
        ]

    def compute_attributions(self, features: BlockFeatures, names: list[str]) -> FloatArray:
        gradients = np.concatenate(
            [*map(self.network.compute_gradients, self._iter_preactivations(features))]
        )
        input_layer = self._select_input_layer(names)
        return input_layer.compute_attributions(features.to_matrix(names), gradients)

    def compute_feature_importance(self) -> dict[str, float]:
        return self.tree_learner.compute_feature_importance()

    def _combine_margins(
        self, pairs: Pairs, network_margins: FloatArray, shortlist: Pairs, tree_margins: FloatArray
    ) -> FloatArray:
        shortlist_indices = shortlist.find_indices_in(pairs)
        changes = self.tree_weight * (tree_margins - network_margins[shortlist_indices])
        # Shift the other pairs by the largest decrease in the shortlist, so they stay below it.
        min_changes = np.zeros(pairs.shape[0], np.float32)
        np.minimum.at(min_changes, shortlist.row_indices, changes)
        blended: FloatArray = network_margins + min_changes.repeat(pairs.row_lengths)
        blended[shortlist_indices] = network_margins[shortlist_indices] + changes
        return blended

    def _iter_preactivations(self, features: BlockFeatures) -> Iterator[FloatArray]:
        """Yield the first layer's preactivations, in batches that fit in the CPU cache.

        Each customer's and each product's partial sum is computed once.
        """
        pairs = features.pairs
        shared_specs = features.customer_columns.specs | features.product_columns.specs
        product_sums = _compute_partial_preactivations(
            features.product_columns, self, pairs.product_count
        )
        customer_sums = _compute_partial_preactivations(
            features.customer_columns, self, pairs.shape[0]
        )
        names = [name for name in self.tree_learner.feature_names if name not in shared_specs]
        input_layer = self._select_input_layer(names)
        rows = features.to_matrix(names)
        for start in range(0, max(1, len(pairs)), FORWARD_BATCH_ROWS):
            batch = slice(start, start + FORWARD_BATCH_ROWS)
            partial_sums = (
                (product_sums, pairs.products[batch]),
                (customer_sums, pairs.row_indices[batch]),
            )
            yield input_layer.compute_preactivations(rows[batch], partial_sums)

    def _predict_network_margins(self, features: BlockFeatures) -> FloatArray:
        return np.concatenate(
            [*map(self.network.predict_margins, self._iter_preactivations(features))]
        )

    def _select_input_layer(self, names: list[str]) -> InputLayer:
        feature_indices = {
            name: index for index, name in enumerate(self.tree_learner.feature_names)
        }
        return self.network.input_layer[np.array([feature_indices[name] for name in names], int)]


@cached
def _compute_partial_preactivations(
    columns: FeatureColumns, blend: BlendLearner, row_count: int
) -> FloatArray:
    names = [name for name in blend.tree_learner.feature_names if name in columns.values]
    rows = np.array([columns[name] for name in names], np.float32).reshape(len(names), row_count).T
    return blend._select_input_layer(names).compute_preactivations(rows)
