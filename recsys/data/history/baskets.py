"""Co-purchase data. A sample would miss most product pairs, so it is merged from all shards."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.memory import MAX_BASKET_LINES
from recsys.data.history.events import EventArrays, compute_decay_weights

_MAX_BASKET_SIZE = 100  # products; a larger basket is a bulk order, and the cost is quadratic


@dataclass(frozen=True)
class BasketLines:
    """Parallel arrays with one line for each product in a basket."""

    product_count: int  # the size of the catalogue
    basket: IntArray
    product: IntArray
    age_days: FloatArray
    max_age_days: float = np.inf  # older lines have been dropped

    @classmethod
    def from_purchases(cls, purchases: EventArrays) -> Self:
        is_within_limit = np.bincount(purchases.basket)[purchases.basket] <= _MAX_BASKET_SIZE
        lines = purchases.select_rows(is_within_limit & (purchases.product >= 0))
        return cls(
            lines.shape[1], _renumber_consecutively(lines.basket), lines.product, lines.age_days
        )

    def __add__(self, other: Self) -> Self:
        """Concatenate, keeping the latest days that fit in MAX_BASKET_LINES, and at least one."""
        days = min(self.max_age_days, other.max_age_days)
        first = self._select_recent(days)
        second = other._select_recent(days)
        second_baskets = second.basket + first.basket.max(initial=-1) + 1
        combined = replace(
            first,
            basket=np.append(first.basket, second_baskets),
            product=np.append(first.product, second.product),
            age_days=np.append(first.age_days, second.age_days),
        )
        if len(combined.age_days) <= MAX_BASKET_LINES:
            return combined
        cutoff_age = np.partition(combined.age_days, MAX_BASKET_LINES)[MAX_BASKET_LINES]
        min_age = np.ceil(combined.age_days.min())
        return combined._select_recent(max(min_age, np.ceil(cutoff_age) - 1))

    def to_matrix(self, half_life: float) -> Any:
        """Return a sparse matrix of baskets by products, with time-decayed weights."""
        rows = _renumber_consecutively(self.basket)
        weights = compute_decay_weights(self.age_days, half_life)
        return sparse.csr_array(
            (weights, (rows, self.product)), (rows.max(initial=0) + 1, self.product_count)
        )

    def _select_recent(self, days: float) -> Self:
        if days == self.max_age_days:
            return self
        is_recent = self.age_days <= days
        return type(self)(
            self.product_count,
            self.basket[is_recent],
            self.product[is_recent],
            self.age_days[is_recent],
            days,
        )


def _renumber_consecutively(indices: IntArray) -> IntArray:
    """Return the dense rank of each of `indices`, from 0."""
    return np.asarray(np.cumsum(np.bincount(indices) > 0, dtype=np.int32)[indices] - 1)
