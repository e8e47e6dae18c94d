"""Read delimited text files, detecting the delimiter and any title lines above the header."""

import csv
import io
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recsys.core.arrays import IntArray
from recsys.core.errors import InputError
from recsys.data.ingest.column_mapping.matcher import (
    MAX_HEADER_SEARCH_LINES,
    HeaderMatcher,
    HeaderScore,
)
from recsys.data.ingest.errors import TruncatedFileError
from recsys.data.ingest.readers import limits, streams
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR
from recsys.data.validation.quarantine import format_field_count_error


@dataclass(frozen=True)
class _CsvFormat:
    delimiter: str
    column_names: list[str]
    header_line_number: int
    is_small: bool  # shorter than _HEADER_SEARCH_CHARACTERS


_MIN_HEADER_MATCH_COUNT = 3  # a complete first line with this many known names is the header
_HEADER_SEARCH_CHARACTERS = 1 << 18  # length of the prefix that is searched for the header
_MAX_UNTERMINATED_QUOTE_COUNT = 100  # the file is read again from the start after each

# The default limit is 128 KB.
csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_LINE_BYTES))


def read_rows(file: Path, headers: HeaderMatcher, encoding: str) -> Iterator[pa.Table]:
    """Yield the rows of `file` in at least one table, so that the header is always available."""
    csv_format = _detect_csv_format(file, headers, encoding)
    quote_line_number = 0
    for _ in range(_MAX_UNTERMINATED_QUOTE_COUNT):
        quote_line_number = yield from _read_rows_after_line(
            file, csv_format, encoding, quote_line_number
        )
        if not quote_line_number:
            return
    raise InputError(
        f"unterminated quoted field at line {quote_line_number}, and on many earlier lines.",
        code="unterminated_quote",
        line_number=quote_line_number,
    )


def _read_rows_after_line(
    file: Path, csv_format: _CsvFormat, encoding: str, after_line: int
) -> Generator[pa.Table, None, int]:
    """Yield the rows after `after_line`, up to the first one with an unterminated quote.

    Return that row's line number, or 0 if there is none.
    """
    malformed_rows: list[arrow_csv.InvalidRow] = []
    record_count = 0 if after_line else csv_format.header_line_number
    line_count = after_line or csv_format.header_line_number
    last_error = None
    for batch in _iter_batches(file, csv_format, encoding, after_line, malformed_rows):
        for column in batch.columns:
            limits.check_value_sizes(column)
        rows = _insert_malformed_rows(batch, malformed_rows, record_count, csv_format)
        line_counts, quote_row_index = _count_lines_per_row(rows, csv_format)
        line_numbers = line_count + np.cumsum(line_counts) - line_counts + 1
        rows = rows.append_column(LINE_NUMBER, [line_numbers])
        if quote_row_index is not None:
            yield _truncate_at_unterminated_quote(rows, quote_row_index)
            return int(line_numbers[quote_row_index])
        yield rows
        record_count += len(rows)
        line_count += int(line_counts.sum())
        last_error = rows[ROW_ERROR][-1].as_py() if len(rows) else last_error
    if last_error and not _has_trailing_newline(file):
        raise TruncatedFileError
    return 0


def _truncate_at_unterminated_quote(rows: pa.Table, quote_row_index: int) -> pa.Table:
    """Truncate `rows` after the first line of row `quote_row_index`, and set that row's error."""
    fields = [column[quote_row_index].as_py().partition("\n")[0] for column in rows.columns[:-2]]
    values = [*fields, "a quote is not closed", rows[LINE_NUMBER][quote_row_index].as_py()]
    row = pa.Table.from_arrays([[value] for value in values], schema=rows.schema)
    return pa.concat_tables([rows[:quote_row_index], row])


def _has_trailing_newline(file: Path) -> bool:
    with streams.open_byte_stream(file) as stream:
        [tail] = deque(iter(lambda: stream.read(1 << 20), b""), 1)
    return tail.rstrip(b"\0").endswith((b"\n", b"\r"))


def _detect_csv_format(file: Path, headers: HeaderMatcher, encoding: str) -> _CsvFormat:
    """Find the header line and the delimiter that give the most known column names."""
    with streams.open_text(file, encoding) as text:
        content = text.read(_HEADER_SEARCH_CHARACTERS)
    head = io.StringIO(content.removeprefix("\ufeff"))
    is_small = len(content) < _HEADER_SEARCH_CHARACTERS
    best: tuple[HeaderScore, _CsvFormat] | None = None
    for line_number, line in enumerate(islice(head, MAX_HEADER_SEARCH_LINES), 1):
        for delimiter in ",;\t|":
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [field.strip() for field in fields[: limits.MAX_COLUMN_COUNT + 1]]
            if names and (best is None or headers.score_header(names) > best[0]):
                best = (
                    headers.score_header(names),
                    _CsvFormat(delimiter, names, line_number, is_small),
                )
        if best and best[0].is_complete and best[0].match_count >= _MIN_HEADER_MATCH_COUNT:
            break
    if best is None:
        raise InputError("the file is empty.", code="empty_file")
    limits.check_column_count(len(best[1].column_names))
    return best[1]


def _iter_batches(
    file: Path,
    csv_format: _CsvFormat,
    encoding: str,
    after_line: int,
    malformed_rows: list[arrow_csv.InvalidRow],
) -> Iterator[pa.Table]:
    """Yield the well-formed rows after `after_line`, and append the others to `malformed_rows`."""

    def record_malformed_row(row: arrow_csv.InvalidRow) -> str:
        malformed_rows.append(row)
        return "skip"

    schema = pa.schema([(name, pa.string()) for name in csv_format.column_names])
    # Arrow reports the row numbers of malformed rows only in single-threaded mode.
    read_options = arrow_csv.ReadOptions(
        use_threads=False,
        block_size=limits.MAX_LINE_BYTES,
        encoding="utf8" if after_line else encoding,
        skip_rows=0 if after_line else csv_format.header_line_number,
        column_names=csv_format.column_names,
    )
    parse_options = arrow_csv.ParseOptions(
        delimiter=csv_format.delimiter, invalid_row_handler=record_malformed_row
    )
    parse_options.newlines_in_values = True
    parse_options.ignore_empty_lines = False
    try:
        with _open_after_line(file, encoding, after_line) as stream:
            convert_options = arrow_csv.ConvertOptions(column_types=schema)
            if csv_format.is_small:  # a stream has a fixed cost for its thread and its buffer
                yield arrow_csv.read_csv(
                    pa.py_buffer(stream.read()), read_options, parse_options, convert_options
                )
            else:
                yield from map(
                    pa.table,
                    arrow_csv.open_csv(stream, read_options, parse_options, convert_options),
                )
    except pa.ArrowInvalid as error:
        _raise_unless_header_only(error)
        yield schema.empty_table()
    if malformed_rows or not csv_format.is_small:
        yield schema.empty_table()  # carries malformed rows at the end of the file


def _open_after_line(file: Path, encoding: str, line_count: int) -> io.BufferedReader:
    """Open `file`. If `line_count` is not 0, transcode it to UTF-8 and skip that many lines."""
    stream = streams.open_byte_stream(file)
    if line_count:
        utf8_stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf8")
        stream = io.BufferedReader(utf8_stream)
        deque(islice(stream, line_count), 0)
    return stream


def _raise_unless_header_only(error: pa.ArrowInvalid) -> None:
    """Classify `error` by its message: Arrow has one type and no code for all CSV errors."""
    message = str(error)
    if "straddl" in message:
        raise limits.LineTooLongError from None
    if "Could not skip initial" not in message and "Empty CSV" not in message:
        raise error


def _insert_malformed_rows(
    batch: pa.Table,
    malformed_rows: list[arrow_csv.InvalidRow],
    record_count: int,
    csv_format: _CsvFormat,
) -> pa.Table:
    """Move the `malformed_rows` that belong to `batch` into it, at their original positions.

    `record_count` is the number of CSV records before `batch`.
    """
    batch = batch.append_column(ROW_ERROR, pa.nulls(len(batch), pa.string()))
    count = 0
    while (
        count < len(malformed_rows)
        and malformed_rows[count].number <= record_count + len(batch) + count + 1
    ):
        count += 1
    if not count:
        return batch
    batch_malformed_rows = malformed_rows[:count]
    del malformed_rows[:count]
    parsed_rows = (_parse_malformed_row(row.text, csv_format) for row in batch_malformed_rows)
    columns = [pa.array(column, pa.string()) for column in zip(*parsed_rows, strict=True)]
    is_malformed = np.zeros(len(batch) + count, bool)
    is_malformed[[row.number - record_count - 1 for row in batch_malformed_rows]] = True
    joined = pa.concat_tables([batch, pa.Table.from_arrays(columns, schema=batch.schema)])
    return joined.take(np.argsort(np.argsort(is_malformed, kind="stable")))


def _parse_malformed_row(text: str, csv_format: _CsvFormat) -> list[str | None]:
    """Return the fields of a row with the wrong field count, followed by its error.

    Blank surplus fields and entirely blank rows are not errors.
    """
    column_count = len(csv_format.column_names)
    text_stream = io.StringIO(text, None)
    reader = csv.reader(text_stream, delimiter=csv_format.delimiter, skipinitialspace=True)
    fields = next(reader, [])
    checked_fields = fields[column_count:] if len(fields) >= column_count else fields
    is_blank = not "".join(checked_fields).strip()
    row_error = None if is_blank else format_field_count_error(len(fields), column_count)
    return [
        *(fields + [""] * column_count)[: column_count - 1],
        csv_format.delimiter.join(fields[column_count - 1 :]).rstrip(csv_format.delimiter),
        row_error,
    ]


def _count_lines_per_row(rows: pa.Table, csv_format: _CsvFormat) -> tuple[IntArray, int | None]:
    """Return each row's line count, and the index of the first row with an unterminated quote."""
    line_counts = np.ones(len(rows), np.int64)
    quote_row_indices: list[int] = []
    for column in rows.columns[:-1] if len(rows) else []:
        if not any(b"\n" in bytes(chunk.buffers()[2] or b"") for chunk in column.chunks):
            continue
        newline_counts = pc.count_substring(column, "\n").to_numpy()
        line_counts += newline_counts
        multiline_rows = np.flatnonzero(newline_counts).tolist()
        matches = (
            row for row in multiline_rows if _has_embedded_rows(column[row].as_py(), csv_format)
        )
        quote_row_indices += islice(matches, 1)
    return line_counts, min(quote_row_indices, default=None)


def _has_embedded_rows(field: str, csv_format: _CsvFormat) -> bool:
    """Return True if the lines inside the quoted `field` have as many fields as the header."""
    field_counts = [line.count(csv_format.delimiter) + 1 for line in field.strip().split("\n")[1:]]
    return len(csv_format.column_names) > 1 and set(field_counts[:-1] or field_counts) == {
        len(csv_format.column_names)
    }
