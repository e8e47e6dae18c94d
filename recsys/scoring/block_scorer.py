"""Score customers, block by block: rank, apply each list's rules, and find the reasons."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from recsys.core.arrays import AnyArray, BoolArray, FloatArray, IntArray
from recsys.core.memory import BLOCK_SIZE
from recsys.core.settings.lists import ListKey
from recsys.data.history import CustomerHistory
from recsys.data.history.pairs import Pairs
from recsys.kernels.threads import map_parallel, split_rows
from recsys.recommenders.scores import Eligibility, Scores, TopK
from recsys.scoring.attributions import FeatureAttributions
from recsys.scoring.context import ScoringContext
from recsys.scoring.list_requests import ListRequest, build_list_requests
from recsys.scoring.rules.eligibility_filter import find_unrepeatable_pairs
from recsys.scoring.rules.rule_set import FilteredLists

# For each rotating list, a sparse (customer, product) matrix of the pairs that it excludes.
type RotationHistory = Mapping[ListKey, Any]

_LISTS_PER_FULL_BLOCK = 8  # with more, blocks shrink, as each list may add its own candidates


@dataclass(frozen=True)
class ScoredList:
    """One list's arrays, with a row for each customer. Product indices are padded with -1."""

    products: IntArray
    scores: FloatArray
    reason_codes: IntArray
    reason_arguments: IntArray
    is_repeat: BoolArray
    anchor_products: IntArray  # the viewed product that a list is based on, or -1
    features: IntArray  # for each listed product, the indices of its top features
    effects: FloatArray  # the attributions of `features`
    considered: IntArray  # the top 2 * k candidates, before the rules
    considered_scores: FloatArray
    verdicts: IntArray  # the EligibilityStatus of each of `considered`
    sources: IntArray  # for each of `considered`, a bit per candidate source that proposed it

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass(frozen=True)
class ScoredCustomers:
    """All personal lists of a set of customers."""

    audience_scores: FloatArray  # shape (customer_count, len(audience_products))
    lists: dict[ListKey, ScoredList]

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Concatenate `parts`, removing their lists so that each is freed once it is copied."""
        audience_scores = np.concatenate([part.audience_scores for part in parts])
        lists = {
            key: ScoredList.concatenate([part.lists.pop(key) for part in parts])
            for key in list(parts[0].lists)
        }
        return cls(audience_scores, lists)


def score_customers(
    context: ScoringContext,
    history: CustomerHistory,
    customer_indices: IntArray,
    rotation_history: RotationHistory | None = None,
) -> ScoredCustomers:
    """Build every personal list for `customer_indices` of `history`, in parallel blocks."""

    def score_indices(indices: IntArray) -> ScoredCustomers:
        rotated_pairs = {
            key: Pairs.from_matrix(matrix[indices])
            for key, matrix in (rotation_history or {}).items()
        }
        return _score_block(context, history.of(indices), rotated_pairs)

    list_count = sum(
        len(named_list.products_by_value) or 1
        for named_list in context.named_lists.values()
        if named_list.definition.is_model_ranked
    )
    block_size = BLOCK_SIZE // (1 + list_count // _LISTS_PER_FULL_BLOCK)
    # Split by index ranges, so that a customer's block does not depend on the sharding.
    block_starts = np.flatnonzero(np.diff(customer_indices // BLOCK_SIZE)) + 1
    full_blocks = np.split(customer_indices, block_starts)
    blocks = [block for full_block in full_blocks for block in split_rows(full_block, block_size)]
    return ScoredCustomers.concatenate(map_parallel(score_indices, blocks))


def _score_block(
    context: ScoringContext, block: CustomerHistory, rotated_pairs: dict[ListKey, Pairs]
) -> ScoredCustomers:
    scores = context.scorer.score_checked(block)
    requests = build_list_requests(context, block, rotated_pairs)
    tops = _rank_lists(context, scores, requests, block)
    filtered = {
        key: request.rules.fill_personal_lists(tops[key], request.k, request.ranking_request, block)
        for key, request in requests.items()
    }
    ranked = [
        (filtered[key].pairs, tops[key])
        for key, request in requests.items()
        if not request.precomputed_top
    ]
    attributions = FeatureAttributions(context, block, ranked)
    owned = Pairs.from_matrix(block.owned)
    audience_scores = _score_audience_products(scores, context.audience_products, block.shape)
    scored_lists = {
        key: _build_scored_list(
            context,
            request,
            filtered[key],
            None if request.precomputed_top else attributions,
            owned,
        )
        for key, request in requests.items()
    }
    return ScoredCustomers(audience_scores, scored_lists)


def _rank_lists(
    context: ScoringContext,
    scores: Scores,
    requests: dict[ListKey, ListRequest],
    block: CustomerHistory,
) -> dict[ListKey, TopK]:
    """Return each list's top candidates. The model ranks all of its lists in one call."""
    tops = {
        key: request.precomputed_top for key, request in requests.items() if request.precomputed_top
    }
    if context.discovery_scorer:
        discovery_scores = context.discovery_scorer.score_checked(block)
        for key, request in requests.items():
            if key not in tops and request.rules.definition.repeats == "exclude":
                tops[key] = discovery_scores.select_top_k(
                    request.ranking_request.k, request.ranking_request.eligibility
                )
    ranking_requests = {
        key: request.ranking_request for key, request in requests.items() if key not in tops
    }
    if ranking_requests:
        union_eligibility = Eligibility(
            context.shop_rules.is_eligible, find_unrepeatable_pairs(block, context.is_repeatable)
        )
        ranked_tops = scores.select_top_k_lists(list(ranking_requests.values()), union_eligibility)
        tops |= zip(ranking_requests, ranked_tops, strict=True)
    return tops


def _build_scored_list(
    context: ScoringContext,
    request: ListRequest,
    lists: FilteredLists,
    attributions: FeatureAttributions | None,
    owned: Pairs,
) -> ScoredList:
    """Add reasons and explanations to `lists`. `attributions` is None if not model-ranked."""
    pairs = lists.pairs
    is_listed = lists.products >= 0
    depth = 2 * request.k
    considered = lists.candidates.product_indices[:, :depth]
    top_features: IntArray = np.zeros((len(pairs), 1), np.int16)
    top_attributions = np.zeros((len(pairs), 1), np.float32)
    source_bits: IntArray = np.zeros((considered >= 0).sum(), np.int32)
    if attributions:
        pair_indices = pairs.find_indices_in(attributions.pairs)
        reasons = attributions.reason_codes[pair_indices]
        top_features = attributions.top_feature_indices[pair_indices]
        top_attributions = attributions.top_attributions[pair_indices]
        source_bits = attributions.compute_source_bits(
            Pairs.from_padded(considered, pairs.product_count)
        )
        if request.ranking_request.candidate_pairs is None:
            # Listed products that were not ranked are padding from the best-sellers.
            reasons = reasons.where(
                pairs.is_in(lists.candidates.pairs),
                context.reason_selector.select_general_reasons(pairs),
            )
    else:
        anchors = request.anchor_products[pairs.row_indices]
        reasons = context.reason_selector.select_general_reasons(
            pairs, ("similar_to", "", anchors >= 0, anchors)
        )
    reasons = context.reason_selector.apply_reserved_slot_reasons(reasons, lists)
    return ScoredList(
        lists.products,
        lists.scores,
        _pad_rows(reasons.codes, is_listed),
        _pad_rows(reasons.template_arguments, is_listed),
        _pad_rows(pairs.is_in(owned), is_listed),
        request.anchor_products,
        _pad_rows(top_features, is_listed),
        _pad_rows(top_attributions, is_listed),
        considered.copy(),
        lists.candidates.scores[:, :depth].copy(),
        lists.candidate_statuses[:, :depth].copy(),
        _pad_rows(source_bits, considered >= 0),
    )


def _pad_rows(values: AnyArray, is_listed: BoolArray) -> AnyArray:
    """Scatter `values` to the True entries of `is_listed`, with zeros elsewhere."""
    padded = np.zeros((*is_listed.shape, *values.shape[1:]), values.dtype)
    padded[is_listed] = values
    return padded.reshape(len(is_listed), -1)


def _score_audience_products(
    scores: Scores, product_indices: IntArray, shape: tuple[int, int]
) -> FloatArray:
    products = np.tile(product_indices, (shape[0], 1))
    if not products.size:
        return np.zeros(products.shape, np.float32)
    return scores.score_pairs(Pairs.from_padded(products, shape[1])).reshape(products.shape)
