"""Fill a store from plain data: events that are already parsed, and dated attribute tables."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core.migrations.store_contents import (
    REVERSED_AT,
    VERSION_NUMBER,
    DatedTable,
    StoreContents,
)
from recsys.data.store import attribute_snapshots, raw_rows
from recsys.data.store.manifest import FORMAT_VERSION, Manifest, PremergeRecord, SourceVersion
from recsys.data.store.parquet_files import StoreFiles
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import ORDER_REVERSED_AT, STORE_ROW_ID


def import_contents(directory: Path, contents: StoreContents) -> None:
    """Replace the store in `directory` by `contents`. The merged events are left to be rebuilt.

    New files are written beside the old ones, and one atomic rename of the manifest commits them.
    """
    files = StoreFiles(directory, Manifest(format=FORMAT_VERSION, **contents.manifest_fields))
    with suppress(PermissionError):
        directory.chmod(0o700)
    with files.begin_transaction():
        _import_events(files, contents)
        for dated_table in contents.attribute_tables:
            _import_attribute_table(files, dated_table)


def _import_events(files: StoreFiles, contents: StoreContents) -> None:
    manifest = files.manifest
    versions = [SourceVersion(table="events", **fields) for fields in contents.event_versions]
    row_sets: dict[int, list[RowSet]] = {version.number: [] for version in versions}

    def assign_row_ids() -> Iterator[pa.Table]:
        for rows in contents.events:
            row_ids = np.arange(len(rows)) + manifest.next_row_id
            manifest.next_row_id += len(rows)
            version_numbers = rows[VERSION_NUMBER].to_numpy()
            for number in np.unique(version_numbers):
                row_sets[number].append(RowSet.from_ids(row_ids[version_numbers == number]))
            events = rows.rename_columns({REVERSED_AT: ORDER_REVERSED_AT}).append_column(
                STORE_ROW_ID, [row_ids]
            )
            yield raw_rows.build_placeholder_rows(events)

    raw_rows.append_rows(files, "events", assign_row_ids())
    for version in versions:
        manifest.add_event_version(version, RowSet.xor(*row_sets[version.number]))
    manifest.premerge = PremergeRecord(
        active_version_numbers=list(row_sets), end_row_id=manifest.next_row_id, dropped_rows=""
    )


def _import_attribute_table(files: StoreFiles, dated_table: DatedTable) -> None:
    table, day, rows = dated_table
    version = SourceVersion(
        number=0,  # `add_snapshot` assigns the next number
        table=table,
        path=f"{table} of {day}",
        digest="",
        row_count=len(rows),
        valid_from=day,
    )
    attribute_snapshots.add_snapshot(files, table, version, rows)
