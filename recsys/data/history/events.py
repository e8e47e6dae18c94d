"""Events as parallel arrays, sorted by customer, product and time."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.core.arrays import AnyArray, BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.columns import NEUTRAL_RATING, EventKind
from recsys.core.serializable import Serializable
from recsys.data.history.pairs import Pairs
from recsys.kernels.aggregation import select_last_per_run, sum_by_group, sum_runs
from recsys.kernels.jit import kernel

# The implicit feedback weight of each event kind.
INTEREST_WEIGHTS = {
    EventKind.VIEW: 0.2,
    EventKind.WISHLIST: 0.5,
    EventKind.CART: 0.6,
    EventKind.PURCHASE: 1.0,
    EventKind.RATING: 0.2,
}
TIMES_OF_DAY = ("night", "morning", "afternoon", "evening")
_TIME_OF_DAY_BY_HOUR = np.repeat(np.array([0, 1, 2, 3, 0], np.uint8), [5, 7, 5, 5, 2])


@dataclass(frozen=True)
class EventArrays(Serializable):
    """Events as parallel arrays. A column that the shop lacks is a broadcast scalar (stride 0)."""

    as_of_day: int  # days since 1970 in local time, the unit of `time` too
    shape: tuple[int, int]  # customers, products
    customer: IntArray  # -1 for a guest
    product: IntArray  # -1 if the event has no product, such as a login
    time: FloatArray
    kind: IntArray  # EventKind
    basket: IntArray  # one customer's day, or one guest's order
    quantity: FloatArray
    price: FloatArray
    rating: FloatArray
    discount: BoolArray
    section: IntArray
    known_from: IntArray  # the day of the login that linked an anonymous event to its customer

    def __len__(self) -> int:
        return len(self.time)

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Concatenate `parts`, which have disjoint customers, renumbering customers and baskets."""
        columns: dict[str, Any] = {
            field.name: _concatenate_columns([getattr(part, field.name) for part in parts])
            for field in fields(cls)[2:]
        }
        start = customer_count = basket_count = 0
        for part in parts:  # in place, so that temporary arrays are no larger than one part
            rows = slice(start, start + len(part))
            start = rows.stop
            columns["customer"][rows] += customer_count
            customer_count += part.shape[0]
            if columns["basket"].strides[0]:
                codes, baskets = pd.factorize(part.basket)
                columns["basket"][rows] = codes + basket_count
                basket_count += len(baskets)
        return cls(parts[0].as_of_day, (customer_count, parts[0].shape[1]), **columns)

    def __getstate__(self) -> dict[str, Any]:
        """Store each broadcast column as a single value."""
        state = dict(super().__getstate__())
        for name, value in state.items():
            if isinstance(value, np.ndarray) and not value.strides[0]:
                state[name] = value[:1].copy()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        row_count = len(state["time"])
        for name, value in state.items():
            is_broadcast = isinstance(value, np.ndarray) and len(value) != row_count
            vars(self)[name] = np.broadcast_to(value, row_count) if is_broadcast else value

    def select_rows(self, selector: AnyArray) -> Self:
        """Select rows by `selector`, a Boolean mask or an array of indices."""
        if selector.dtype == bool and selector.all():
            return self
        indices = np.flatnonzero(selector) if selector.dtype == bool else selector
        columns: dict[str, Any] = {
            field.name: _take_rows(getattr(self, field.name), indices) for field in fields(self)[2:]
        }
        return replace(self, **columns)

    def replace_rows(self, columns: dict[str, AnyArray]) -> Self:
        """Return events with the same `shape` and `as_of_day`. Columns not in `columns` are 0."""
        row_count = len(columns["time"])
        zeros: dict[str, Any] = {
            field.name: np.broadcast_to(getattr(self, field.name).dtype.type(0), row_count)
            for field in fields(self)[2:]
        }
        zeros.update(columns)
        return replace(self, **zeros)

    def select_before(self, as_of_day: int) -> Self:
        """Return the events before `as_of_day`. Those linked by a later login become guests'."""
        earlier = replace(self.select_rows(self.time < as_of_day), as_of_day=as_of_day)
        is_unlinked = earlier.known_from >= as_of_day
        if not is_unlinked.any():
            return earlier
        customer = np.where(is_unlinked, np.int32(-1), earlier.customer)
        order = np.lexsort((earlier.time, earlier.product, customer))
        return replace(earlier, customer=customer).select_rows(order)

    def select_customers(self, customers: IntArray) -> Self:
        """Return the events of the indices `customers`, which are renumbered from 0."""
        indices = customers.astype(self.customer.dtype)
        starts = self.customer.searchsorted(indices)
        counts = self.customer.searchsorted(indices, "right") - starts
        rows = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        renumbered = np.repeat(np.arange(len(indices), dtype=np.int32), counts)
        shape = len(indices), self.shape[1]
        return replace(self.select_rows(rows), customer=renumbered, shape=shape)

    @property
    @cached
    def age_days(self) -> FloatArray:
        return (self.as_of_day - self.time).astype(np.float32)

    def compute_decay(self, half_life: float) -> FloatArray:
        return compute_decay_weights(self.age_days, half_life)

    def compute_interest(self, weights: dict[EventKind, float] = INTEREST_WEIGHTS) -> FloatArray:
        """Return each event's weight by its kind; 0 if it is rated below NEUTRAL_RATING."""
        weight_by_kind = np.array([weights.get(kind, 0) for kind in EventKind], np.float32)
        interest = weight_by_kind[self.kind]
        if self.rating.strides[0]:
            interest[self.rating < NEUTRAL_RATING] = 0
        return interest

    @property
    @cached
    def _hour_of_week(self) -> IntArray:
        return _compute_hour_of_week(self.time)

    @property
    def weekday(self) -> IntArray:
        return self._hour_of_week // 24

    @property
    def time_of_day(self) -> IntArray:
        return np.asarray(_TIME_OF_DAY_BY_HOUR[self._hour_of_week % 24])

    @property
    @cached
    def interactions(self) -> Self:
        """The events that have a customer and a product, except returns."""
        return self.select_rows(
            (self.customer >= 0) & (self.product >= 0) & (self.kind != EventKind.RETURN)
        )

    @property
    @cached
    def purchases(self) -> Self:
        """The purchases, deduplicated by basket and product."""
        lines = self.select_rows(self.kind == EventKind.PURCHASE)
        return lines.select_rows(mark_run_starts(lines.basket, lines.product))

    def sum_by_customer(self, values: AnyArray | None = None) -> AnyArray:
        return sum_by_group(self.customer, values, self.shape[0])

    def sum_by_product(self, values: AnyArray | None = None) -> AnyArray:
        return sum_by_group(self.product, values, self.shape[1])

    # The members below require that every event has a customer and a product.

    @property
    @cached
    def customer_offsets(self) -> IntArray:
        """The index of each customer's first event, followed by the event count."""
        return np.append(0, self.sum_by_customer().cumsum())

    @property
    @cached
    def is_pair_start(self) -> BoolArray:
        return mark_run_starts(self.customer, self.product)

    @property
    @cached
    def pair_first_indices(self) -> IntArray:
        """The index of each pair's first event."""
        return np.flatnonzero(self.is_pair_start)

    @property
    @cached
    def pair_last_indices(self) -> IntArray:
        return np.flatnonzero(np.roll(self.is_pair_start, -1))

    @property
    @cached
    def pairs(self) -> Pairs:
        return Pairs.from_sorted(
            self.customer[self.pair_first_indices],
            self.product[self.pair_first_indices],
            self.shape,
        )

    def sum_by_pair(self, values: AnyArray) -> FloatArray:
        return sum_runs(
            self.is_pair_start, values.astype(np.float32, copy=False), len(self.pair_first_indices)
        )

    def find_latest_by_pair(self, mask: BoolArray, values: AnyArray | None = None) -> FloatArray:
        """Return the value of each pair's latest event in `mask`; NaN if it has none.

        `values` defaults to `age_days`.
        """
        values = self.age_days if values is None else np.array(values)
        return select_last_per_run(
            self.is_pair_start, mask, values, len(self.pair_first_indices), False
        )

    def find_earliest_by_pair(self, mask: BoolArray) -> FloatArray:
        """Return the age in days of each pair's earliest event in `mask`; NaN if it has none."""
        return select_last_per_run(
            self.is_pair_start, mask, self.age_days, len(self.pair_first_indices), True
        )

    def to_matrix(self, values: AnyArray) -> Any:
        """Return a sparse matrix of customers by products, with `values` summed by pair."""
        return self.pairs.to_matrix(self.sum_by_pair(values))

    def compute_strength(
        self, half_life: float, weights: dict[EventKind, float] = INTEREST_WEIGHTS
    ) -> Any:
        """Return a sparse matrix of customers by products, of time-decayed interest."""
        interest = self.compute_interest(weights)
        interest *= self.compute_decay(half_life)
        return self.to_matrix(interest)


@kernel
def _compute_hour_of_week(time: FloatArray) -> IntArray:
    hours = np.empty(len(time), np.uint8)
    for i in range(len(time)):
        hours[i] = int((time[i] + 3) * 24 + 1e-9) % 168  # 1970 began on a Thursday
    return hours


def _take_rows(column: AnyArray, indices: IntArray) -> AnyArray:
    """Return `column` at `indices`. A broadcast column stays broadcast."""
    return column.take(indices) if column.strides[0] else np.broadcast_to(column[:1], len(indices))


def _concatenate_columns(columns: list[AnyArray]) -> AnyArray:
    non_empty = list(filter(len, columns))
    if not non_empty or any(column.strides[0] for column in non_empty):
        return np.concatenate(columns)
    return np.broadcast_to(non_empty[0][:1], sum(map(len, non_empty)))


def mark_run_starts(*keys: AnyArray) -> BoolArray:
    """Return a mask of the rows where any of `keys` differs from the previous row."""
    is_start = np.ones(len(keys[0]), bool)
    is_start[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return is_start


def compute_decay_weights(ages: FloatArray, half_life: float) -> FloatArray:
    """Return the exponential decay weight of each of `ages`, in the same dtype."""
    exponents = ages * float(-1 / half_life)
    # The lower bound avoids subnormal numbers, which are very slow.
    return np.asarray(np.exp2(np.maximum(exponents, -40, out=exponents), out=exponents))
