"""Generate each customer's candidates from several candidate sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.errors import SettingsError
from recsys.core.memory import MAX_PARALLEL_FIT_EVENTS, release_memory
from recsys.core.serializable import Serializable
from recsys.core.settings.schema import Settings
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs, gather_values
from recsys.kernels.threads import map_parallel
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.registry import create_configured_method, fit_configured_method
from recsys.recommenders.scores import Eligibility, RankingRequest, Scores, TopK

MAX_SMALL_CATALOGUE_PRODUCTS = 150  # up to this many products, all are candidates
_MAX_CANDIDATE_SOURCES = 31  # one bit each in an int32; see `compute_source_bits`
DEFAULT_CANDIDATE_COUNTS = {
    "buy_again": 100,
    "recently_viewed": 40,
    "new_products": 10,
    "look_alikes": 20,
    "covisitation": 15,
    "als": 30,
    "fm": 60,
}
_TEXT_MODEL_CANDIDATE_COUNTS = {"similar_names": 15}


@dataclass(frozen=True)
class CandidateSource(Serializable):
    """A method and its `candidate_count`. With 0, it only scores other sources' candidates."""

    recommender: Recommender
    candidate_count: int


def resolve_candidate_sources(
    settings: Settings, overrides: Mapping[Any, Any] | None = None
) -> tuple[CandidateSource, ...]:
    """Return the default candidate sources, updated by `settings` and then by `overrides`.

    `overrides` maps method names or recommenders to candidate counts. False removes a source.
    """
    sources_by_name: dict[str, CandidateSource] = {}
    text_model_counts = _TEXT_MODEL_CANDIDATE_COUNTS if settings.catalogue.text_model else {}
    defaults = DEFAULT_CANDIDATE_COUNTS | text_model_counts
    for counts in (defaults, settings.training.sources, overrides or {}):
        methods = [
            create_configured_method(spec, settings) if isinstance(spec, str) else spec
            for spec in counts
        ]
        changes = {
            method.name: CandidateSource(method, count)
            for method, count in zip(methods, counts.values(), strict=True)
        }
        if len(changes) < len(methods):
            raise SettingsError(
                "Two candidate sources have the same name. Define a subclass for one of them.",
                code="duplicate_source",
                setting="training.sources",
            )
        sources_by_name |= changes
    if len(sources_by_name) > _MAX_CANDIDATE_SOURCES:
        raise SettingsError(
            f"training.sources results in {len(sources_by_name)} candidate sources, and the "
            f"limit is {_MAX_CANDIDATE_SOURCES}. Set some of them to false.",
            code="too_many_sources",
            setting="training.sources",
            source_count=len(sources_by_name),
        )
    return tuple(
        source for source in sources_by_name.values() if source.candidate_count is not False
    )


def get_required_text_model(sources: tuple[CandidateSource, ...], settings: Settings) -> str | None:
    """Return `catalogue.text_model` if any of `sources` uses it, and otherwise None."""
    is_used = any(source.recommender.name in _TEXT_MODEL_CANDIDATE_COUNTS for source in sources)
    return settings.catalogue.text_model if is_used else None


@dataclass(frozen=True)
class SourceProposal:
    """One candidate source's scores and top candidates for a block of customers."""

    recommender: Recommender
    scores: Scores
    top: TopK | None

    def find_slots(self, pairs: Pairs) -> FloatArray:
        """Return each pair's 0-based slot among the proposed candidates, or NaN if absent."""
        assert self.top
        proposed = self.top.pairs
        slots = np.arange(len(proposed)) - proposed.row_offsets[proposed.row_indices]
        return gather_values(slots, pairs.find_indices_in(proposed))


@dataclass(frozen=True)
class Candidates:
    """The union of the sources' proposals for a block of customers."""

    customers: CustomerHistory
    eligible: Eligibility
    proposals: list[SourceProposal]
    pairs: Pairs

    def count_covered_purchases(self, ground_truth: Pairs) -> dict[str, int]:
        """Count the `ground_truth` pairs that each source proposed, and that their union did."""
        proposed = {
            proposal.recommender.name: proposal.top.pairs
            for proposal in self.proposals
            if proposal.top
        }
        return {
            name: int(ground_truth.is_in(pairs).sum())
            for name, pairs in (proposed | {"union": self.pairs}).items()
        }

    def select_list_candidates(self, request: RankingRequest) -> Pairs:
        """Return the candidates eligible for `request`, plus any extra ones that it asks for."""
        if request.candidate_pairs is not None:
            return self.pairs.filter(self.pairs.is_in(request.candidate_pairs))
        shared = request.eligibility.filter_pairs(self.pairs)
        if not request.extra_candidate_count:
            return shared
        extra_count = request.extra_candidate_count
        tops = [
            proposal.scores.select_top_k(extra_count, request.eligibility).product_indices
            for proposal in self.proposals
            if proposal.top
        ]
        if not tops:
            return shared
        return shared.union(Pairs.from_padded_unique(np.hstack(tops), shared.product_count))

    def compute_source_bits(self, pairs: Pairs) -> IntArray:
        """Return an int32 for each pair, with bit i set if candidate source i proposed it."""
        bits = np.zeros(len(pairs), np.int32)
        for source_index, proposal in enumerate(self.proposals):
            if proposal.top:
                bits |= pairs.is_in(proposal.top.pairs).astype(np.int32) << source_index
        return bits


@dataclass(frozen=True)
class CandidateGenerator(Serializable):
    """The candidate sources, fitted on one History."""

    candidate_sources: tuple[CandidateSource, ...]
    scorers: list[Scorer]
    best_sellers_scorer: Scorer

    @classmethod
    def fit(cls, sources: tuple[CandidateSource, ...], history: History) -> Self:
        """Fit `sources` on `history`, in parallel unless it is too large for that."""
        methods = [source.recommender for source in sources[::-1]]  # the slowest are listed last
        if len(history.log) < MAX_PARALLEL_FIT_EVENTS:
            scorers = map_parallel(lambda method: method.fit_cached(history), methods)
        else:
            scorers = []
            for method in methods:
                scorers.append(method.fit_cached(history))
                release_memory(len(history.log))
        return cls(sources, scorers[::-1], fit_configured_method("best_sellers", history))

    def propose(self, customers: CustomerHistory, eligible: Eligibility) -> Candidates:
        """Return the union of the sources' top candidates and the best-sellers for `customers`."""
        # Otherwise most methods would fill their quota with the customer's past purchases.
        bought = Pairs.from_matrix(customers.bought)
        unbought = Eligibility(eligible.product_mask, eligible.excluded_pairs.union(bought))
        proposals = []
        for source, scorer in zip(self.candidate_sources, self.scorers, strict=True):
            scores = scorer.score_checked(customers)
            source_eligibility = eligible if source.recommender.own_products_only else unbought
            top = None
            if source.candidate_count:
                top = scores.select_top_k(source.candidate_count, source_eligibility)
            proposals.append(SourceProposal(source.recommender, scores, top))
        tops = [proposal.top for proposal in proposals if proposal.top]
        is_small_catalogue = eligible.product_mask.sum() <= MAX_SMALL_CATALOGUE_PRODUCTS
        best_seller_count = MAX_SMALL_CATALOGUE_PRODUCTS if is_small_catalogue else 1
        tops.append(
            self.best_sellers_scorer.score(customers).select_top_k(best_seller_count, eligible)
        )
        pairs = Pairs.from_padded_unique(
            np.hstack([top.product_indices for top in tops]), customers.shape[1]
        )
        return Candidates(customers, eligible, proposals, pairs)
