"""Build each personal list's eligibility and ranking request, for a block of customers."""

from dataclasses import dataclass, replace

import numpy as np

from recsys.core.arrays import IntArray
from recsys.core.columns import EventKind
from recsys.core.settings.lists import ListKey
from recsys.data.history import CustomerHistory
from recsys.data.history.pairs import Pairs
from recsys.recommenders.scores import Eligibility, MatrixScores, NullScores, RankingRequest, TopK
from recsys.scoring.context import ScoringContext
from recsys.scoring.rules.repurchase import get_purchase_intervals
from recsys.scoring.rules.rule_set import RuleSet

_MAX_ANCHOR_AGE_DAYS = 30  # an older view is not used as an anchor
_MIN_EXTRA_CANDIDATES = 10  # from each candidate source


@dataclass(frozen=True)
class ListRequest:
    """The request for one list, for one block of customers."""

    k: int
    rules: RuleSet
    ranking_request: RankingRequest
    anchor_products: IntArray  # for each customer, the viewed product that it is based on, or -1
    precomputed_top: TopK | None = None  # for a list that the model does not rank

    def to_unpersonalized(self) -> ListRequest:
        """Return a copy with nothing ranked, which gets best-sellers, or nothing if unpadded."""
        request = self.ranking_request
        candidate_pairs = None
        if request.candidate_pairs is not None:
            candidate_pairs = Pairs.create_empty(*request.candidate_pairs.shape)
        top = NullScores().select_top_k(request.k, request.eligibility)
        return replace(
            self,
            ranking_request=replace(request, candidate_pairs=candidate_pairs),
            precomputed_top=top,
        )


def build_list_requests(
    context: ScoringContext, block: CustomerHistory, rotated_pairs: dict[ListKey, Pairs]
) -> dict[ListKey, ListRequest]:
    """Return a request for each personal list. `rotated_pairs` are excluded by rotation."""
    requests = {}
    for named_list in context.named_lists.values():
        if not named_list.definition.is_personal:
            continue
        for key, rules in named_list.iter_sublists():
            rotated = (
                rules.exclude_pinned_products(rotated_pairs[key]) if key in rotated_pairs else None
            )
            eligible = rules.find_eligible(block, rotated)
            requests[key] = _build_list_request(context, block, named_list.k, rules, eligible)
    if context.is_personal:
        return requests
    return {key: request.to_unpersonalized() for key, request in requests.items()}


def _build_list_request(
    context: ScoringContext, block: CustomerHistory, k: int, rules: RuleSet, eligible: Eligibility
) -> ListRequest:
    definition = rules.definition
    request = RankingRequest(rules.compute_candidate_count(k, block), eligible)
    anchors: IntArray = np.full(block.shape[0], -1, np.int32)
    if definition.source == "viewed":
        anchors = _find_anchor_products(context, block)
        anchor_matrix = _build_anchor_pairs(anchors, block).to_matrix()
        similarities = MatrixScores(anchor_matrix @ context.related_products.similar)
        excluded_pairs = eligible.excluded_pairs.union(rules.find_variants(anchors))
        without_variants = Eligibility(eligible.product_mask, excluded_pairs)
        top = similarities.select_top_k(
            context.related_products.max_neighbour_count, without_variants
        )
        return ListRequest(k, rules, replace(request, candidate_pairs=top.pairs), anchors, top)
    if definition.repeats == "due":
        intervals = get_purchase_intervals(block)
        due_pairs = intervals.find_repurchase_candidates(context.product_purchase_intervals)
        request = replace(request, candidate_pairs=eligible.filter_pairs(due_pairs))
    elif (
        definition.not_again_for_days or (rules.is_eligible != context.shop_rules.is_eligible).any()
    ):
        request = replace(request, extra_candidate_count=max(k, _MIN_EXTRA_CANDIDATES))
    return ListRequest(k, rules, request, anchors)


def _find_anchor_products(context: ScoringContext, block: CustomerHistory) -> IntArray:
    """Return each customer's last browsed, unowned product that has similar products, or -1."""
    events = block.events.interactions
    ages = events.find_latest_by_pair(events.kind < EventKind.PURCHASE)
    pairs = events.pairs
    has_similar = context.related_products.similar @ context.shop_rules.is_eligible > 0
    is_anchor = (ages <= _MAX_ANCHOR_AGE_DAYS) & has_similar[pairs.products]
    is_anchor &= ~pairs.is_in(Pairs.from_matrix(block.owned))
    return TopK.from_pairs(pairs.filter(is_anchor), -ages[is_anchor], 1).product_indices[:, 0]


def _build_anchor_pairs(products: IntArray, block: CustomerHistory) -> Pairs:
    return Pairs.from_padded(products[:, None], block.shape[1])
