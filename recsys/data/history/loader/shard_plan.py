"""Assign each customer and guest to a partition of the log, which is sorted independently."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.core.arrays import IntArray
from recsys.core.memory import BLOCK_SIZE, MAX_SHARD_CUSTOMERS, MAX_SHARD_EVENTS
from recsys.data.history.sampling import EventCounts, SampleSelection


@dataclass(frozen=True)
class ShardPlan:
    """The partitions, in order: customer shards, the sample's guests, then the other guests."""

    shard_offsets: list[int]  # each shard's first customer index, then the customer count
    selection: SampleSelection
    partition_count: int
    partition_by_customer: IntArray  # the last entry, for index -1, is `guest_partition`

    @classmethod
    def from_counts(
        cls, counts: EventCounts, selection: SampleSelection, min_shard_count: int = 1
    ) -> Self:
        offsets = _compute_shard_offsets(counts.by_customer, min_shard_count)
        unsampled_partition_count = (
            1 + counts.guest_event_count // MAX_SHARD_EVENTS if selection.guest_share < 1 else 0
        )
        partitions = np.arange(len(offsets), dtype=np.int32).repeat([*np.diff(offsets), 1])
        return cls(offsets, selection, len(offsets) + unsampled_partition_count, partitions)

    @property
    def guest_partition(self) -> int:
        """The partition of the sample's guests, which equals the shard count."""
        return len(self.shard_offsets) - 1

    def get_customer_range(self, partition: int) -> tuple[int, int]:
        """Return the (start, end) customer indices of `partition`; (0, 0) for one of guests."""
        if partition < self.guest_partition:
            return self.shard_offsets[partition], self.shard_offsets[partition + 1]
        return 0, 0

    def find_shards(self, customer_indices: IntArray) -> IntArray:
        """Return the shard of each of `customer_indices`, and -1 for the index -1."""
        return np.where(
            customer_indices >= 0, self.partition_by_customer[customer_indices], np.int32(-1)
        )

    def find_event_partitions(self, rows: pa.Table) -> IntArray:
        """Return the partition of each of the encoded `rows`."""
        customer_indices = rows["customer"].to_numpy()
        guest_hashes = rows["guest"].to_numpy()
        partitions: IntArray = self.partition_by_customer[customer_indices]
        if unsampled_partition_count := self.partition_count - self.guest_partition - 1:
            is_unsampled = (customer_indices < 0) & ~self.selection.compute_guest_mask(guest_hashes)
            partitions[is_unsampled] += 1 + guest_hashes[is_unsampled] % unsampled_partition_count
        return partitions


def _compute_shard_offsets(counts: IntArray, min_shard_count: int) -> list[int]:
    """Group whole blocks of customers into shards, given each customer's event count."""
    max_customers = min(
        MAX_SHARD_CUSTOMERS, BLOCK_SIZE * (1 + len(counts) // (BLOCK_SIZE * min_shard_count))
    )
    offsets = [0]
    shard_events = 0
    for start in range(0, len(counts), BLOCK_SIZE):
        block_events = counts[start : start + BLOCK_SIZE].sum()
        is_full = (
            shard_events + block_events > MAX_SHARD_EVENTS or start - offsets[-1] >= max_customers
        )
        if start and is_full:
            offsets.append(start)
            shard_events = 0
        shard_events += int(block_events)
    return [*offsets, len(counts)] if len(counts) else offsets
