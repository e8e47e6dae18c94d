"""Read Parquet files. A row's line number is its 1-based position."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.core.arrays import IntArray
from recsys.core.io.object_storage import open_if_remote
from recsys.data.ingest.parsers import arrow_conversion
from recsys.data.ingest.readers import limits

_BATCH_ROW_COUNT = 500_000
_NESTED_BATCH_ROW_COUNT = 20_000
_MAX_BATCH_VALUE_COUNT = 20_000_000
_BATCH_TEXT_BYTES = 64 << 20
_MAX_EXPANSION_RATIO = 2000  # dictionary and run-length encoding far exceed plain compression


def read_column_names(file: Path) -> list[str]:
    return list(pq.read_schema(open_if_remote(file)).names)


def read_rows(file: Path, column_names: list[str] | None = None) -> Iterator[pa.Table]:
    """Yield the rows of `file`. Nested columns are read only if listed in `column_names`."""
    parquet_file = _open_file(file)
    row_count = 0
    decoded_bytes = 0
    # Spark, Hive and Impala write INT96 timestamps in UTC, without time zone metadata.
    utc_columns = {column.path for column in parquet_file.schema if column.physical_type == "INT96"}
    batch_size = min(
        _NESTED_BATCH_ROW_COUNT if column_names else _BATCH_ROW_COUNT,
        _MAX_BATCH_VALUE_COUNT // max(1, len(parquet_file.schema)),
    )
    for batch in parquet_file.iter_batches(batch_size, columns=column_names):
        text_bytes = _measure_dictionary_text(batch).cumsum()
        decoded_bytes += batch.nbytes + int(text_bytes[-1])
        limits.check_expansion_ratio(file, decoded_bytes, _MAX_EXPANSION_RATIO)
        split_indices = np.flatnonzero(np.diff(text_bytes // _BATCH_TEXT_BYTES)) + 1
        for start, end in pairwise([0, *split_indices.tolist(), len(batch)]):
            columns = _convert_columns(
                batch[start:end], utc_columns, should_keep_nested=bool(column_names)
            )
            yield arrow_conversion.build_numbered_table(
                columns, np.arange(start, end) + row_count + 1
            )
        row_count += len(batch)


def _open_file(file: Path) -> pq.ParquetFile:
    """Open `file` with text left dictionary-encoded, so that its size is known before decoding."""
    metadata = pq.read_metadata(open_if_remote(file))
    limits.check_column_count(len(metadata.schema.to_arrow_schema()))
    row_groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    min_decoded_bytes = metadata.num_rows + sum(
        row_group.total_byte_size for row_group in row_groups
    )
    limits.check_expansion_ratio(file, min_decoded_bytes, _MAX_EXPANSION_RATIO)
    dictionary_columns = [
        column.path
        for index, column in enumerate(metadata.schema)
        if column.physical_type == "BYTE_ARRAY" and column.path == column.name
        if any(row_group.column(index).has_dictionary_page for row_group in row_groups)
    ]
    return pq.ParquetFile(
        open_if_remote(file),
        metadata=metadata,
        read_dictionary=dictionary_columns,
        coerce_int96_timestamp_unit="us",
    )


def _measure_dictionary_text(batch: pa.RecordBatch) -> IntArray:
    """Return the bytes that each row's dictionary-encoded text takes once it is decoded."""
    byte_counts = np.zeros(len(batch), np.int64)
    for column in batch.columns:
        texts = column.dictionary if pa.types.is_dictionary(column.type) else column
        if texts.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            limits.check_value_sizes(texts)
            if texts is not column:
                byte_counts += pc.binary_length(texts).take(column.indices).fill_null(0).to_numpy()
    return byte_counts


def _convert_columns(
    batch: pa.RecordBatch, utc_columns: set[str], should_keep_nested: bool
) -> dict[str, pa.Array]:
    columns = {}
    for name in batch.schema.names:
        column = batch[name].cast(pa.timestamp("us", "UTC")) if name in utc_columns else batch[name]
        column = arrow_conversion.normalize_array_type(column)
        if should_keep_nested or not pa.types.is_nested(column.type):
            columns[name] = column
    return columns
