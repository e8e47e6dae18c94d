"""Replace stored events whose raw rows were never stored, or were lost, by equal incoming rows."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.data.store.day_partitions import DayPartitions
from recsys.data.store.row_hashes import find_first_occurrences, hash_events
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import (
    EXTRA_VALUES_HASH,
    IS_LIVE,
    NO_RAW_ROW,
    ORDER_REVERSED_AT,
    PARTITION_SCHEMA,
    STORE_ROW_ID,
    set_column,
)
from recsys.data.store.staging import StagedEvents
from recsys.data.store.store import Store


def recover_raw_rows(
    store: Store, staged: StagedEvents, connection: DuckDBPyConnection
) -> int | None:
    """Replace events that lack a raw row by equal `staged` rows, in every version.

    A replacement is live if the replaced event was. Return the number of live events that were
    replaced, or None if no version has changed.
    """
    if not store.manifest.parsed_time_zone:
        return None
    partitions = DayPartitions(store.files, staged)
    live_count = None
    for group in list(partitions.iter_day_groups(staged.chunks_by_day)):
        new_rows = pa.concat_tables(chunk for day in group for chunk in staged.read(day))
        placeholders = _read_events_without_raw_rows(partitions, group)
        match_indices = _match_events(store, placeholders, new_rows, connection)
        is_matched = match_indices >= 0
        if not is_matched.any():
            continue
        replaced = placeholders.take(match_indices[is_matched])
        _replace_row_ids(
            store, replaced[STORE_ROW_ID].to_numpy(), new_rows[STORE_ROW_ID].to_numpy()[is_matched]
        )
        is_live = np.zeros(len(new_rows), bool)
        is_live[is_matched] = replaced[IS_LIVE].to_numpy()
        staged.replace_days(group, set_column(new_rows, IS_LIVE, pa.array(is_live)))
        live_count = (live_count or 0) + int(is_live.sum())
    return live_count


def _read_events_without_raw_rows(partitions: DayPartitions, group: list[date]) -> pa.Table:
    padded_days = {day + timedelta(offset) for day in group for offset in (-1, 0, 1)}
    rows = partitions.read_stored_rows(sorted(padded_days))
    return rows.filter(pc.equal(rows[EXTRA_VALUES_HASH], NO_RAW_ROW))


def _match_events(
    store: Store, placeholders: pa.Table, new_rows: pa.Table, connection: DuckDBPyConnection
) -> IntArray:
    """Return for each of `new_rows` the index of the equal event in `placeholders`, or -1."""
    match_indices = np.full(len(new_rows), -1)
    is_new = np.arange(len(placeholders) + len(new_rows)) >= len(placeholders)
    is_unmatched = np.ones(len(is_new), bool)
    # Their files may have had local times, and `time_zone` may have been set since.
    current_zone = store.time_zone.key
    for zone in dict.fromkeys([current_zone, store.manifest.parsed_time_zone or current_zone]):
        shifted = _replace_time_zone(placeholders, zone, current_zone)
        combined_rows = pa.concat_tables([shifted, new_rows.select(PARTITION_SCHEMA.names)])
        hashes = hash_events(combined_rows, connection)
        indices = np.flatnonzero(is_unmatched)
        first_indices = indices[find_first_occurrences(hashes[indices], is_new[indices])]
        is_matched = is_new[indices] & ~is_new[first_indices]
        match_indices[indices[is_matched] - len(placeholders)] = first_indices[is_matched]
        is_unmatched[indices[is_matched]] = False
        is_unmatched[first_indices[is_matched]] = False
    return match_indices


def _replace_row_ids(store: Store, old_ids: IntArray, new_ids: IntArray) -> None:
    for version in store.manifest.versions:
        if version.table != "events":
            continue
        is_member = store.manifest.get_row_set(version).contains(old_ids)
        if is_member.any():
            changes = RowSet.from_ids(np.append(old_ids[is_member], new_ids[is_member]))
            store.manifest.toggle_rows(version, changes)


def _replace_time_zone(rows: pa.Table, old_zone: str, new_zone: str) -> pa.Table:
    """Return `rows` with their local times in `old_zone` reinterpreted in `new_zone`."""
    if old_zone == new_zone:
        return rows
    for name in (c.TIMESTAMP, ORDER_REVERSED_AT):
        local_times = pc.local_timestamp(rows[name].cast(pa.timestamp("us", old_zone)))
        zoned_times = pc.assume_timezone(
            local_times, new_zone, ambiguous="earliest", nonexistent="latest"
        )
        rows = set_column(rows, name, zoned_times.cast(pa.timestamp("us")))
    return rows
