"""The rules of one list: the last step of every output."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.settings.lists import ListSettings
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs, gather_values
from recsys.data.history.variants import VariantGroups
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.recommenders.registry import fit_configured_method
from recsys.recommenders.scores import RankingRequest, TopK
from recsys.scoring.novelty import find_old_products
from recsys.scoring.rules import eligibility
from recsys.scoring.rules.eligibility_filter import EligibilityFilter, get_variant_groups
from recsys.scoring.rules.product_matching import resolve_merchandised_products
from recsys.scoring.rules.slot_allocation import (
    ListLimits,
    PoolAssignment,
    RowConstraints,
    SlotPool,
    allocate_slots,
)
from recsys.scoring.rules.status_codes import EligibilityStatus

_LISTABLE_STATUSES = (EligibilityStatus.OUTRANKED, EligibilityStatus.FILTERED_OUT)
_EXTRA_CANDIDATE_COUNT = 100  # for lists whose rules may reject many candidates
_NO_RESERVED_RANKS: dict[str, list[str]] = {"promoted": [], "new_ranks": [], "pins": []}


@dataclass(frozen=True)
class FilteredLists:
    """Lists after the rules, one a row, padded with product -1."""

    products: IntArray
    scores: FloatArray
    pool_indices: IntArray
    candidates: TopK  # in the order in which the rules were applied
    candidate_statuses: IntArray

    @property
    @cached
    def pairs(self) -> Pairs:
        return Pairs.from_padded(self.products, self.candidates.product_count)


class RuleSet(EligibilityFilter):
    """The shop's rules with one list's overrides: eligibility and slot allocation."""

    representative_ids: pd.Index  # each product's id, or its parent's for anonymous lists
    _category_codes: IntArray
    _score_weights: FloatArray | None
    _pool_orders: list[IntArray]  # the products of each SlotPool, best first
    _product_ids: pd.Index
    _is_listable: BoolArray
    _needs_extra_candidates: bool

    def __init__(self, history: History, definition: ListSettings) -> None:
        shop_rules = history.settings.rules
        if not definition.is_padded:  # boosted or pinned products would not fit its title
            shop_rules = shop_rules.model_copy(update=_NO_RESERVED_RANKS)
        if _is_category_list(definition):
            shop_rules = shop_rules.model_copy(update={"max_per_category": None})
        super().__init__(history, definition, shop_rules.apply_overrides(definition.rules))
        rules = self.settings
        variant_groups = get_variant_groups(history, rules)
        self._category_codes = eligibility.encode_primary_categories(history, rules)
        self._score_weights = eligibility.compute_score_weights(history, rules)
        self._pool_orders = _compute_pool_orders(
            history, rules.promoted, [pin.product for pin in rules.pins]
        )
        self._product_ids = history.products
        self._is_listable = np.isin(self.product_statuses, _LISTABLE_STATUSES)
        # An event with a parent's id creates a product that has no row in the products file.
        is_not_for_sale = self.product_statuses == EligibilityStatus.NOT_FOR_SALE
        is_only_logged = is_not_for_sale & ~history.catalogue.has_row
        self.representative_ids = self._compute_representative_ids(variant_groups, is_only_logged)
        has_variants = rules.one_variant and c.PARENT_ID in history.catalogue.frame
        has_caps = rules.max_per_category or definition.max_repeats is not None
        self._needs_extra_candidates = bool(has_caps or rules.weight_by or has_variants)

    def select_products(self, product_indices: IntArray) -> Self:
        """Return a copy whose eligible products are limited to `product_indices`."""
        narrowed = copy(self)
        narrowed.is_eligible = np.zeros_like(self.is_eligible)
        narrowed.is_eligible[product_indices] = self.is_eligible[product_indices]
        return narrowed

    @property
    def anonymous_list_ids(self) -> pd.Index:
        """The ids for anonymous lists: a parent's, unless only some of its variants qualify."""
        is_variant = self.representative_ids != self._product_ids
        group_indices = self._variant_groups.group_indices
        is_partial = np.isin(
            group_indices, group_indices[is_variant & self._is_listable & ~self.is_eligible]
        )
        for order in self._pool_orders[SlotPool.PINNED :]:
            is_partial[order] |= len(order) == 1
        if not is_variant.any():
            return self._product_ids
        return self._product_ids.where(is_partial, self.representative_ids)

    def compute_candidate_count(self, k: int, customers: CustomerHistory | None = None) -> int:
        """Return how many ranked candidates are needed to fill lists of length `k`."""
        is_restricted = customers and self.has_restrictions(customers)
        needs_extra = (
            self._needs_extra_candidates or is_restricted or self._assign_slot_pools(k).any()
        )
        return 2 * k + (_EXTRA_CANDIDATE_COUNT if needs_extra else 0)

    def exclude_pinned_products(self, rotated: Pairs) -> Pairs:
        """Return `rotated` without pinned products and their variants, which never rotate."""
        pinned = np.concatenate([np.zeros(0, int), *self._pool_orders[SlotPool.PINNED :]])
        group_indices = self._variant_groups.group_indices
        return rotated.filter(~np.isin(group_indices[rotated.products], group_indices[pinned]))

    def fill_personal_lists(
        self, top: TopK, k: int, request: RankingRequest, customers: CustomerHistory
    ) -> FilteredLists:
        """Fill a list of up to `k` products for each of `customers`, from the ranked `top`."""
        empty_pairs = Pairs.create_empty(*customers.shape)
        is_capped = self.definition.max_repeats is not None
        owned = Pairs.from_matrix(customers.owned) if is_capped else empty_pairs
        fixed = empty_pairs if request.candidate_pairs is None else request.candidate_pairs
        constraints = RowConstraints(
            request.eligibility.excluded_pairs.sparsity_pattern,
            owned.sparsity_pattern,
            *self.get_restriction_bits(customers),
            fixed.sparsity_pattern,
            request.candidate_pairs is not None,
        )
        return self._fill_lists(top, self._assign_slot_pools(k), constraints)

    def fill_anonymous_lists(
        self,
        top: TopK,
        k: int,
        excluded: Pairs,
        use_reserved_slots: bool,
        candidate_pairs: Pairs | None = None,
    ) -> FilteredLists:
        """Fill lists of up to `k` products from `top`, with no customer-specific rules."""
        empty_pattern = Pairs.create_empty(*excluded.shape).sparsity_pattern
        row_bits, product_bits = (np.zeros((size, 0), np.uint64) for size in excluded.shape)
        fixed_candidates = (
            empty_pattern if candidate_pairs is None else candidate_pairs.sparsity_pattern
        )
        constraints = RowConstraints(
            excluded.sparsity_pattern,
            empty_pattern,
            row_bits,
            product_bits,
            fixed_candidates,
            candidate_pairs is not None,
        )
        return self._fill_lists(top, self._assign_slot_pools(k) * use_reserved_slots, constraints)

    def find_variants(self, products: IntArray) -> Pairs:
        """Return a row with the variant group of each of `products`; an empty row for -1."""
        pairs = Pairs.from_padded(products[:, None].astype(np.int32), len(self.is_eligible))
        return Pairs.from_matrix(self._variant_groups.expand_to_groups(pairs.to_matrix()))

    def sum_by_variant_group(self, shares: FloatArray) -> FloatArray:
        """Assign each variant group's sum of `shares` to its eligible product with the largest."""
        group_indices = self._variant_groups.group_indices
        order = np.lexsort((-shares, ~self.is_eligible))
        best_variants = order[np.unique(group_indices[order], return_index=True)[1]]
        totals: FloatArray = np.zeros_like(shares)
        totals[best_variants] = np.bincount(group_indices, shares)
        return totals

    def _fill_lists(
        self, top: TopK, slot_pools: IntArray, constraints: RowConstraints
    ) -> FilteredLists:
        if self._score_weights is not None:
            weighted = (
                top.scores[top.product_indices >= 0] * self._score_weights[top.pairs.products]
            )
            top = TopK.from_pairs(top.pairs, weighted, top.product_indices.shape[1])
        limits = ListLimits(
            self._variant_groups.group_indices,
            self._category_codes,
            self.settings.max_per_category or len(slot_pools),
            len(slot_pools) if self.definition.max_repeats is None else self.definition.max_repeats,
        )
        lists, pools, statuses = allocate_slots(
            top.product_indices,
            PoolAssignment(slot_pools, *self._eligible_pools),
            limits,
            constraints,
        )
        scores = np.zeros(lists.shape, np.float32)
        listed_pairs = Pairs.from_padded(lists, top.product_count)
        scores[lists >= 0] = gather_values(
            top.scores[top.product_indices >= 0], listed_pairs.find_indices_in(top.pairs), 0
        )
        # Raise a reserved slot's score to the best later one, so that scores never increase.
        scores = np.maximum.accumulate(scores[:, ::-1], axis=1)[:, ::-1]
        return FilteredLists(lists, scores, pools, top, statuses)

    def _assign_slot_pools(self, k: int) -> IntArray:
        """Return the `SlotPool` of each slot, for at most `k` slots."""
        ranks = np.arange(1, k + 1)
        rules = self.settings
        is_boosted = np.isin(ranks, rules.promoted_ranks) & bool(rules.promoted)
        slots = np.select(
            [is_boosted, np.isin(ranks, rules.new_ranks)], [SlotPool.BOOSTED, SlotPool.NEW]
        )
        for pool, pin in enumerate(rules.pins, SlotPool.PINNED):
            free_slots = np.flatnonzero((ranks >= pin.rank) & (slots < SlotPool.PINNED))
            slots[free_slots[:1]] = pool  # of two pins for one rank, the later takes the next
        # Drop the slots that can never be filled, or each customer would scan the whole catalogue.
        category_sizes = np.bincount(self._category_codes[self.is_eligible] + 1, minlength=1)
        max_length = (
            category_sizes[0] + category_sizes[1:].clip(max=rules.max_per_category or k).sum()
        )
        return slots[: max(1, max_length)]

    @property
    @cached
    def _eligible_pools(self) -> tuple[tuple[IntArray, IntArray], BoolArray]:
        pools = [order[self.is_eligible[order]] for order in self._pool_orders]
        membership_mask = np.zeros((len(pools), len(self.is_eligible)), bool)
        for row, pool in zip(membership_mask, pools, strict=True):
            row[pool] = True
        offsets = np.cumsum([0, *map(len, pools)])
        return (offsets, np.concatenate(pools).astype(np.int32)), membership_mask

    def _compute_representative_ids(
        self, groups: VariantGroups, is_only_logged: BoolArray
    ) -> pd.Index:
        """Replace variants' ids by their parent's, as an anonymous visitor's size is unknown."""
        parent_ids = groups.group_ids[groups.group_indices]
        parent_indices = self._product_ids.get_indexer(parent_ids)
        is_allowed = np.append(self._is_listable | is_only_logged, True)[parent_indices]
        has_variants = np.bincount(groups.group_indices)[groups.group_indices] > 1
        return parent_ids.where(has_variants & is_allowed, self._product_ids)


def _is_category_list(definition: ListSettings) -> bool:
    """Return True if the list is for specific categories, so `max_per_category` would cut it."""
    filtered_columns = [name for name, condition in definition.where.items() if condition.any_of]
    return c.CATEGORY in map(normalize_attribute_name, [*filtered_columns, definition.per or ""])


def _compute_pool_orders(history: History, boosted: list[str], pinned: list[str]) -> list[IntArray]:
    """Return each pool's product indices, best first, including ineligible ones."""
    new_product_scores = np.where(
        find_old_products(history), -np.inf, fit_configured_method("new_products", history).values
    )
    return [
        np.argsort(-fit_configured_method("best_sellers", history).values, kind="stable"),
        np.concatenate(
            [np.zeros(0, int), *(resolve_merchandised_products(history, name) for name in boosted)]
        ),
        np.argsort(-new_product_scores, kind="stable")[: np.isfinite(new_product_scores).sum()],
        *(resolve_merchandised_products(history, name) for name in pinned),
    ]
