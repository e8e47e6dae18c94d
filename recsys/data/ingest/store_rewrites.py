"""Rewrite stored rows to erase customers or to drop unused columns.

Callers must hold the workspace lock.
"""

from collections.abc import Iterator
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from recsys.core import columns as c
from recsys.core.arrays import BoolArray
from recsys.core.settings.schema import InputSettings
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.parsers import column_ops
from recsys.data.ingest.stored_columns import (
    drop_contact_columns,
    drop_unused_columns,
    erase_from_attributes,
    find_event_columns,
    group_by_parse_options,
)
from recsys.data.store import raw_rows
from recsys.data.store.day_partitions import write_partition
from recsys.data.store.manifest import RawFileRecord
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import EVENT_SCHEMA, EXTRA_VALUES_HASH, STORE_ROW_ID
from recsys.data.store.store import Store
from recsys.data.store.tombstones import TombstoneSet
from recsys.data.store.transactions.commit import merge_all_versions
from recsys.kernels.threads import map_parallel

_KEY_COLUMNS = (c.CUSTOMER_ID, c.VISITOR_ID, *c.CONTACT_KEYS)
_EVENT_COLUMNS = {*EVENT_SCHEMA.names, c.CURRENCY}


def erase_tombstoned_rows(store: Store) -> int:
    """Erase every customer with a tombstone from all versions. Return the removed raw row count."""
    manifest = store.manifest
    tombstones = TombstoneSet(store.manifest)
    row_count = sum(file.row_count for file in manifest.raw_files)
    with store.files.begin_transaction():
        erase_from_partition = partial(_erase_from_partition, store, tombstones)
        erased_ids = RowSet.xor(*map_parallel(erase_from_partition, list(manifest.partitions)))
        erase_from_file = partial(_erase_from_raw_file, store, tombstones, erased_ids)
        manifest.raw_files = map_parallel(erase_from_file, manifest.raw_files)
        if erased_ids.row_count:
            merge_all_versions(store)
        manifest.pending_erasure.discard("store")
    return row_count - sum(file.row_count for file in manifest.raw_files)


def _erase_from_partition(store: Store, tombstones: TombstoneSet, day: date) -> RowSet:
    """Apply `tombstones` to the partition of `day`, and return the ids of the erased rows."""
    rows = store.files.read(store.manifest.partitions[day])
    remaining_rows = tombstones.redact_mentions(tombstones.remove_events(rows), _EVENT_COLUMNS)
    if remaining_rows is rows:
        return RowSet.xor()
    store.manifest.partitions[day] = write_partition(store.files, day, remaining_rows)
    row_ids = rows[STORE_ROW_ID].to_numpy()
    remaining_ids = remaining_rows[STORE_ROW_ID].to_numpy()
    return RowSet.from_ids(np.setdiff1d(row_ids, remaining_ids, assume_unique=True))


def _erase_from_raw_file(
    store: Store, tombstones: TombstoneSet, erased_ids: RowSet, file: RawFileRecord
) -> RawFileRecord:
    # Skip a corrupt file: the store must still open, so that an ingest can replace it.
    if not store.files.has_valid_checksum(file):
        return file
    rows = store.files.read(file)
    if file.table == "events":
        remaining_rows = _erase_from_raw_events(store, tombstones, erased_ids, rows)
    else:
        remaining_rows = erase_from_attributes(rows, file.table, tombstones, store.settings)
    if remaining_rows.equals(rows):
        return file
    return raw_rows.write_raw_file(store.files, file.table, remaining_rows)


def _erase_from_raw_events(
    store: Store, tombstones: TombstoneSet, erased_ids: RowSet, rows: pa.Table
) -> pa.Table:
    """Remove the `rows` in `erased_ids` or with an erased customer key, and redact the others.

    Keys are matched too because a row that failed to parse is in no partition.
    """
    is_erased = erased_ids.contains(rows[STORE_ROW_ID].to_numpy())
    exempt_columns = set(_EVENT_COLUMNS) if EXTRA_VALUES_HASH in rows.column_names else set()
    for group_mask, headers in _group_by_headers(store, rows):
        is_erased |= group_mask & tombstones.match_events(_select_customer_keys(rows, headers))
        exempt_columns |= find_event_columns(rows.column_names, headers)
    return tombstones.redact_mentions(rows.filter(~is_erased), exempt_columns)


def _group_by_headers(store: Store, rows: pa.Table) -> Iterator[tuple[BoolArray, HeaderMatcher]]:
    """Group the raw `rows` by column mapping, and yield each group's row mask and matcher."""
    if EXTRA_VALUES_HASH in rows.column_names:  # only the parsed events are stored
        yield np.ones(len(rows), bool), HeaderMatcher("events", InputSettings())
        return
    for version, mask in group_by_parse_options(rows, store.manifest):
        yield (
            mask,
            HeaderMatcher("events", store.settings.input, version.parse_options.column_mapping),
        )


def _select_customer_keys(rows: pa.Table, headers: HeaderMatcher) -> pa.Table:
    """Return the columns of the raw `rows` that identify a customer, under their native names."""
    mapping = headers.match(rows.column_names)
    columns = {
        native_name: column_ops.parse_ids(column_ops.clean_text(rows[mapping[native_name]]))
        for native_name in _KEY_COLUMNS
        if native_name in mapping
    }
    return pa.table({STORE_ROW_ID: rows[STORE_ROW_ID], **columns})


def list_customer_headers(store: Store) -> set[str]:
    """Return the headers of the customer id columns of the stored raw event files."""
    headers = HeaderMatcher("events", store.settings.input)
    files = (file for file in store.manifest.raw_files if file.table == "events")
    mappings = (headers.match(store.files.read_column_names(file)) for file in files)
    return {mapping[c.CUSTOMER_ID] for mapping in mappings if c.CUSTOMER_ID in mapping}


def prune_columns(store: Store) -> list[str]:
    """Drop the stored columns that an ingest would not store now. Return their names."""
    manifest = store.manifest
    dropped_names: set[str] = set()
    with store.files.begin_transaction():
        for file in [file for file in manifest.raw_files if file.table in ("events", "customers")]:
            rows = store.files.read(file)
            pruned_tables = _prune_rows(store, file.table, rows)
            dropped_per_table = [
                set(rows.column_names) - set(pruned_rows.column_names)
                for pruned_rows in pruned_tables
            ]
            if any(dropped_per_table):
                index = manifest.raw_files.index(file)
                new_files = [
                    raw_rows.write_raw_file(store.files, file.table, pruned_rows)
                    for pruned_rows in pruned_tables
                ]
                manifest.raw_files[index : index + 1] = new_files
                dropped_names.update(*dropped_per_table)
    return sorted(dropped_names)


def _prune_rows(store: Store, table: c.TableName, rows: pa.Table) -> list[pa.Table]:
    if table == "customers":
        return [drop_contact_columns(rows, store.settings)]
    if EXTRA_VALUES_HASH in rows.column_names:  # only the parsed events are stored
        return [rows]
    return [
        drop_unused_columns(rows.filter(mask), headers)
        for mask, headers in _group_by_headers(store, rows)
    ]
