"""A small network over collaborative and content embeddings."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from scipy import sparse, special
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.memory import FORWARD_BATCH_ROWS
from recsys.core.serializable import Serializable
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.kernels.threads import split_rows
from recsys.models.mlp import DenseLayers
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.methods.als import ALS, ALSScorer
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.recommenders.methods.content import EmbeddingLevel, compute_content_embeddings
from recsys.recommenders.scores import RerankedScores, Scores

_STRIDES_PER_PERIOD = 3  # periods overlap: this many start within one period's length
_INPUT_SCALE = 3  # scales the components of unit vectors to about 1
_LAYER_WIDTH_RATIOS = (1.5, 1, 1 / 4, 1 / 16)  # relative to the input width


@dataclass(frozen=True)
class HybridInputs(Serializable):
    """The network's inputs on one date. At category level, targets are categories."""

    als_scorer: ALSScorer
    content_embeddings: FloatArray  # one row per product
    target_features: FloatArray  # per target: content and collaborative embeddings, and popularity
    period_days: int

    @classmethod
    def from_history(
        cls,
        history: History,
        als_scorer: ALSScorer,
        content_embeddings: FloatArray,
        membership: Any,
        period_days: int,
    ) -> Self:
        target_embeddings = (
            normalize(membership.T @ embeddings)
            for embeddings in (content_embeddings, als_scorer.product_vectors.vectors)
        )
        attention = np.log1p(history.attention(7) @ membership)
        target_features = np.column_stack([*target_embeddings, attention / (attention.max() or 1)])
        return cls(
            als_scorer,
            content_embeddings,
            target_features.astype(np.float32) * _INPUT_SCALE,
            period_days,
        )

    def build_customer_features(self, customers: CustomerHistory) -> FloatArray:
        """Concatenate the collaborative embedding and the last period's mean content embedding."""
        events = customers.events.interactions
        is_in_period = events.age_days <= self.period_days
        period_interest = events.to_matrix(events.compute_interest() * is_in_period).log1p()
        embeddings = self.als_scorer.embed(customers), period_interest @ self.content_embeddings
        return (
            np.hstack([normalize(embedding) for embedding in embeddings], dtype=np.float32)
            * _INPUT_SCALE
        )


@dataclass(frozen=True)
class HybridScorer(Scorer):
    layers: DenseLayers
    inputs: HybridInputs
    target_by_product: IntArray  # each product's row in `inputs.target_features`
    best_seller_scorer: Scorer
    candidate_count: int
    loss_curve: pd.DataFrame

    def score(self, customers: CustomerHistory) -> Scores:
        customer_features = self.inputs.build_customer_features(customers)

        def predict_probabilities(pairs: Pairs) -> FloatArray:
            targets = self.target_by_product[pairs.products]
            logits = []
            for pair_indices in split_rows(np.arange(len(pairs)), FORWARD_BATCH_ROWS):
                customer_inputs = customer_features[pairs.row_indices[pair_indices]]
                target_inputs = self.inputs.target_features[targets[pair_indices]]
                rows = np.hstack([customer_inputs, target_inputs])
                logits.append(self.layers.compute_logits(rows))
            return np.asarray(special.expit(np.concatenate(logits)))

        return RerankedScores(
            self.best_seller_scorer.score(customers), self.candidate_count, predict_probabilities
        )


class Hybrid(Recommender):
    """A small network over collaborative and content embeddings.

    It predicts from one period whether the customer will interact with a product in the next.

    Parameters
    ----------
    level : {"product", "category"}, default "product"
        Whether a product has its own content embedding, or its category's.
    factors : int, default 16
        The number of latent factors.
    period_days : int, default 18
        The length of a period, in days.
    periods : int, default 4
        The number of periods to train on.
    epochs : int, default 10
        The number of passes over the training data.
    pairs_per_period : int, default 5000
        The maximum number of positive pairs sampled from one period.
    reach : int, default 300
        The number of best-sellers that it re-ranks to propose products.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.Hybrid(epochs=2).fit(history)
    """

    group = "other_customers"
    needs = "the weeks of purchases, or the categories,"
    space = {"factors": [8, 16, 32], "period_days": (5, 45), "epochs": (3, 30)}

    level: EmbeddingLevel = "product"
    factors: PositiveInt = 16
    period_days: PositiveInt = 18
    periods: PositiveInt = 4
    epochs: PositiveInt = 10
    pairs_per_period: PositiveInt = 5000
    reach: PositiveInt = 300
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        has_level = self.level == "product" or history.category_field is not None
        return has_level and next(self._iter_periods(history), None) is not None

    def fit_scorer(self, history: History) -> Scorer:
        periods = list(self._iter_periods(history))
        membership = self._build_membership_matrix(history)
        # Fit product vectors on data before the earliest period, to avoid label leakage.
        als_scorer = ALS(factors=self.factors, l2=10, seed=self.seed).fit_cached(periods[-1][0])
        content_embeddings = compute_content_embeddings(history, self.factors)
        examples = []
        for past_history, labels in periods:
            inputs = HybridInputs.from_history(
                past_history, als_scorer, content_embeddings, membership, self.period_days
            )
            examples.append(
                (inputs.build_customer_features(past_history), inputs.target_features, labels)
            )
        network, loss_curve = self._train_network(examples)
        return HybridScorer(
            DenseLayers(network.coefs_, network.intercepts_),
            HybridInputs.from_history(
                history, als_scorer, content_embeddings, membership, self.period_days
            ),
            self._get_target_indices(history),
            BestSellers().fit_cached(history),
            self.reach,
            loss_curve,
        )

    def report(self, history: History) -> dict[str, pd.DataFrame]:
        return {"curve": self.fit_cached(history).loss_curve}

    def _iter_periods(self, history: History) -> Iterator[tuple[History, Any]]:
        """Yield each overlapping period's prior history and interaction matrix, latest first."""
        events = history.events.interactions
        for period_index in range(self.periods):
            stride_days = max(1, self.period_days // _STRIDES_PER_PERIOD)
            start_age_days = self.period_days + period_index * stride_days
            past_history = history.before(history.as_of - timedelta(start_age_days))
            period_events = events.select_rows(
                (events.age_days <= start_age_days)
                & (events.age_days > start_age_days - self.period_days)
                & (events.compute_interest() > 0)
            )
            if len(past_history.events.interactions) and len(period_events):
                yield (
                    past_history,
                    period_events.pairs.to_matrix() @ self._build_membership_matrix(history),
                )

    def _train_network(
        self, examples: list[tuple[FloatArray, FloatArray, Any]]
    ) -> tuple[Any, pd.DataFrame]:
        """Train on a new sample each epoch, and return the network and its loss curve."""
        rng = np.random.default_rng(self.seed)
        input_width = examples[0][0].shape[1] + examples[0][1].shape[1]
        layer_sizes = [max(2, round(input_width * ratio)) for ratio in _LAYER_WIDTH_RATIOS]
        network = MLPClassifier(layer_sizes, random_state=self.seed)
        classes = [False, True]
        loss_curve: list[dict[str, float]] = []
        for _ in range(self.epochs):
            samples = [self._sample_examples(*period, rng) for period in examples]
            rows, labels = map(np.concatenate, zip(*samples, strict=True))
            loss_before_update = (
                log_loss(labels, network.predict_proba(rows), labels=classes)
                if loss_curve
                else np.nan
            )
            network.set_params(batch_size=min(256, len(rows)))
            network.partial_fit(rows, labels, classes=classes)
            loss_curve.append(
                {"training_loss": network.loss_, "loss_on_new_draw": loss_before_update}
            )
        return network, pd.DataFrame(loss_curve)

    def _sample_examples(
        self,
        customer_features: FloatArray,
        target_features: FloatArray,
        interactions: Any,
        rng: np.random.Generator,
    ) -> tuple[FloatArray, BoolArray]:
        """Sample positives, each with one popularity-sampled and one uniform negative."""
        entries = interactions.tocoo()
        positives = rng.permutation(entries.nnz)[: self.pairs_per_period]
        popular_negatives = rng.choice(entries.col, len(positives))
        uniform_negatives = rng.integers(interactions.shape[1], size=len(positives))
        customer_indices = np.tile(entries.row[positives], 3)
        target_indices = np.concatenate(
            [entries.col[positives], popular_negatives, uniform_negatives]
        )
        rows = np.hstack([customer_features[customer_indices], target_features[target_indices]])
        return rows, interactions[customer_indices, target_indices] > 0

    def _get_target_indices(self, history: History) -> IntArray:
        if self.level == "category" and history.category_field:
            return history.category_field.primary_codes + 1  # 0 means no category
        return np.arange(history.shape[1])

    def _build_membership_matrix(self, history: History) -> Any:
        targets = self._get_target_indices(history)
        return sparse.eye_array(targets.max() + 1, dtype=np.float32, format="csr")[targets]
