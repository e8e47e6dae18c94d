"""Input size limits for all file formats. The manual lists them."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError

MAX_LINE_BYTES = 8 << 20  # per line, or per value in a format that has no lines
MAX_DOCUMENT_BYTES = 64 << 20  # a JSON document is read whole, and may be a single line
MAX_NESTING_DEPTH = 32
MAX_COLUMN_COUNT = 2000
_MAX_EXPANSION_RATIO = 200  # times the compressed size; logs shrink 10 to 50 times
_MAX_UNCHECKED_BYTES = 64 << 20


class LineTooLongError(InputError):
    def __init__(self) -> None:
        message = f"a line or a value is longer than the limit of {MAX_LINE_BYTES >> 20} MB."
        super().__init__(message, code="line_too_long", limit=MAX_LINE_BYTES)


class NestingTooDeepError(InputError):
    def __init__(self) -> None:
        message = f"the file is nested deeper than the limit of {MAX_NESTING_DEPTH} levels."
        super().__init__(message, code="nesting_too_deep", limit=MAX_NESTING_DEPTH)


def check_expansion_ratio(
    file: Path, decoded_bytes: int, max_ratio: int = _MAX_EXPANSION_RATIO
) -> None:
    """Raise if `decoded_bytes` is large and over `max_ratio` times the size of `file`."""
    if decoded_bytes > _MAX_UNCHECKED_BYTES and decoded_bytes > max_ratio * file.stat().st_size:
        raise InputError(
            f"the file decompresses to more than the limit of {max_ratio:,} times its size.",
            code="expansion_limit",
            limit=max_ratio,
        )


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"the source has more than the limit of {MAX_COLUMN_COUNT:,} columns or distinct keys.",
            code="too_many_columns",
            limit=MAX_COLUMN_COUNT,
        )


def check_value_sizes(texts: pa.Array) -> None:
    if texts.nbytes > MAX_LINE_BYTES and pc.max(pc.binary_length(texts)).as_py() > MAX_LINE_BYTES:
        raise LineTooLongError
