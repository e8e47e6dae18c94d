"""Clean text columns and parse ids."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.columns import TableName

# "NA" is not among these: it is a real id, and a country.
_NULL_TOKENS = ["", "NULL", "null", "\\N", "NaN", "nan", "None", "N/A", "n/a", "(not set)"]
# Keyed by whether the table is events. In attribute tables, "#N/A" is unparsable, not null.
_NULL_TOKEN_ARRAYS = {True: pa.array([*_NULL_TOKENS, "#N/A"]), False: pa.array(_NULL_TOKENS)}
# Appended to a typed number such as 1.234 in text form, to mark its dot as a decimal separator.
TYPED_NUMBER_MARKER = "\u2060"


def get_column(rows: pa.Table, name: str) -> pa.ChunkedArray:
    """Return the first column called `name`. `rows[name]` raises if a header is duplicated."""
    return rows.column(rows.column_names.index(name))


def clean_text(column: pa.ChunkedArray, table: TableName = "events") -> pa.ChunkedArray:
    """Trim whitespace and convert null tokens to null. A non-text `column` is unchanged."""
    if column.type != pa.string():
        return column
    buffers = _get_data_buffers(column)
    # As signed bytes, spaces of every kind are 32 or less. Most columns have none.
    has_spaces = any(data.min(initial=127) <= 32 for data in buffers)
    if has_spaces and any(np.count_nonzero(data) < len(data) for data in buffers):
        # Point-of-sale systems pad with NUL, which PostgreSQL rejects.
        column = pc.replace_substring(column, "\0", "")
    trimmed = pc.utf8_trim_whitespace(column) if has_spaces else column
    is_missing = pc.is_in(trimmed, _NULL_TOKEN_ARRAYS[table == "events"])
    return pc.if_else(is_missing, None, trimmed) if pc.any(is_missing).as_py() else trimmed


def has_letters(column: pa.ChunkedArray) -> bool:
    """Return True if `column` has more than digits and punctuation. `$` counts as a letter."""
    return any(
        ((data > 64) | (data < 0) | (data == ord("$"))).any() for data in _get_data_buffers(column)
    )


def _get_data_buffers(column: pa.ChunkedArray) -> list[Any]:
    return [np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in column.chunks]


def parse_ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert ids to text, removing only the ".0" or ",0" that DataFrames append to integers."""
    if pa.types.is_floating(column.type):
        return map_distinct(column, _format_float_id, pa.string())
    return strip_zero_fraction(replace_number_marker(column.cast(pa.string())))


def strip_zero_fraction(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not any(pc.any(pc.ends_with(column, suffix)).as_py() for suffix in (".0", ",0")):
        return column
    encoded = column.combine_chunks().dictionary_encode()
    stripped = pc.replace_substring_regex(encoded.dictionary, r"^(\d+)[.,]0$", r"\1")
    return pa.chunked_array([stripped.take(encoded.indices)])


def _format_float_id(number: float) -> str:
    return f"{number:.17g}" if number.is_integer() else repr(number)


def replace_number_marker(column: pa.ChunkedArray, replacement: str = "") -> pa.ChunkedArray:
    """Replace `TYPED_NUMBER_MARKER` in `column` with `replacement`."""
    if not pc.any(pc.ends_with(column, TYPED_NUMBER_MARKER)).as_py():
        return column
    return pc.replace_substring(column, TYPED_NUMBER_MARKER, replacement)


def map_distinct(
    column: pa.ChunkedArray, convert: Callable[[Any], Any], data_type: pa.DataType
) -> pa.ChunkedArray:
    """Map `convert` over `column`, calling it once per distinct value."""
    encoded = column.combine_chunks().dictionary_encode()
    converted = pa.array([convert(value) for value in encoded.dictionary.to_pylist()], data_type)
    return pa.chunked_array([converted.take(encoded.indices)])


def filter_rows(rows: pa.Table, mask: pa.ChunkedArray) -> pa.Table:
    """Filter `rows` by `mask`, without a copy if every row is selected."""
    return rows if pc.all(mask).as_py() else rows.filter(mask)


def list_distinct(column: pa.ChunkedArray) -> list[Any]:
    return list(column.drop_null().unique().to_pylist())


def add_parse_errors(
    row_errors: pa.ChunkedArray,
    name: str,
    raw_values: pa.ChunkedArray,
    parsed_values: pa.ChunkedArray,
) -> pa.ChunkedArray:
    """Add an error to `row_errors` where `raw_values` is set but `parsed_values` is null."""
    if parsed_values.null_count == raw_values.null_count:
        return row_errors
    unreadable = pc.if_else(pc.is_null(parsed_values), raw_values.cast(pa.string()), None)
    return pc.coalesce(
        row_errors, pc.binary_join_element_wise(f"unreadable {name}", unreadable, ": ")
    )
