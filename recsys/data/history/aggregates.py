"""Shop-wide statistics that cannot be computed from a sample. They are additive over shards."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.columns import EventKind
from recsys.data.history.baskets import BasketLines
from recsys.data.history.customer_history import CustomerHistory
from recsys.data.history.events import EventArrays, compute_decay_weights
from recsys.data.history.returns import apply_returns
from recsys.data.store.outlier_dates import compute_inlier_range

_MAX_AGE_DAYS = 2**16  # older events are clipped to this age
_LATEST_SALE_COUNT = 9  # per product; their median is the product's price


@dataclass(frozen=True)
class ShopTotals:
    """The statistics of a sampled shop, summed over its shards at load time."""

    as_of_day: int  # days since 1970, the unit of the event times too
    customer_count: int
    guest_event_count: int
    event_counts: IntArray  # indexed by EventKind
    first_event_times: FloatArray  # by product; NaN if it has no event
    last_event_times: FloatArray
    buyer_counts_by_age: Any  # sparse, products by the age in days of each buyer's last purchase
    latest_sales: pd.DataFrame
    baskets: BasketLines
    repurchase_totals: FloatArray  # see `compute_repurchase_totals`

    @classmethod
    def from_events(cls, log: EventArrays) -> Self:
        sales = apply_returns(log).purchases
        rows = np.flatnonzero(compute_last_purchase_mask(sales) & (sales.product >= 0))
        coordinates = (
            sales.product[rows],
            sales.age_days[rows].clip(0, _MAX_AGE_DAYS - 1).astype(np.int32),
        )
        return cls(
            log.as_of_day,
            log.shape[0],
            int((log.customer < 0).sum()),
            np.bincount(log.kind, minlength=len(EventKind)),
            reduce_times_by_product(log, np.fmin),
            reduce_times_by_product(log, np.fmax),
            sparse.csr_array(
                (np.ones(len(rows), np.int32), coordinates), (log.shape[1], _MAX_AGE_DAYS)
            ),
            find_latest_sales(log),
            BasketLines.from_purchases(sales),
            compute_repurchase_totals(sales.interactions),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.as_of_day,
            self.customer_count + other.customer_count,
            self.guest_event_count + other.guest_event_count,
            self.event_counts + other.event_counts,
            np.fmin(self.first_event_times, other.first_event_times),
            np.fmax(self.last_event_times, other.last_event_times),
            self.buyer_counts_by_age + other.buyer_counts_by_age,
            _select_latest_sales(pd.concat([self.latest_sales, other.latest_sales])),
            self.baskets + other.baskets,
            self.repurchase_totals + other.repurchase_totals,
        )

    def compute_popularity(self, half_life: float) -> FloatArray:
        """Return each product's time-decayed buyer count. Purchases are assumed to be at noon."""
        weights = compute_decay_weights(np.arange(_MAX_AGE_DAYS) + 0.5, half_life)
        return np.asarray(self.buyer_counts_by_age @ weights, np.float32)

    def to_fingerprint_bytes(self) -> bytes:
        """Return bytes that change with the events outside the sample."""
        return self.event_counts.tobytes() + self.last_event_times.tobytes()


@dataclass(frozen=True)
class LazyShopTotals:
    """The interface of ShopTotals for an unsampled `history`, computed on demand."""

    history: CustomerHistory

    @property
    def customer_count(self) -> int:
        return self.history.shape[0]

    @property
    def guest_event_count(self) -> int:
        return int((self.history.log.customer < 0).sum())

    @property
    def event_counts(self) -> IntArray:
        return np.bincount(self.history.log.kind, minlength=len(EventKind))

    @property
    def first_event_times(self) -> FloatArray:
        return reduce_times_by_product(self.history.log, np.fmin)

    @property
    def last_event_times(self) -> FloatArray:
        return reduce_times_by_product(self.history.log, np.fmax)

    @property
    def latest_sales(self) -> pd.DataFrame:
        return find_latest_sales(self.history.log)

    @property
    def baskets(self) -> BasketLines:
        return BasketLines.from_purchases(self.history.events.purchases)

    @property
    def repurchase_totals(self) -> FloatArray:
        return compute_repurchase_totals(self.history.purchases)

    def compute_popularity(self, half_life: float) -> FloatArray:
        sales = self.history.events.purchases
        weights = sales.compute_decay(half_life) * compute_last_purchase_mask(sales)
        return sales.sum_by_product(weights).astype(np.float32)

    def to_fingerprint_bytes(self) -> bytes:
        return b""


def find_last_day(log: EventArrays) -> int:
    """Return the day of the newest event in `log`, as days since 1970, ignoring outlier dates."""
    days = np.full(log.basket.max(initial=0) + 1, -1, np.int32)
    days[log.basket] = log.time
    return compute_inlier_range(*np.unique(days[days >= 0], return_counts=True))[1]


def compute_last_purchase_mask(purchases: EventArrays) -> BoolArray:
    """Return a mask of each customer's last purchase of a product, and of all guest purchases."""
    return np.asarray(np.roll(purchases.is_pair_start, -1) | (purchases.customer < 0))


def compute_repurchase_totals(purchases: EventArrays) -> FloatArray:
    """Return each product's repurchase count and sum of purchase intervals in days.

    The shape is (2, product_count).
    """
    is_repeat = ~purchases.is_pair_start
    days = np.diff(purchases.time, prepend=0) * is_repeat
    return np.array([purchases.sum_by_product(is_repeat), purchases.sum_by_product(days)], float)


def reduce_times_by_product(log: EventArrays, reduce: np.ufunc) -> FloatArray:
    """Reduce each product's event times with the ufunc `reduce`; NaN if it has no event."""
    times = np.full(log.shape[1] + 1, np.nan)
    reduce.at(times, log.product, log.time)
    return times[:-1]


def find_latest_sales(log: EventArrays) -> pd.DataFrame:
    """Return the product, time and price of each product's latest sales that have a price."""
    rows = np.flatnonzero((log.kind == EventKind.PURCHASE) & (log.price > 0) & (log.product >= 0))
    columns = {"product": log.product[rows], "time": log.time[rows], "price": log.price[rows]}
    return _select_latest_sales(pd.DataFrame(columns))


def _select_latest_sales(sales: pd.DataFrame) -> pd.DataFrame:
    sorted_sales = sales.take(np.lexsort((sales.price, sales.time)))
    return sorted_sales.groupby("product").tail(_LATEST_SALE_COUNT)
