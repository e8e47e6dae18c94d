"""Store versions of the products, customers and stock tables, each as a delta to the previous."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.cache import cached
from recsys.core.columns import KEY_COLUMNS, AttributeTableName
from recsys.core.errors import CorruptFileError
from recsys.core.io.memory_map import BATCH_ROWS, iter_batches
from recsys.core.logs import warn_once
from recsys.data.store import raw_rows
from recsys.data.store.manifest import RawFileRecord, SourceVersion
from recsys.data.store.parquet_files import StoreFiles
from recsys.data.store.schema import SOURCE_VERSION, UNREADABLE_COLUMNS
from recsys.kernels.threads import split_rows

logger = logging.getLogger(__name__)

_IS_DELETED = "__gone"  # marks a row whose id was deleted from the table
_HASH_BATCH_ROWS = 65_536
# A version is stored in full if its delta chain would exceed this multiple of its row count, which
# bounds the read time.
_MAX_DELTA_CHAIN_RATIO = 2


def find_snapshot_date[T](snapshots: dict[date, T], day: date) -> date | None:
    """Return the latest date in `snapshots` on or before `day`, or None."""
    return max((valid_from for valid_from in snapshots if valid_from <= day), default=None)


@dataclass(frozen=True)
class StoredSnapshot:
    """One version of an attribute table, reconstructed from its base version and deltas."""

    files: StoreFiles
    table: AttributeTableName
    version: SourceVersion

    def read(self) -> pa.Table:
        """Read all rows, sorted by id."""
        return pa.concat_tables(self.iter_batches()).sort_by(KEY_COLUMNS[self.table])

    def iter_batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows in their stored order, in at least one batch.

        The batches include UNREADABLE_COLUMNS unless `columns` omits it. It is null for a table
        that was stored without it.
        """
        for rows in self.iter_stored_batches(columns):
            is_requested = not columns or UNREADABLE_COLUMNS in columns
            if is_requested and UNREADABLE_COLUMNS not in rows.column_names:
                rows = rows.append_column(UNREADABLE_COLUMNS, pa.nulls(len(rows), pa.string()))
            yield rows

    def iter_stored_batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the batches of `iter_batches`, with only the columns that were stored."""
        if not self._current_row_masks:  # all of its customers were erased
            yield pa.table({KEY_COLUMNS[self.table]: pa.array([], pa.string())})
        for file, is_current in self._current_row_masks:
            start = 0
            for rows in self.files.iter_batches(file, columns):
                batch_mask = is_current[start : start + len(rows)]
                start += len(rows)
                if not batch_mask.any():
                    continue
                if not columns:
                    rows = rows.drop_columns([SOURCE_VERSION, _IS_DELETED])
                yield rows.filter(batch_mask)

    @property
    def stored_row_count(self) -> int:
        """The approximate number of rows that are read to reconstruct this version."""
        return sum(file.row_count for file in self._raw_files)

    @property
    def _raw_files(self) -> list[RawFileRecord]:
        base_number = self.version.base_number or 0
        return [
            file
            for file in _list_raw_files(self.files, self.table)
            if (file.max_version_number or base_number) >= base_number
        ]

    @property
    @cached
    def _current_row_masks(self) -> list[tuple[RawFileRecord, BoolArray]]:
        """The files with current rows, each with a mask of those rows.

        An id's current rows are those of the last version, up to this one, that changed the id.
        """
        key = KEY_COLUMNS[self.table]
        files = self._raw_files
        for file in files:
            self.files.check_integrity(
                file, f"Restore it from a backup, or ingest the {self.table} again."
            )
        if not files:
            return []
        key_tables = [self.files.read(file, [key, SOURCE_VERSION, _IS_DELETED]) for file in files]
        rows = pa.concat_tables(key_tables)
        version_numbers = rows[SOURCE_VERSION].to_numpy()
        is_current = version_numbers >= self.version.base_number
        is_current &= version_numbers <= self.version.number
        if self.version.base_number != self.version.number:
            newest_numbers = _compute_max_by_id(rows[key], version_numbers * is_current)
            is_current &= version_numbers == newest_numbers
        is_current &= ~rows[_IS_DELETED].to_numpy()
        masks = np.split(is_current, np.cumsum(list(map(len, key_tables)))[:-1])
        return [(file, mask) for file, mask in zip(files, masks, strict=True) if mask.any()]


def _compute_max_by_id(ids: pa.ChunkedArray, version_numbers: IntArray) -> IntArray:
    """Return for each row the maximum of `version_numbers` over the rows with the same id."""
    codes = ids.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()
    max_numbers = np.zeros(len(ids), np.int32)
    np.maximum.at(max_numbers, codes, version_numbers)
    return np.asarray(max_numbers[codes])


def get_snapshots_by_date(
    files: StoreFiles, table: AttributeTableName, until: date = date.max
) -> dict[date, StoredSnapshot]:
    """Return the active versions of `table` by start date, which is capped at `until`.

    A changed version overrides the earlier versions from its start date on.
    """
    snapshots: dict[date, StoredSnapshot] = {}
    for version in files.manifest.list_active_versions(table):
        if version.valid_from:
            day = min(version.valid_from, until)
            if not version.is_unchanged:
                snapshots = {start: stored for start, stored in snapshots.items() if start < day}
            snapshots[day] = StoredSnapshot(files, table, version)
    return snapshots


def add_snapshot(
    files: StoreFiles, table: AttributeTableName, version: SourceVersion, rows: pa.Table
) -> bool:
    """Store `rows` as a new `version` of `table`, and return True.

    Return False and store nothing if equal rows are already in effect on `version.valid_from`.
    """
    _drop_table_if_corrupt(files, table)
    table_versions = [other for other in files.manifest.versions if other.table == table]
    previous = StoredSnapshot(files, table, table_versions[-1]) if table_versions else None
    version.number = 1 + max((other.number for other in files.manifest.versions), default=0)
    batches: Iterable[pa.Table] = (
        _add_deletion_flag(batch, is_deleted=False) for _, batch in iter_batches(rows)
    )
    version.base_number = version.number
    if previous and next(previous.iter_stored_batches()).schema == rows.schema:
        is_changed, is_deleted = _compute_change_masks(previous, rows)
        delta_row_count = int(is_changed.sum() + is_deleted.sum())
        version.is_unchanged = not delta_row_count and not previous.version.is_withdrawn
        previous_start = previous.version.valid_from or date.min
        if version.is_unchanged and previous_start <= (version.valid_from or date.min):
            return False
        max_chain_row_count = _MAX_DELTA_CHAIN_RATIO * len(rows) + BATCH_ROWS
        if previous.stored_row_count + delta_row_count <= max_chain_row_count:
            batches = _iter_delta_rows(previous, is_deleted, rows, is_changed)
            version.base_number = previous.version.base_number
    version_number = pa.scalar(version.number, pa.int32())
    numbered_batches = (
        batch.append_column(SOURCE_VERSION, pa.repeat(version_number, len(batch)))
        for batch in batches
    )
    raw_rows.append_rows(files, table, numbered_batches)
    files.manifest.versions.append(version)
    return True


def _compute_change_masks(
    previous: StoredSnapshot, new_rows: pa.Table
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the `new_rows` of changed ids, and of the `previous` rows of deleted ids."""
    key = KEY_COLUMNS[previous.table]
    old_hashes = hash_rows(previous.iter_stored_batches())
    new_hashes = hash_rows(batch for _, batch in iter_batches(new_rows))
    old_ids = pa.concat_tables(previous.iter_batches([key]))[key]
    new_ids = new_rows[key]
    removed_ids = old_ids.filter(~old_hashes.isin(new_hashes))
    added_ids = new_ids.filter(~new_hashes.isin(old_hashes))
    is_changed = pc.or_(pc.is_in(new_ids, removed_ids), pc.is_in(new_ids, added_ids))
    deleted_ids = removed_ids.filter(pc.invert(pc.is_in(removed_ids, new_ids.filter(is_changed))))
    return is_changed.to_numpy(), pc.is_in(old_ids, deleted_ids).to_numpy()


def _iter_delta_rows(
    previous: StoredSnapshot, is_deleted: BoolArray, new_rows: pa.Table, is_changed: BoolArray
) -> Iterator[pa.Table]:
    """Yield the changed `new_rows`, then the deleted rows of `previous`, with a deletion flag."""
    for batch_slice, batch in iter_batches(new_rows):
        yield _add_deletion_flag(batch.filter(is_changed[batch_slice]), is_deleted=False)
    if not is_deleted.any():
        return
    start = 0
    for batch in previous.iter_stored_batches():
        batch_mask = is_deleted[start : start + len(batch)]
        start += len(batch)
        yield _add_deletion_flag(batch.filter(batch_mask), is_deleted=True)


def hash_rows(tables: Iterable[pa.Table]) -> pd.Index:
    """Return a uint64 hash of each row, so that rows can be compared without loading them all."""
    hashes = [np.zeros(0, np.uint64)]
    for rows in (batch for table in tables for batch in split_rows(table, _HASH_BATCH_ROWS)):
        # pandas changes the dtype of an integer or Boolean column in a batch that has a null.
        columns = [
            column.cast(pa.string())
            if pa.types.is_integer(column.type) or column.type == "bool"
            else column
            for column in rows.columns
        ]
        frame = pa.table(columns, rows.column_names).to_pandas()
        hashes.append(pd.util.hash_pandas_object(frame, index=False).to_numpy())
    return pd.Index(np.concatenate(hashes))


def _add_deletion_flag(rows: pa.Table, is_deleted: bool) -> pa.Table:
    return rows.append_column(_IS_DELETED, pa.repeat(is_deleted, len(rows)))


def _drop_table_if_corrupt(files: StoreFiles, table: AttributeTableName) -> None:
    """Drop all versions of `table` if one of its files is corrupt, since they form a chain."""
    manifest = files.manifest
    corrupt_files = [
        file for file in _list_raw_files(files, table) if not files.has_valid_checksum(file)
    ]
    if corrupt_files:
        hint = f"The new {table} file replaces all earlier versions."
        warn_once(logger, str(CorruptFileError(files.directory / corrupt_files[0].name, hint)))
        manifest.raw_files = [file for file in manifest.raw_files if file.table != table]
        manifest.versions = [version for version in manifest.versions if version.table != table]


def _list_raw_files(files: StoreFiles, table: AttributeTableName) -> list[RawFileRecord]:
    return [file for file in files.manifest.raw_files if file.table == table]
