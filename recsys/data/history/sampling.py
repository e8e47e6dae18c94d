"""Sample the customers and guests that a large shop's models are trained on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.memory import MAX_SHARD_CUSTOMERS, MIN_SAMPLE_EVENTS
from recsys.core.settings.schema import Settings
from recsys.data.history.events import EventArrays
from recsys.kernels.threads import split_rows

GUEST_HASH_SHIFT = 33  # a guest's hash is the top 31 bits of a 64-bit hash
_GUEST_HASH_COUNT = 2 ** (64 - GUEST_HASH_SHIFT)
_EVENTS_PER_PRODUCT = 100  # enough to learn a product's vector from
_MAX_INACTIVE_CUSTOMER_COUNT = 100_000  # customers with no event only contribute attribute values
_MAX_CUSTOMER_SHARE = 0.01  # caps a customer's count toward the sample size, so no bot fills it


@dataclass(frozen=True)
class EventCounts:
    """The event counts that measure a sample's size. They include fee and bot events."""

    by_customer: IntArray
    guest_event_count: int


@dataclass(frozen=True)
class SampleSelection:
    """The members of a sample: whole customers, and the guests with the lowest hashes."""

    customer_mask: BoolArray  # by customer index
    guest_share: float

    @classmethod
    def select_all(cls, customer_count: int) -> Self:
        return cls(np.ones(customer_count, bool), 1)

    @property
    def is_complete(self) -> bool:
        return self.guest_share == 1 and bool(self.customer_mask.all())

    def compute_guest_mask(self, hashes: IntArray) -> BoolArray:
        return np.asarray(hashes < self.guest_share * _GUEST_HASH_COUNT)


@dataclass(frozen=True)
class SamplingKeys:
    """The loader's sampling inputs. An unsampled History keeps them to draw the same sample."""

    as_of_day: int  # of `event_counts`, in days since 1970
    event_counts: EventCounts
    guest_hashes: IntArray  # by basket index; guests' baskets come first

    def get_event_counts(self, log: EventArrays) -> EventCounts:
        """Return the loader's counts, or count `log` if it ends on an earlier day."""
        if log.as_of_day == self.as_of_day:
            return self.event_counts
        return EventCounts(log.sum_by_customer(), int((log.customer < 0).sum()))

    def get_guest_hashes(self, baskets: IntArray) -> IntArray:
        """Return the guest's hash for each of `baskets`.

        Before the login that links it to a customer, a basket is a guest's: its index is hashed.
        """
        hashes: IntArray = (pd.util.hash_array(baskets) >> GUEST_HASH_SHIFT).astype(np.int32)
        is_known = baskets < len(self.guest_hashes)
        hashes[is_known] = self.guest_hashes[baskets[is_known]]
        return hashes


def get_max_sample_events(settings: Settings, product_count: int) -> int:
    """Return `training.max_events`, or a default that grows with `product_count`."""
    return settings.training.max_events or max(
        MIN_SAMPLE_EVENTS, _EVENTS_PER_PRODUCT * product_count
    )


def argsort_by_hash(ids: pd.Index) -> IntArray:
    """Return a pseudorandom order of `ids` that other ids do not affect, so samples are stable."""
    hashes = [
        pd.util.hash_array(chunk.to_numpy(object), categorize=False)
        for chunk in split_rows(ids, MAX_SHARD_CUSTOMERS)
    ]
    return np.argsort(np.concatenate([np.zeros(0, np.uint64), *hashes]))


def select_sample(ids: pd.Index, counts: EventCounts, max_events: int) -> SampleSelection:
    """Select among the customers `ids` and the guests, for a sample of `max_events` events.

    Customers have priority, as most methods learn only from them. Guests may add another 50%.
    """
    order = argsort_by_hash(ids)
    is_selected = np.empty(len(ids), bool)
    ordered_counts = counts.by_customer[order]
    is_inactive = ordered_counts == 0
    is_within_limit = (
        ordered_counts.clip(max=1 + _MAX_CUSTOMER_SHARE * max_events).cumsum() <= max_events
    )
    is_selected[order] = is_within_limit & ~(
        is_inactive & (is_inactive.cumsum() > _MAX_INACTIVE_CUSTOMER_COUNT)
    )
    selected_event_count = int(counts.by_customer[is_selected].sum())
    guest_capacity = max(max_events / 2, max_events - selected_event_count)
    return SampleSelection(is_selected, min(1, guest_capacity / max(1, counts.guest_event_count)))


def filter_events(log: EventArrays, selection: SampleSelection, keys: SamplingKeys) -> EventArrays:
    """Return the events of `selection` in `log`, with the indices that the loader would assign."""
    guest_rows = np.flatnonzero(log.customer < 0)
    is_included = selection.compute_guest_mask(keys.get_guest_hashes(log.basket[guest_rows]))
    guests = replace(log.select_rows(guest_rows[is_included]), shape=(0, log.shape[1]))
    customer_events = log.select_customers(np.flatnonzero(selection.customer_mask))
    return EventArrays.concatenate([guests, customer_events])
