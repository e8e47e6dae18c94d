"""Label windows: the History as of a past day, and the purchases in the days that followed."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice
from typing import Any

import numpy as np

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.cache import cached
from recsys.core.columns import EventKind
from recsys.data.history import History
from recsys.data.history.events import EventArrays
from recsys.data.history.pairs import Pairs

MIN_BUYER_COUNT = 10  # with fewer, a window's metrics are mostly noise
# With more buyers in a window, labels from browsing do not improve the ranker.
_MAX_BUYERS_FOR_BROWSE_LABELS = 100
# A product that has no events, though this many were expected, is treated as out of stock.
_STOCKOUT_MIN_EXPECTED_EVENTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class LabelWindow:
    """The `horizon_days` that follow `history`. It is large, so keep it only while needed."""

    history: History
    label_events: EventArrays  # inside the window
    allow_repeats: bool  # whether a repeat purchase counts
    purchase_matrix: Any  # customers by products: the purchases that count under `allow_repeats`
    buyer_indices: IntArray  # the customers known to `history` who have such a purchase

    @property
    def start(self) -> date:
        return self.history.as_of

    @property
    def end(self) -> date:
        return self.start + timedelta(self.history.settings.horizon_days)

    @property
    def has_enough_buyers(self) -> bool:
        return len(self.buyer_indices) >= MIN_BUYER_COUNT

    @property
    def sampled_buyers(self) -> IntArray:
        """At most `training.max_customers` of the buyers."""
        return self._sample_customers(
            self.buyer_indices, self.history.settings.training.max_customers
        )

    @property
    @cached
    def browse_matrix(self) -> Any:
        """Customers by products: views, wishlist and cart events. Empty unless buyers are few."""
        events = self.label_events.interactions
        has_few_buyers = len(self.buyer_indices) < _MAX_BUYERS_FOR_BROWSE_LABELS
        is_selected = (events.kind < EventKind.PURCHASE) & has_few_buyers
        return events.select_rows(is_selected).pairs.to_matrix()

    @property
    def sampled_browsers(self) -> IntArray:
        """The customers who only browsed, up to a total of `training.max_customers`."""
        limit = self.history.settings.training.max_customers - len(self.sampled_buyers)
        browsers = np.setdiff1d(
            _find_known_customers(self.history, self.browse_matrix), self.buyer_indices
        )
        return self._sample_customers(browsers, limit)

    @property
    @cached
    def available_mask(self) -> BoolArray:
        """The products that could be bought in the window.

        A product without events counts as out of stock only if that is unlikely to be chance.
        Dropping every unsold product would teach the ranker that slow sellers always sell.
        """
        log = self.history.log
        recent_counts = log.sum_by_product(log.age_days <= self.history.settings.horizon_days)
        observed_counts = self.label_events.sum_by_product()
        expected_counts = recent_counts * observed_counts.sum() / max(1, recent_counts.sum())
        is_in_stock = (observed_counts > 0) | (expected_counts < _STOCKOUT_MIN_EXPECTED_EVENTS)
        is_available: BoolArray = self.history.on_offer & is_in_stock
        return is_available

    def get_ground_truth(self, customer_indices: IntArray) -> Pairs:
        return Pairs.from_matrix(self.purchase_matrix[customer_indices])

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng([self.history.settings.seed, self.start.toordinal()])

    def _sample_customers(self, customer_indices: IntArray, limit: int) -> IntArray:
        return np.sort(self.create_rng().permutation(customer_indices)[:limit])


def build_window(history: History, start: date, allow_repeats: bool) -> LabelWindow:
    """Split `history` at `start`. `allow_repeats` says whether a repeat purchase counts."""
    past_history = history.before(start)
    label_events = _select_label_events(history, start)
    purchases = _build_purchase_matrix(label_events, None if allow_repeats else past_history)
    return LabelWindow(
        past_history,
        label_events,
        allow_repeats,
        purchases,
        _find_known_customers(past_history, purchases),
    )


def compute_ground_truth(
    history: History, start: date, allow_repeats: bool, customer_indices: IntArray
) -> Pairs:
    """Return the purchases of `customer_indices` from `start`, without building a LabelWindow."""
    past_history = None if allow_repeats else history.before(start)
    purchases = _build_purchase_matrix(_select_label_events(history, start), past_history)
    return Pairs.from_matrix(purchases[customer_indices])


def list_window_starts(history: History, step_days: int) -> list[date]:
    """Return the start dates, `step_days` apart and latest first, that have events before them."""
    horizon_days = history.settings.horizon_days
    latest = history.as_of - timedelta(horizon_days)
    earliest = history.first_day + timedelta(min(horizon_days, 7))
    return [latest - timedelta(days) for days in range(0, (latest - earliest).days + 1, step_days)]


def build_latest_windows(history: History, count: int) -> list[LabelWindow]:
    """Return up to `count` windows that have enough buyers and do not overlap, latest first."""
    allow_repeats = history.allows_repeats(history.settings.training_repeat_policy)
    starts = list_window_starts(history, history.settings.horizon_days)
    windows = (build_window(history, start, allow_repeats) for start in starts)
    return list(islice((window for window in windows if window.has_enough_buyers), count))


def _select_label_events(history: History, start: date) -> EventArrays:
    return history.select_events_between(start, start + timedelta(history.settings.horizon_days))


def _build_purchase_matrix(label_events: EventArrays, excluded: History | None) -> Any:
    """Return the purchases in `label_events`, less the pairs that are owned in `excluded`."""
    bought = label_events.purchases.interactions.pairs.to_matrix()
    return bought if excluded is None else bought - bought * excluded.owned


def _find_known_customers(history: History, matrix: Any) -> IntArray:
    """Return the customers that `history` knows and whose row of `matrix` is not empty."""
    return np.flatnonzero(history.known & (np.diff(matrix.indptr) > 0)).astype(np.int32)
