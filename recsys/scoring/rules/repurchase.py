"""Customers' purchase intervals, and which products are due for repurchase."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs, divide_or_nan

_MIN_ELAPSED_INTERVAL_RATIO = 0.5  # of the mean interval, from which a product is due
_MAX_ELAPSED_INTERVAL_RATIO = 2  # of the mean interval, from which a habit has lapsed
_MAX_COEFFICIENT_OF_VARIATION = 0.3  # of a habit's intervals
_MIN_HABIT_INTERVAL_DAYS = 1.5
_MIN_REPURCHASE_COUNT = 2  # over all customers, for a product to have a purchase interval


@dataclass(frozen=True)
class PurchaseIntervals:
    """Interval statistics, in days, of each purchased and unreturned (customer, product) pair."""

    pairs: Pairs
    days_since_purchase: FloatArray  # since the last one
    interval_counts: IntArray  # the number of purchases minus 1
    mean_interval_days: FloatArray  # NaN after a single purchase
    interval_variance: FloatArray

    @classmethod
    def from_history(cls, customers: CustomerHistory) -> Self:
        purchases = customers.purchases
        intervals = np.diff(purchases.time, prepend=0) * ~purchases.is_pair_start
        counts = purchases.pair_last_indices - purchases.pair_first_indices
        means = divide_or_nan(purchases.sum_by_pair(intervals), counts)
        variance = divide_or_nan(purchases.sum_by_pair(intervals**2), counts) - means**2
        return cls(
            purchases.pairs,
            purchases.age_days[purchases.pair_last_indices],
            counts,
            means,
            variance,
        )

    @property
    def is_habit(self) -> BoolArray:
        """A mask of the pairs that are bought at regular intervals, and are due about now."""
        mean_days = self.mean_interval_days
        max_variance = (_MAX_COEFFICIENT_OF_VARIATION * mean_days) ** 2
        is_regular = (self.interval_counts >= 2) & (self.interval_variance <= max_variance)
        is_due = self.days_since_purchase >= _MIN_ELAPSED_INTERVAL_RATIO * mean_days
        is_active = self.days_since_purchase < _MAX_ELAPSED_INTERVAL_RATIO * mean_days
        return np.asarray(is_regular & is_due & is_active & (mean_days >= _MIN_HABIT_INTERVAL_DAYS))

    def find_repurchase_candidates(self, product_intervals: FloatArray) -> Pairs:
        """Return the due pairs, by their own interval or after one purchase `product_intervals`."""
        intervals = np.where(
            self.interval_counts > 0,
            self.mean_interval_days,
            product_intervals[self.pairs.products],
        )
        return self.pairs.filter(
            self.days_since_purchase >= np.maximum(_MIN_ELAPSED_INTERVAL_RATIO * intervals, 1)
        )


get_purchase_intervals = cached(PurchaseIntervals.from_history)


def compute_product_purchase_intervals(history: History) -> FloatArray:
    """Return each product's mean days between a customer's purchases; NaN if too rare."""
    count, days = history.repurchase_totals
    return divide_or_nan(days, count * (count >= _MIN_REPURCHASE_COUNT))


def find_recent_purchases(customers: CustomerHistory, days: int) -> Pairs:
    """Return the pairs purchased in the last `days` days, expanded to all variants."""
    intervals = get_purchase_intervals(customers)
    recent = intervals.pairs.filter(intervals.days_since_purchase <= days)
    return Pairs.from_matrix(customers.variant_groups.expand_to_groups(recent.to_matrix()))
