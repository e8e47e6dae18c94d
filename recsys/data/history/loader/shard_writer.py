"""Split a shop's encoded events into shards of customers, and draw the sample in the same pass.

Rows are partitioned in batches, and each partition is then sorted independently. With a
TemporaryStore, memory use is therefore proportional to the size of a shard and of the sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.core.arrays import IntArray
from recsys.core.columns import CUSTOMER_ID, EventKind
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.memory import release_memory
from recsys.data.history.aggregates import ShopTotals
from recsys.data.history.events import EventArrays
from recsys.data.history.loader.encoding import (
    EventEncoder,
    build_index_table,
    convert_likes_to_purchases,
)
from recsys.data.history.loader.event_resolution import EventRelations
from recsys.data.history.loader.impressions import encode_impressions, sort_impressions
from recsys.data.history.loader.partitions import InMemoryStore, Partitions
from recsys.data.history.loader.shard_plan import ShardPlan
from recsys.data.history.loader.shards import write_shard
from recsys.data.store.schema import set_column
from recsys.kernels.threads import get_thread_count, map_parallel, prefetch_items, split_rows

_BATCH_ROWS = 500_000


@dataclass(frozen=True)
class PartitionedRows:
    """Unsorted encoded rows, partitioned by a ShardPlan."""

    partitions: Partitions
    schema: pa.Schema

    def pop(self, partition: int, first_customer: int) -> pa.Table:
        """Remove and return the rows of `partition`, with `first_customer` renumbered as 0."""
        rows = pa.concat_tables([self.schema.empty_table(), *self.partitions.pop(partition)])
        return set_column(rows, "customer", pa.array(rows["customer"].to_numpy() - first_customer))


@dataclass(frozen=True)
class PartitionedLog:
    """A shop's encoded events and impressions, partitioned by `plan` but not yet sorted."""

    encoder: EventEncoder
    plan: ShardPlan
    scratch: TemporaryStore | None  # for the shards; None if they are not kept
    events: PartitionedRows
    impressions: PartitionedRows | None
    likes_are_purchases: bool


@dataclass(frozen=True)
class EventSample:
    """The events of a SampleSelection, in the whole log or in one partition."""

    log: EventArrays
    impressions: EventArrays | None
    totals: ShopTotals | None  # of all the events; None if the selection is complete
    guest_hashes: IntArray  # by basket index


def partition_log(
    relations: EventRelations,
    encoder: EventEncoder,
    plan: ShardPlan,
    scratch: TemporaryStore | None = None,
) -> PartitionedLog:
    """Encode `relations` and partition the rows by `plan`, in `scratch` or else in memory."""
    store = scratch or InMemoryStore()
    release_memory(len(encoder.customer_ids))
    customer_index_table = build_index_table(CUSTOMER_ID, encoder.customer_ids)
    reader = encoder.encode_events(relations, customer_index_table).to_arrow_reader(_BATCH_ROWS)
    events = PartitionedRows(Partitions(store, "rows"), reader.schema)
    has_purchases = False
    for rows in _prefetch_tables(reader):
        has_purchases |= bool((rows["kind"].to_numpy() == EventKind.PURCHASE).any())
        events.partitions.add_rows(rows, plan.find_event_partitions(rows))
    impressions = None
    if relations.has_feedback:
        reader = encode_impressions(relations, encoder, customer_index_table).to_arrow_reader(
            _BATCH_ROWS
        )
        impressions = PartitionedRows(Partitions(store, "shown"), reader.schema)
        for rows in _prefetch_tables(reader):
            impressions.partitions.add_rows(rows, plan.find_shards(rows["customer"].to_numpy()))
    return PartitionedLog(encoder, plan, scratch, events, impressions, not has_purchases)


def build_sample(partitioned: PartitionedLog) -> EventSample:
    """Consume the partitions: sort each, write the shards, and concatenate the sampled events."""
    plan = partitioned.plan
    logs = []
    impressions = []
    totals = None
    guest_hashes = []
    for partitions in split_rows(range(plan.partition_count), 2 * get_thread_count()):
        # Small surviving allocations prevent glibc from trimming the heap.
        release_memory(len(partitioned.encoder.customer_ids))
        for sample in map_parallel(partial(_process_partition, partitioned), partitions):
            logs.append(sample.log)
            guest_hashes.append(sample.guest_hashes)
            if sample.impressions is not None:
                impressions.append(sample.impressions)
            totals = totals + sample.totals if totals and sample.totals else sample.totals
    logs.insert(0, logs.pop(plan.guest_partition))  # guests come first
    joined_impressions = EventArrays.concatenate(impressions) if impressions else None
    log = EventArrays.concatenate(logs)
    logs.clear()
    release_memory(len(log))
    return EventSample(log, joined_impressions, totals, guest_hashes[plan.guest_partition])


def _prefetch_tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    return (pa.table(batch) for batch in prefetch_items(reader))


def _process_partition(partitioned: PartitionedLog, partition: int) -> EventSample:
    plan = partitioned.plan
    start, end = plan.get_customer_range(partition)
    encoder = replace(partitioned.encoder, customer_ids=partitioned.encoder.customer_ids[start:end])
    log, guest_hashes = encoder.sort_events(partitioned.events.pop(partition, start))
    if partitioned.likes_are_purchases:
        log = convert_likes_to_purchases(log)
    impressions = None
    if partitioned.impressions:
        impressions = sort_impressions(
            partitioned.impressions.pop(partition, start), log, encoder.time_zone
        )
    totals = None if plan.selection.is_complete else ShopTotals.from_events(log)
    if partition == plan.guest_partition:
        # `EventArrays.concatenate` renumbers the baskets in order of appearance.
        return EventSample(log, impressions, totals, guest_hashes[pd.unique(log.basket)])
    if partitioned.scratch and partition < plan.guest_partition:
        write_shard(partitioned.scratch, partition, encoder.customer_ids, log, impressions)
    if not plan.selection.is_complete:
        selected_indices = np.flatnonzero(plan.selection.customer_mask[start:end])
        log = log.select_customers(selected_indices)
        if impressions is not None:
            impressions = impressions.select_customers(selected_indices)
    return EventSample(log, impressions, totals, np.zeros(0, np.int32))
