"""Fill lists slot by slot, with the best product that satisfies every rule."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from recsys.core.arrays import BoolArray, IntArray
from recsys.kernels.jit import kernel
from recsys.kernels.top_k import SparsityPattern
from recsys.scoring.rules.status_codes import EligibilityStatus


class SlotPool(IntEnum):
    """The pool from which a slot is filled. Each pin has its own, numbered from PINNED."""

    ANY = 0
    BOOSTED = 1
    NEW = 2
    PINNED = 3


class PoolAssignment(NamedTuple):
    slot_pools: IntArray  # the pool of each slot
    pool_products: SparsityPattern  # each pool's products, in shop-wide order
    membership_mask: BoolArray  # shape (pool_count, product_count)


class ListLimits(NamedTuple):
    """Limits on the products that one list may combine."""

    variant_group_codes: IntArray  # by product; a list has at most one product of each group
    category_codes: IntArray
    max_per_category: int
    max_repeats: int


class RowConstraints(NamedTuple):
    """The constraints that differ between rows."""

    excluded_products: SparsityPattern
    owned_products: SparsityPattern  # the products that count as repeats
    customer_restriction_bits: IntArray  # uint64; a bit shared with the product excludes it
    product_restriction_bits: IntArray
    fixed_candidates: SparsityPattern  # the padding of unreserved slots, if the next is True
    has_fixed_candidates: bool


@kernel
def allocate_slots(
    ranked: IntArray, pools: PoolAssignment, limits: ListLimits, constraints: RowConstraints
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the lists, each entry's pool, and the `EligibilityStatus` of each of `ranked`.

    A pool is tried in the row's ranked order and then in shop-wide order. A reserved slot that its
    pool cannot fill takes any product. Pins are placed first, so nothing displaces them.
    """
    slot_pools, pool_products, membership_mask = pools
    groups, categories, max_per_category, max_repeats = limits
    excluded, owned, customer_bits, product_bits, fixed, has_fixed = constraints
    row_count, depth = ranked.shape
    product_count = len(groups)
    lists = np.full((row_count, len(slot_pools)), -1, np.int32)
    entry_pools = np.zeros((row_count, len(slot_pools)), np.int16)
    statuses = np.zeros((row_count, depth), np.int8)
    # For each product or group, the last row that marked it. This avoids a reset for each row.
    excluded_in, owned_in, listed_in, group_in = np.full((4, product_count), -1, np.int32)
    category_counts = np.zeros(product_count + 1, np.int32)
    repeat_counts = np.zeros(row_count, np.int32)
    cursors = np.zeros(len(membership_mask), np.int64)

    def get_status(row: int, product: int) -> Any:
        for word in range(product_bits.shape[1]):
            if customer_bits[row, word] & product_bits[product, word]:
                return EligibilityStatus.RESTRICTED.value
        if excluded_in[product] == row:
            return EligibilityStatus.ALREADY_PURCHASED.value
        if group_in[groups[product]] == row:
            return EligibilityStatus.DUPLICATE_VARIANT.value
        if categories[product] >= 0 and category_counts[categories[product]] >= max_per_category:
            return EligibilityStatus.CATEGORY_CAP_REACHED.value
        if owned_in[product] == row and repeat_counts[row] >= max_repeats:
            return EligibilityStatus.REPEAT_CAP_REACHED.value
        return EligibilityStatus.LISTED.value

    def find_next_product(row: int, pool: int) -> Any:
        """Return the next listable product of `pool`, or -1. Rejections are final within a row."""
        start = pool_products[0][pool]
        end = pool_products[0][pool + 1]
        padding = pool_products[1]
        if has_fixed and pool == SlotPool.ANY.value:
            start = fixed[0][row]
            end = fixed[0][row + 1]
            padding = fixed[1]
        while cursors[pool] < depth + end - start:
            cursor = cursors[pool]
            cursors[pool] += 1
            product = ranked[row, cursor] if cursor < depth else padding[start + cursor - depth]
            if product >= 0 and membership_mask[pool, product] and listed_in[product] != row:
                status = get_status(row, product)
                is_listable = status == EligibilityStatus.LISTED.value
                if cursor < depth:
                    statuses[row, cursor] = (
                        EligibilityStatus.LISTED_IN_RESERVED_SLOT.value
                        if is_listable and pool
                        else status
                    )
                if is_listable:
                    return product
        return -1

    def fill_slot(row: int, slot: int, pool: int) -> None:
        product = find_next_product(row, pool) if lists[row, slot] < 0 else -1
        if product >= 0:
            lists[row, slot] = product
            entry_pools[row, slot] = pool
            listed_in[product] = group_in[groups[product]] = row
            category_counts[categories[product]] += 1
            repeat_counts[row] += owned_in[product] == row

    for row in range(row_count):
        excluded_in[excluded[1][excluded[0][row] : excluded[0][row + 1]]] = row
        owned_in[owned[1][owned[0][row] : owned[0][row + 1]]] = row
        cursors[:] = 0
        for slot in range(len(slot_pools)):
            if slot_pools[slot] >= SlotPool.PINNED.value:
                fill_slot(row, slot, slot_pools[slot])
        for slot in range(len(slot_pools)):
            fill_slot(row, slot, slot_pools[slot])
            fill_slot(row, slot, 0)
        length = 0
        for slot in range(len(slot_pools)):  # in a short list, a pin moves up
            product = lists[row, slot]
            lists[row, slot] = -1
            if product >= 0:
                lists[row, length] = product
                entry_pools[row, length] = entry_pools[row, slot]
                category_counts[categories[product]] = 0
                length += 1
    return lists, entry_pools, statuses
