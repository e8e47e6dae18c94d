"""Detect a file's format and read it as tables of raw values."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys.core.errors import InputError
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.errors import TruncatedFileError
from recsys.data.ingest.order_fields import fill_order_fields
from recsys.data.ingest.readers import (
    access_log,
    delimited,
    excel,
    json,
    json_events,
    parquet,
    streams,
    xml,
)
from recsys.data.ingest.vendors import query, registry
from recsys.data.ingest.vendors.mapping import VendorMapping
from recsys.data.store.schema import LINE_NUMBER, LINE_NUMBER_BITS

logger = logging.getLogger(__name__)

_FILE_NAME_PATTERNS = {
    "delimited": r"\.(csv|tsv)$",
    "parquet": r"\.(parquet|pq)$",
    "json": r"\.(json|jsonl|ndjson)$",
    "spreadsheet": r"\.xls[xm]?$",
    "access log": r"access[._]log[-.\d]*$|access.*\.log[-.\d]*$",
}
# Leading bytes of each format, for files whose name does not identify it.
_FILE_SIGNATURES = {
    "json": rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*\"",
    "parquet": rb"PAR1",
    "xml": rb"(\xef\xbb\xbf)?\s*<(\?xml|rss|feed)|\xff\xfe<\0",
    "an HTML page": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table)",
    "an OpenDocument file": rb"(?s)PK.{28}mimetypeapplication/vnd.oasis",
    "a PDF document": rb"%PDF-",
    "an SQLite database": rb"SQLite format 3",
    "an Avro file": rb"Obj\x01",
    "an Arrow file": rb"ARROW1",
    "an ORC file": rb"ORC[\x00-\x1f]",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!",
    "a tar archive": rb"(?s).{257}ustar",
}
_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_data_file(file: Path) -> bool:
    """Return True if a `file` in a directory should be read. Segment's archives end in just .gz."""
    if _detect_format_by_name(file):
        return True
    if file.suffix.lower() == ".txt":
        return bool(re.match(rb"[^\n]*amazon-order-id|order-id\t", streams.read_head(file)))
    return file.suffix.lower() == ".gz" and _detect_format_by_content(file) == "json"


def parse_hive_partitions(file: Path) -> dict[str, str]:
    """Parse the Hive partition values in the directory names of `file`, such as `event=view/`."""
    directories = takewhile(lambda directory: re.match(r"\w+=", directory.name), file.parents)
    name_parts = (directory.name.partition("=") for directory in directories)
    return {key: unquote(value) for key, _, value in name_parts}


@dataclass(frozen=True)
class RawFile:
    """The unprocessed rows of one file, or of a batch of small files with the same schema."""

    format_name: str | None
    column_names: tuple[str, ...]  # for JSON, the keys of its first records
    vendor_mapping: VendorMapping | None
    tables: Iterable[pa.Table]
    partition_values: list[dict[str, str]]  # of each file


def read_file(
    file: Path, headers: HeaderMatcher, database: DuckDBPyConnection
) -> Iterator[pa.Table]:
    """Yield the rows of `file` in batches, with `LINE_NUMBER` and `ROW_ERROR` columns."""
    yield from derive_columns(open_file(file, headers, database), headers, database)


def open_file(file: Path, headers: HeaderMatcher, connection: DuckDBPyConnection) -> RawFile:
    """Start reading `file`, and detect the vendor mapping that its column names match, if any."""
    format_name = _detect_format_by_name(file) or _detect_format_by_content(file)
    if format_name == "parquet":
        names = parquet.read_column_names(file)
        vendor_mapping = registry.detect_vendor_mapping(names, headers.table)
        input_columns = (
            query.select_input_columns(vendor_mapping, names, headers) if vendor_mapping else None
        )
        tables = parquet.read_rows(file, input_columns)
    else:
        tables = _read_tables(file, format_name, headers, connection)
    if (first_table := next(tables, None)) is None:
        return RawFile(format_name, (), None, [], [parse_hive_partitions(file)])
    names = json.sample_keys(first_table) if format_name == "json" else first_table.column_names
    vendor_mapping = registry.detect_vendor_mapping(names, headers.table)
    if vendor_mapping and vendor_mapping.has_trailer:
        tables = _suppress_truncation_error(tables)
    return RawFile(
        format_name,
        tuple(names),
        vendor_mapping,
        chain([first_table], tables),
        [parse_hive_partitions(file)],
    )


def _suppress_truncation_error(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    with suppress(TruncatedFileError):
        yield from tables


def derive_columns(
    raw_file: RawFile, headers: HeaderMatcher, connection: DuckDBPyConnection
) -> Iterator[pa.Table]:
    """Yield the rows of `raw_file` with JSON records expanded and the vendor mapping applied."""
    tables = raw_file.tables
    vendor_mapping = raw_file.vendor_mapping
    if not raw_file.column_names and raw_file.format_name != "json":
        return
    if raw_file.format_name == "json":
        tables = (json.sanitize_records(rows, connection) for rows in tables)
        if vendor_mapping and headers.table == "events":
            keys = query.select_input_columns(
                vendor_mapping,
                [*raw_file.column_names, *vendor_mapping.referenced_headers],
                headers,
            )
            tables = (json.extract_keys(rows, keys, connection) for rows in tables)
        else:
            tables = json_events.flatten_records(tables, headers, connection)
            vendor_mapping = None
    if vendor_mapping:
        tables = query.apply_vendor_mapping(vendor_mapping, tables, headers, connection)
    tables = (_add_partition_columns(rows, raw_file.partition_values) for rows in tables)
    yield from fill_order_fields(tables, headers) if headers.table == "events" else tables


def _read_tables(
    file: Path, format_name: str | None, headers: HeaderMatcher, connection: DuckDBPyConnection
) -> Iterator[pa.Table]:
    settings = headers.settings
    if format_name == "spreadsheet":
        return excel.read_rows(file, headers)
    if format_name == "xml":
        return xml.read_rows(file)
    if format_name and format_name not in _FILE_NAME_PATTERNS:
        raise InputError(
            f"the file is {format_name}, which is not supported. Export it as CSV or Parquet.",
            code="unsupported_format",
            format=format_name,
        )
    encoding = settings.encoding or streams.detect_encoding(file)
    logger.debug("Reading %s with encoding %s.", file, encoding)
    if format_name == "json":
        return json.read_records(file, encoding)
    if format_name == "access log" or (not format_name and settings.urls and ".log" in file.name):
        return access_log.read_rows(file, encoding, settings.urls, connection)
    return delimited.read_rows(file, headers, encoding)


def _add_partition_columns(rows: pa.Table, partitions: list[dict[str, str]]) -> pa.Table:
    """Add the columns of `partitions`, which has the values of each file of `rows`."""
    for name in partitions[0]:
        if normalize_header(name) not in map(normalize_header, rows.column_names):
            values = [
                None if partition[name] == _NULL_PARTITION_VALUE else partition[name]
                for partition in partitions
            ]
            file_indices = rows[LINE_NUMBER].to_numpy() >> LINE_NUMBER_BITS
            rows = rows.append_column(name, pa.array(values, pa.string()).take(file_indices))
    return rows


def _detect_format_by_name(file: Path) -> str | None:
    name = streams.get_uncompressed_name(file)
    return next(
        (
            format_name
            for format_name, pattern in _FILE_NAME_PATTERNS.items()
            if re.search(pattern, name)
        ),
        None,
    )


def _detect_format_by_content(file: Path) -> str | None:
    head = streams.read_head(file)
    return next(
        (
            format_name
            for format_name, signature in _FILE_SIGNATURES.items()
            if re.match(signature, head)
        ),
        None,
    )
