"""Store the raw rows of every source version. A row that versions share is stored once."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.core.columns import CURRENCY, TableName
from recsys.data.store.manifest import RawFileRecord
from recsys.data.store.parquet_files import StoreFiles, encode_parquet
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import (
    EVENT_SCHEMA,
    EXTRA_VALUES_HASH,
    NO_RAW_ROW,
    OPTIONAL_SCHEMA,
    ORDER_REVERSED_AT,
    SOURCE_VERSION,
    STORE_ROW_ID,
    set_column,
)

_TARGET_FILE_ROWS = 250_000
_MIN_FILE_ROWS = 50_000  # a smaller file is rewritten with the next rows, to avoid many small files
_CARDINALITY_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class StagedRawRows:
    """A staged Parquet file of raw event rows, and their row ids."""

    path: Path
    row_set: RowSet


def stage_raw_rows(rows: pa.Table, path: Path) -> StagedRawRows:
    path.write_bytes(encode_raw_rows(rows))
    return StagedRawRows(path, RowSet.from_ids(rows[STORE_ROW_ID].to_numpy()))


def append_rows(files: StoreFiles, table: TableName, batches: Iterable[pa.Table]) -> None:
    """Append `batches` to the raw files of `table`, in one series of files for each schema."""
    buffers: dict[int, list[pa.Table]] = defaultdict(list)
    for rows in filter(len, batches):
        schema_digest = _compute_schema_digest(rows)
        buffers[schema_digest].append(rows)
        if sum(map(len, buffers[schema_digest])) >= _TARGET_FILE_ROWS:
            new_file = write_raw_file(files, table, pa.concat_tables(buffers.pop(schema_digest)))
            files.manifest.raw_files.append(new_file)
    for schema_digest, buffer in buffers.items():
        for file in files.manifest.raw_files:
            is_same_series = file.table == table and file.schema_digest == schema_digest
            is_small = file.row_count < _MIN_FILE_ROWS
            if is_same_series and is_small and files.has_valid_checksum(file):
                files.manifest.raw_files.remove(file)
                buffer.insert(0, files.read(file).cast(buffer[0].schema))
                break
        files.manifest.raw_files.append(write_raw_file(files, table, pa.concat_tables(buffer)))


def append_new_events(files: StoreFiles, staged: list[StagedRawRows], new_ids: RowSet) -> None:
    """Store the `staged` raw rows in `new_ids`. A large file of only new rows is copied as is."""

    def iter_uncopied_rows() -> Iterator[pa.Table]:
        for staged_file in staged:
            new_count = new_ids.count_shared_rows(staged_file.row_set)
            if new_count == staged_file.row_set.row_count and new_count >= _MIN_FILE_ROWS:
                file = files.write("sources/events", staged_file.path.read_bytes(), new_count)
                files.manifest.raw_files.append(
                    RawFileRecord(**dict(file), table="events", schema_digest=0)
                )
            elif new_count:
                rows = pq.ParquetFile(staged_file.path).read()
                yield rows.filter(new_ids.contains(rows[STORE_ROW_ID].to_numpy()))

    append_rows(files, "events", iter_uncopied_rows())


def write_raw_file(files: StoreFiles, table: TableName, rows: pa.Table) -> RawFileRecord:
    """Write `rows` to a raw file and return its record, without adding it to the manifest."""
    file = files.write(f"sources/{table}", encode_raw_rows(rows), len(rows))
    max_version_number = None if table == "events" else pc.max(rows[SOURCE_VERSION]).as_py()
    return RawFileRecord(
        **dict(file),
        table=table,
        schema_digest=_compute_schema_digest(rows),
        max_version_number=max_version_number,
    )


def encode_raw_rows(rows: pa.Table) -> bytes:
    """Encode `rows` as Parquet, with dictionary encoding for the low-cardinality columns."""
    sample = rows[:_CARDINALITY_SAMPLE_ROWS]
    dictionary_columns = [
        name
        for name in rows.column_names
        if sample[name].type != pa.null() and 2 * len(pc.unique(sample[name])) < len(sample)
    ]
    return encode_parquet(rows, dictionary_columns, compression="zstd")


def build_placeholder_rows(events: pa.Table) -> pa.Table:
    """Convert parsed `events` to the placeholders that are stored when raw rows are unknown."""
    sentinels = {EXTRA_VALUES_HASH: NO_RAW_ROW, SOURCE_VERSION: 0}
    for name, sentinel in sentinels.items():
        events = set_column(events, name, pa.repeat(pa.scalar(sentinel, pa.int32()), len(events)))
    optional_columns = [name for name in OPTIONAL_SCHEMA.names if name in events.column_names]
    return events.select(
        [
            *EVENT_SCHEMA.names,
            CURRENCY,
            *optional_columns,
            ORDER_REVERSED_AT,
            STORE_ROW_ID,
            *sentinels,
        ]
    )


def _compute_schema_digest(rows: pa.Table) -> int:
    return zlib.crc32(repr([(field.name, str(field.type)) for field in rows.schema]).encode())
