"""The trained two-stage model, behind the same interface as every other method."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import ConfigDict, Field
from scipy import special

from recsys.core.arrays import BoolArray, FloatArray
from recsys.core.errors import SettingsError
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.ranking.candidates import CandidateGenerator, Candidates, CandidateSource
from recsys.ranking.features.builder import FeatureBuilder
from recsys.ranking.features.columns import BlockFeatures, FeatureSpec
from recsys.ranking.features.custom import CustomFeature
from recsys.ranking.features.impression_discount import (
    compute_ignored_impressions,
    fit_impression_discount_weight,
)
from recsys.ranking.learners.ensemble import Learner
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.cold_start import compute_cold_mask
from recsys.recommenders.scores import Eligibility, RankingRequest, Scores, TopK

RANKER_NAME = "ranker"
FEATURES_VERSION = 3  # raise it when a feature changes meaning, so that older models are retrained
# Offsets a bias: in training data, most products with no events were not yet displayed.
_COLD_START_MARGIN_BONUS = 1.0
_WARM_RANK_COUNT = 9  # the top ranks, which go to products that have events


class TrainedRanker(Recommender):
    """The result of training. On later days, only its sources and features are refitted."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    name = RANKER_NAME

    negative_share: float
    repeats: bool
    sample_events: int  # the training sample's size, on which many features' scale depends
    sources: tuple[CandidateSource, ...] = Field(exclude=True)
    custom_features: tuple[CustomFeature, ...] = Field(exclude=True, repr=False)
    text_model: str | None = Field(exclude=True)
    specs: dict[str, FeatureSpec] = Field(exclude=True, repr=False)
    learner: Learner = Field(exclude=True, repr=False)
    backtest_learner: Learner = Field(exclude=True, repr=False)  # without the latest windows

    @property
    def attribution_specs(self) -> dict[str, FeatureSpec]:
        """The features that vary between one customer's products."""
        return {name: spec for name, spec in self.specs.items() if spec.group != "customer"}

    def to_backtest_ranker(self) -> Self:
        """Return a copy that uses `backtest_learner`, which has not seen the test window."""
        return self.model_copy(update={"learner": self.backtest_learner})

    def compute_group_importance(self) -> dict[str, float]:
        """Return each feature group's share of the total feature importance."""
        shares: dict[str, float] = defaultdict(float)
        for name, share in self.learner.compute_feature_importance().items():
            shares[self.specs[name].group] += share
        return dict(shares)

    def fit_scorer(self, history: History) -> Scorer:
        if self.text_model not in (None, history.settings.catalogue.text_model):
            raise SettingsError(
                f"The ranker needs catalogue.text_model = {self.text_model!r}.",
                code="text_model_mismatch",
                setting="catalogue.text_model",
                text_model=self.text_model,
            )
        generator = CandidateGenerator.fit(self.sources, history)
        feature_builder = FeatureBuilder.fit(history, self.custom_features)
        discount_weight = fit_impression_discount_weight(history)
        return RankerScorer(
            self,
            generator,
            feature_builder,
            history.on_offer,
            compute_cold_mask(history),
            discount_weight,
        )


@dataclass(frozen=True)
class RankerScorer(Scorer):
    ranker: TrainedRanker
    candidate_generator: CandidateGenerator
    feature_builder: FeatureBuilder
    is_available: BoolArray
    is_cold: BoolArray
    impression_discount_weight: float

    def score(self, customers: CustomerHistory) -> Scores:
        return RankerScores(self, customers)


@dataclass(frozen=True)
class RankerTopK(TopK):
    """The top candidates, with the features needed to explain them."""

    ranker: TrainedRanker
    candidates: Candidates
    features: BlockFeatures

    def compute_attributions(self, pairs: Pairs) -> FloatArray:
        """Return shape (len(pairs), len(attribution_specs)), with 0 for non-candidates."""
        names = list(self.ranker.attribution_specs)
        is_candidate = pairs.is_in(self.features.pairs)
        features = self.features.select_pairs(pairs.filter(is_candidate))
        attributions = np.zeros((len(pairs), len(names)), np.float32)
        attributions[is_candidate] = self.ranker.learner.compute_attributions(features, names)
        return attributions


@dataclass(frozen=True)
class RankerScores(Scores):
    """Scores that approximate the purchase probability, given that the customer visits."""

    scorer: RankerScorer
    customers: CustomerHistory

    def select_top_k(self, k: int, eligibility: Eligibility) -> RankerTopK:
        """Rank without impression discounting, for backtests.

        Their labels followed other lists' impressions, and so cannot evaluate the discount.
        """
        undiscounted = replace(self, scorer=replace(self.scorer, impression_discount_weight=0))
        return undiscounted.select_top_k_lists([RankingRequest(k, eligibility)], eligibility)[0]

    def select_top_k_lists(
        self, requests: list[RankingRequest], union_eligibility: Eligibility
    ) -> list[RankerTopK]:
        """Rank all `requests` with shared candidates, computing each pair's features once."""
        ranker = self.scorer.ranker
        candidates = self.scorer.candidate_generator.propose(self.customers, union_eligibility)
        list_pairs = [candidates.select_list_candidates(request) for request in requests]
        features = self.scorer.feature_builder.build(candidates, Pairs.from_union(list_pairs))
        margin_offsets = np.zeros(len(features.pairs), np.float32)
        if weight := self.scorer.impression_discount_weight:
            margin_offsets -= weight * compute_ignored_impressions(self.customers, features.pairs)
        margins_by_list = ranker.learner.predict_list_margins(features, list_pairs, margin_offsets)
        tops = []
        for request, pairs, margins in zip(requests, list_pairs, margins_by_list, strict=True):
            top = TopK.from_pairs(
                pairs, _adjust_cold_start_margins(self.scorer.is_cold, pairs, margins), request.k
            )
            probabilities = np.where(
                top.product_indices >= 0, self._compute_probabilities(top.scores), np.float32(0)
            )
            tops.append(
                RankerTopK(
                    top.product_indices,
                    probabilities,
                    top.product_count,
                    ranker,
                    candidates,
                    features,
                )
            )
        return tops

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        scorer = self.scorer
        eligible = Eligibility.from_customers(
            scorer.is_available, self.customers, scorer.ranker.repeats
        )
        features = scorer.feature_builder.build(
            scorer.candidate_generator.propose(self.customers, eligible), pairs
        )
        return self._compute_probabilities(scorer.ranker.learner.predict_margins(features))

    def _compute_probabilities(self, margins: FloatArray) -> FloatArray:
        offset = np.float32(np.log(self.scorer.ranker.negative_share))  # corrects for sampling
        return np.asarray(special.expit(margins + offset))


def _adjust_cold_start_margins(is_cold: BoolArray, pairs: Pairs, margins: FloatArray) -> FloatArray:
    """Add a bonus to cold products' `margins`, capped below the top `_WARM_RANK_COUNT` warm ones.

    The learner has seen few cold rows, so its margins for them may be far too high or too low.
    """
    is_cold_pair = is_cold[pairs.products]
    if not is_cold_pair.any():
        return margins
    warm_top = TopK.from_pairs(
        pairs.filter(~is_cold_pair), margins[~is_cold_pair], _WARM_RANK_COUNT
    )
    warm_scores = np.where(warm_top.product_indices >= 0, warm_top.scores, np.inf)
    caps = warm_scores.min(axis=1)[pairs.row_indices]
    raised = margins + _COLD_START_MARGIN_BONUS
    tie_breaks = 1e-4 * (1 + special.expit(caps - raised))  # keeps the order of capped products
    return np.where(is_cold_pair, np.minimum(raised, caps) - tie_breaks, margins)
