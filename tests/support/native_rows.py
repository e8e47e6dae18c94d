"""Read source files as an ingest does, but with no store, validation or merge."""

from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.columns import EVENT, IGNORED_KIND
from recsys.core.settings.schema import Settings
from recsys.data.ingest.attribute_parser import parse_attribute_rows
from recsys.data.ingest.column_checks import iter_checked_tables
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.errors import add_source_to_errors
from recsys.data.ingest.event_conversion import convert_to_events
from recsys.data.ingest.normalization import normalize_rows
from recsys.data.ingest.parsers.format_inference import FormatResolver
from recsys.data.ingest.readers import dispatch
from recsys.data.store.manifest import ParseOptions
from recsys.data.store.schema import (
    EVENT_SCHEMA,
    EXTRA_VALUES_HASH,
    LINE_NUMBER,
    ROW_ERROR,
    SOURCE_VERSION,
    STORE_ROW_ID,
    connect_duckdb,
)


def write_file(path, content):
    """Write `content`, which is bytes or indented text, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
    return path


@cache
def _get_connection():
    """Return one connection for all tests: connecting takes longer than reading a small file."""
    return connect_duckdb("")  # no spill directory


@contextmanager
def _open_source(source, name, headers):
    """Yield the file for `source` (a path or a file's content), its reader and a directory."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        file = source if isinstance(source, Path) else write_file(directory / name, source)
        with add_source_to_errors(file):
            yield (
                file,
                partial(dispatch.read_file, headers=headers, database=_get_connection()),
                directory,
            )


def read_raw_rows(source, name="source.csv", table="events", **settings):
    """Return the reader's output for `source`, before any value is parsed."""
    headers = HeaderMatcher(table, Settings(**settings).input)
    with _open_source(source, name, headers) as (file, read, _):
        return pa.concat_tables(read(file))


def parse_events(source, name="source.csv", **settings):
    """Return the native events of `source` in file order, ignored and unparsable rows included."""
    settings = Settings(**settings)
    headers = HeaderMatcher("events", settings.input)
    with _open_source(source, name, headers) as (file, read, _):
        resolve_format = partial(
            FormatResolver(headers, [file], read).infer_format, file, ParseOptions()
        )
        return parse_event_tables(read(file), settings, resolve_format)


def _reject_ambiguous_value(setting, value):
    raise AssertionError(f"Value {value!r} needs the setting {setting}.")


def parse_event_tables(tables, settings, resolve_format=_reject_ambiguous_value):
    """Return the native events of `tables`, which a reader yields."""
    headers = HeaderMatcher("events", settings.input)
    parts = []
    for rows in iter_checked_tables(tables, headers):
        for name in (STORE_ROW_ID, SOURCE_VERSION, EXTRA_VALUES_HASH):
            rows = rows.append_column(name, rows[LINE_NUMBER])
        rows = normalize_rows(rows, headers).rows
        parts.append(
            convert_to_events(
                rows, resolve_format, settings.time_zone, settings.input.event_names, {}
            )
        )
    return pa.concat_tables(parts)


def parse_attributes(source, table, name="source.csv", **settings):
    """Return the native rows of a products, customers or stock file, and its warnings."""
    headers = HeaderMatcher(table, Settings(**settings).input)
    with _open_source(source, name, headers) as (file, read, directory):
        decimal = partial(
            FormatResolver(headers, [file], read).infer_format, file, ParseOptions(), "decimal"
        )
        rows = pa.concat_tables(normalize_rows(rows, headers)[0] for rows in read(file))
        return parse_attribute_rows(rows, table, decimal, True, directory)


def select_rows(rows, *columns):
    """Return `columns` of `rows` as a list of tuples."""
    return [tuple(row.values()) for row in rows.select(columns).to_pylist()]


def select_events(events, *columns):
    """Return `columns` of the events that are not ignored. Asserts that no row has an error."""
    assert events[ROW_ERROR].null_count == len(events), events[ROW_ERROR]
    interactions = events.filter(pc.not_equal(events[EVENT], IGNORED_KIND))
    return select_rows(interactions, *(columns or EVENT_SCHEMA.names))
