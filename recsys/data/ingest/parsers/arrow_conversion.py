"""Build Arrow tables from Python values, and normalize the types of Arrow columns."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.ingest.parsers.column_ops import TYPED_NUMBER_MARKER, map_distinct
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR


def build_numbered_table(columns: dict[str, Any], line_numbers: Any) -> pa.Table:
    """Build a table of `columns` with `line_numbers` and a null `ROW_ERROR` column."""
    row_errors = pa.nulls(len(line_numbers), pa.string())
    return pa.table({**columns, LINE_NUMBER: line_numbers, ROW_ERROR: row_errors})


def split_into_batches(rows: pa.Table) -> pa.Table:
    """Split `rows` into small record batches, since DuckDB gives each batch to one thread."""
    return pa.Table.from_batches(rows.to_batches(8192), rows.schema)


def build_text_array(values: Sequence[Any]) -> pa.Array:
    """Build a string array from `values` of any mixture of types."""
    return pa.array(map(_format_value, values), pa.string(), size=len(values))


def _format_value(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return _format_bytes(value)
    if isinstance(value, list):
        items = (item.get("name") if isinstance(item, dict) else item for item in value)
        return "|".join(str(item) for item in items if not isinstance(item, dict | list | None))
    text = str(value)
    is_ambiguous = text[-4:-3] == "." and len(text.lstrip("-")) <= 7
    return text + TYPED_NUMBER_MARKER if is_ambiguous else text


def _format_bytes(data: bytes) -> str:
    """Decode `data` if it is printable text; otherwise format it as a UUID or as hex digits.

    MySQL stores UUIDs as BINARY(16).
    """
    with suppress(UnicodeDecodeError):
        if (text := data.decode()).isprintable():
            return text
    return str(uuid.UUID(bytes=data)) if len(data) == 16 else data.hex()


def normalize_array_type(column: pa.Array) -> pa.Array:
    """Convert `column` to text, except floats and timestamps, which text would make ambiguous.

    Lists of scalars are joined with `|`, and other nested columns are unchanged.
    """
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return normalize_array_type(column.dictionary_decode())
    if pa.types.is_floating(data_type):
        numbers = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    if pa.types.is_decimal(data_type):  # ids of 38 digits do not fit a float
        return _map_to_text(column, lambda number: _strip_trailing_zeros(f"{number:f}"))
    if data_type in (pa.uuid(), pa.binary(16)):
        return _map_to_text(column.cast(pa.binary(16)), lambda data: str(uuid.UUID(bytes=data)))
    is_list = isinstance(data_type, pa.ListType | pa.LargeListType)
    if is_list and not pa.types.is_nested(data_type.value_type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    if pa.types.is_timestamp(data_type) or pa.types.is_nested(data_type):
        return column
    return column.cast(pa.string())


def cast_to_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a `column` from `normalize_array_type` to text, formatting whole floats as integers."""
    if pa.types.is_floating(column.type):
        return map_distinct(
            column,
            lambda number: _format_value(int(number) if number.is_integer() else number),
            pa.string(),
        )
    return column.cast(pa.string())


def _map_to_text(column: pa.Array, convert: Any) -> pa.Array:
    return map_distinct(pa.chunked_array([column]), convert, pa.string()).chunk(0)


def _strip_trailing_zeros(number: str) -> str:
    if "." not in number:
        return number
    stripped = number.rstrip("0").rstrip(".")
    return stripped + TYPED_NUMBER_MARKER if "." in stripped else stripped
