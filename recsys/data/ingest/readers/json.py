"""Read JSON Lines files, and JSON documents that hold a list of records."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core.errors import InputError
from recsys.data.ingest.errors import TruncatedFileError
from recsys.data.ingest.parsers import arrow_conversion, column_ops
from recsys.data.ingest.parsers.column_ops import TYPED_NUMBER_MARKER
from recsys.data.ingest.readers import limits, streams
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR

# DuckDB's parser is recursive, so a record with more brackets is parsed in Python first.
_MAX_UNCHECKED_BRACKET_COUNT = 500
_SAMPLE_RECORD_COUNT = 20  # records sampled to detect the structure
# Quote long fractions: an id such as 1359861.1338029420 keeps its digits, and 1.234 stays a
# fraction.
_LONG_FRACTION_PATTERN = r'([^\\]"\s*:\s*)(-?\d+\.\d{3,})(\s*[,}])'
_LONG_FRACTION_REPLACEMENT = rf'\1"\2{TYPED_NUMBER_MARKER}"\3'

# The keys of a flat record are quicker to find than the structure of a nested one.
_IS_FLAT_SQL = "NOT contains(record, '[') AND NOT contains(record[2:], '{')"
_STRUCTURE_SQL = (
    f"if({_IS_FLAT_SQL}, json_keys(record), NULL), if({_IS_FLAT_SQL}, NULL, json_structure(record))"
)

KeyPath = tuple[str, ...]


def read_records(file: Path, encoding: str) -> Iterator[pa.Table]:
    """Yield each record's text in the column `record`, for `sanitize_records`."""
    with _translate_recursion_error():
        is_document = _is_document(file, encoding)
        yield from (
            _read_document(file, encoding) if is_document else _read_json_lines(file, encoding)
        )


def sample_records(rows: pa.Table) -> list[dict[str, Any]]:
    with _translate_recursion_error():
        record_texts = rows["record"].drop_null()[:_SAMPLE_RECORD_COUNT].to_pylist()
        records = map(_try_parse_json, record_texts)
        return [record for record in records if isinstance(record, dict)]


def sample_keys(rows: pa.Table) -> list[str]:
    """Return the distinct keys of the first `_SAMPLE_RECORD_COUNT` records."""
    return list(dict.fromkeys(key for record in sample_records(rows) for key in record))


@contextmanager
def _translate_recursion_error() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise limits.NestingTooDeepError from None


def extract_keys(rows: pa.Table, names: list[str], connection: DuckDBPyConnection) -> pa.Table:
    """Extract the top-level keys `names` as columns, with lists and objects as JSON text."""
    return _build_table(rows, _extract_paths(rows, [(name,) for name in names], connection))


def flatten_objects(
    tables: Iterable[pa.Table], connection: DuckDBPyConnection
) -> Iterator[pa.Table]:
    """Yield text columns. Nested objects become columns named `outer.inner`, and lists `a|b`."""
    paths: set[KeyPath] = set()
    list_paths: set[KeyPath] = set()
    for rows in tables:
        structures = query_records(
            rows, f"SELECT DISTINCT {_STRUCTURE_SQL} FROM records", [], connection
        )
        for names, structure in map(dict.values, structures.to_pylist()):
            record_structure = json.loads(structure or "{}") | dict.fromkeys(names or ())
            for path, is_list in _iter_key_paths(record_structure):
                (list_paths if is_list else paths).add(path)
            limits.check_column_count(len(paths) + len(list_paths))
        columns = _extract_paths(rows, sorted(paths | list_paths), connection)
        for name in map(".".join, list_paths):
            columns[name] = column_ops.map_distinct(columns[name], _join_list_values, pa.string())
        yield _build_table(rows, columns)


def _iter_key_paths(schema: dict[str, Any], prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, bool]]:
    if len(prefix) >= limits.MAX_NESTING_DEPTH:
        raise limits.NestingTooDeepError
    for key, value in schema.items():
        if isinstance(value, dict):
            yield from _iter_key_paths(value, (*prefix, key))
        else:
            yield (*prefix, key), isinstance(value, list)


def _extract_paths(
    rows: pa.Table, paths: list[KeyPath], connection: DuckDBPyConnection
) -> dict[str, pa.ChunkedArray]:
    if not paths:
        return {}
    pointers = list(map(format_pointer, paths))
    select_list = ", ".join(f"fields[{index + 1}]" for index in range(len(paths)))
    query = (
        f"SELECT {select_list} FROM (SELECT json_extract_string(record, ?) AS fields FROM records)"
    )
    values = query_records(rows, query, [pointers], connection)
    return dict(zip(map(".".join, paths), values.columns, strict=True))


def format_pointer(path: KeyPath) -> str:
    """Return the JSON Pointer (RFC 6901) of `path`."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def query_records(
    rows: pa.Table, query: str, parameters: Any, connection: DuckDBPyConnection
) -> pa.Table:
    """Run `query` on a private cursor, in which `rows` is the view `records`."""
    with connection.cursor() as cursor:
        cursor.register("records", arrow_conversion.split_into_batches(rows))
        return cursor.sql(query, params=parameters).to_arrow_table()


def _build_table(rows: pa.Table, columns: dict[str, pa.ChunkedArray]) -> pa.Table:
    return pa.table(columns | {LINE_NUMBER: rows[LINE_NUMBER], ROW_ERROR: rows[ROW_ERROR]})


def _join_list_values(text: str) -> str | None:
    values = _try_parse_json(text)
    return str(arrow_conversion.build_text_array([values])[0]) if isinstance(values, list) else text


def sanitize_records(rows: pa.Table, connection: DuckDBPyConnection) -> pa.Table:
    """Set `ROW_ERROR` for each record that is not a JSON object, and quote long fractions."""
    is_long = pc.greater(pc.binary_length(rows["record"]), _MAX_UNCHECKED_BRACKET_COUNT)
    long_records = rows["record"].filter(is_long)
    bracket_counts = pc.add(
        pc.count_substring(long_records, "{"), pc.count_substring(long_records, "[")
    )
    with _translate_recursion_error():
        has_many_brackets = pc.greater(bracket_counts, _MAX_UNCHECKED_BRACKET_COUNT)
        for record in long_records.filter(has_many_brackets).to_pylist():
            _try_parse_json(record)
    query = rf"""
        SELECT CASE WHEN NOT is_object THEN NULL
                WHEN regexp_matches(record, '\.\d\d\d+\s*[,}}]')
                THEN regexp_replace(record, ?, ?, 'g')
                ELSE record END AS record,
            {LINE_NUMBER}, if(is_object, NULL, 'is not a JSON object') AS {ROW_ERROR}
        FROM (
            SELECT *, starts_with(record, '{{') AND json_valid(record) AS is_object FROM records)"""
    return query_records(
        rows, query, [_LONG_FRACTION_PATTERN, _LONG_FRACTION_REPLACEMENT], connection
    )


def _is_document(file: Path, encoding: str) -> bool:
    """Return True if `file` is one JSON document rather than JSON Lines.

    The content decides: JSON Lines are often named .json, and a list is sometimes named .jsonl.
    """
    with streams.open_text(file, encoding) as text:
        head = text.read(1 << 16) + text.readline(limits.MAX_LINE_BYTES) + text.read(1 << 10)
    first_line, _, remainder = head.lstrip("\ufeff \n").partition("\n")
    if not streams.get_uncompressed_name(file).endswith(".json"):
        return first_line.strip() == "[" or (first_line.startswith("[") and not remainder.strip())
    return not (isinstance(_try_parse_json(first_line), dict) and remainder.strip())


def _read_json_lines(file: Path, encoding: str) -> Iterator[pa.Table]:
    for lines, line_numbers, is_terminated in streams.iter_line_chunks(file, encoding):
        if not is_terminated and _try_parse_json(lines[-1].as_py()) is None:
            raise TruncatedFileError
        yield pa.table({"record": lines, LINE_NUMBER: line_numbers})


def _read_document(file: Path, encoding: str) -> Iterator[pa.Table]:
    """Yield the records of a JSON document. A record's line number is its 1-based position."""
    with streams.open_byte_stream(file) as stream:
        text = stream.read(limits.MAX_DOCUMENT_BYTES + 1)
    if len(text) > limits.MAX_DOCUMENT_BYTES:
        raise InputError(
            f"the file is over the limit of {limits.MAX_DOCUMENT_BYTES >> 20} MB for JSON. "
            "Save it as JSON Lines.",
            code="document_too_large",
            limit=limits.MAX_DOCUMENT_BYTES,
        )
    document = json.loads(
        text.decode(encoding).removeprefix("\ufeff"),
        parse_float=lambda digits: digits + TYPED_NUMBER_MARKER,
    )
    if records := _extract_records(document):
        texts = pa.array(map(json.dumps, records), pa.string())
        yield pa.table({"record": texts, LINE_NUMBER: np.arange(len(records)) + 1})


def _extract_records(document: Any) -> list[Any]:
    """Return the records: a list, the only list in a wrapper object, or `document` itself."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [value for value in document.values() if isinstance(value, list)]
    is_order = "line_items" in document or "increment_id" in document
    if len(lists) == 1 and not is_order and (len(document) <= 3 or len(lists[0]) > 20):
        return lists[0]
    return [document]


def _try_parse_json(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None
