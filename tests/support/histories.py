"""Build a History in memory with the production parsers and loader, and without a store."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from pathlib import Path
from tempfile import gettempdir
from textwrap import dedent

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.core import columns as c
from recsys.core.settings.schema import Settings
from recsys.data.history import History
from recsys.data.history.loader.load import read_history_data
from recsys.data.history.loader.source import HistorySource
from recsys.data.ingest.attribute_parser import parse_attribute_rows
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.event_conversion import convert_to_events
from recsys.data.ingest.normalization import normalize_rows
from recsys.data.store import schema
from support.native_rows import parse_attributes

FAST_SETTINGS = {
    "training": {"windows": 2, "max_trees": 20},
    "methods": {"fm": {"epochs": 3}, "hybrid": {"epochs": 4}, "categorical_fm": {"iterations": 20}},
}
EVERYONE_CONSENTS = {"everyone_consents": True}
HEADER = "timestamp,customer_id,product_id,event,quantity,price,order_id\n"
_FORMATS = {"decimal": ".", "day_first": False}


def build_purchase_log(**baskets):
    """Return a CSV log in which each keyword's customer buys its products on 2024-01-01."""
    return HEADER + "".join(
        f"2024-01-01,{customer},{product},purchase,,,\n"
        for customer, products in baskets.items()
        for product in products
    )


def build_history(events, products=None, customers=None, stock=None, as_of=None, **settings):
    """Return the History that `Shop.ingest` and `Shop.load_history` give for these tables.

    Each is a DataFrame or CSV text; products, customers and stock may also be the Path of a file.

    `settings` replace the top-level keys of `FAST_SETTINGS`. `as_of` defaults to the day after the newest
    event. The attribute tables are in force from that default, or from `as_of` if it is earlier.
    No validation suite runs: an event that cannot be parsed raises ValueError.
    """
    settings = Settings(**FAST_SETTINGS | settings)
    source, as_of = build_source(settings, events, products, customers, stock, as_of)
    return History.from_data(read_history_data(source, settings, as_of))


def build_source(settings, events, products=None, customers=None, stock=None, as_of=None):
    """Return the loader's input for the arguments of `build_history`, and the as-of date."""
    rows = _parse_events(events, settings)
    newest = pc.max(rows[c.TIMESTAMP]).as_py().replace(tzinfo=UTC).astimezone(settings.time_zone)
    default_as_of = min(newest.date(), settings.get_local_date()) + timedelta(1)
    as_of = date.fromisoformat(as_of) if isinstance(as_of, str) else as_of or default_as_of
    snapshots = {table: {} for table in c.KEY_COLUMNS}
    for table, content in {"products": products, "customers": customers, "stock": stock}.items():
        if content is not None:
            snapshots[table][min(as_of, default_as_of)] = build_snapshot(table, content, settings)

    def read_events(connection, before):
        end = datetime.combine(before, time(), settings.time_zone).astimezone(UTC)
        is_before = pc.less(rows[c.TIMESTAMP], end.replace(tzinfo=None))
        return connection.from_arrow(rows.filter(is_before))

    def read_all_rows(connection):
        return connection.from_arrow(rows)

    connect = _connect_shared().cursor
    return HistorySource(connect, read_events, read_all_rows, snapshots, {1: False}), as_of


@dataclass(frozen=True)
class MemorySnapshot:
    """An `AttributeSnapshot` whose `rows` are sorted by id."""

    rows: pa.Table

    def read(self) -> pa.Table:
        return self.rows

    def iter_batches(self, columns=None) -> Iterator[pa.Table]:
        yield self.rows.select(columns) if columns else self.rows


def build_snapshot(table, content, settings):
    """Parse `content` as one version of the products, customers or stock."""
    if isinstance(content, Path):
        rows, _ = parse_attributes(content, table, input=settings.input)
    else:
        raw_rows = _read_raw_rows(content, table, settings)
        rows, _ = parse_attribute_rows(raw_rows, table, lambda _: ".", True, Path(gettempdir()))
    rows = rows.drop_columns([schema.LINE_NUMBER, schema.ROW_ERROR])
    return MemorySnapshot(rows.sort_by(c.KEY_COLUMNS[table]))


@cache
def _connect_shared():
    """Open one database for all loads: a cursor costs far less than a connection."""
    connection = schema.connect_duckdb(Path(gettempdir()) / "recsys-test-spill")
    connection.execute("SET threads = 1")
    return connection


def _parse_events(content, settings):
    raw_rows = _read_raw_rows(content, "events", settings)
    for name in (schema.STORE_ROW_ID, schema.SOURCE_VERSION, schema.EXTRA_VALUES_HASH):
        raw_rows = raw_rows.append_column(name, pa.repeat(0, len(raw_rows)))
    names = settings.input.event_names
    rows = convert_to_events(
        raw_rows, lambda name, _: _FORMATS[name], settings.time_zone, names, {}
    )
    rows = rows.filter(pc.field(c.EVENT) != c.IGNORED_KIND)
    errors = rows[schema.ROW_ERROR].drop_null().to_pylist()
    errors += set(rows[c.EVENT].to_pylist()) - set(c.STORED_KINDS)
    if errors:
        raise ValueError(f"Invalid events: {errors}")
    returns = rows.filter(pc.is_valid(rows[schema.ORDER_REVERSED_AT]))
    returns = schema.set_column(returns, c.TIMESTAMP, returns[schema.ORDER_REVERSED_AT])
    returns = schema.set_column(returns, c.EVENT, pa.repeat("return", len(returns)))
    columns = [*schema.EVENT_SCHEMA.names, c.CURRENCY, *schema.DETAIL_SCHEMA.names]
    return pa.concat_tables([rows, returns]).select(columns)


def _read_raw_rows(content, table, settings):
    """Return the raw rows of a DataFrame or of CSV text, under native column names."""
    text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else dedent(content)
    text = text.lstrip("\n") + "\n"
    types = dict.fromkeys(next(csv.reader(io.StringIO(text))), pa.string())
    options = pyarrow.csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True
    )
    rows = pyarrow.csv.read_csv(io.BytesIO(text.encode()), convert_options=options)
    rows = rows.append_column(schema.LINE_NUMBER, [np.arange(2, len(rows) + 2)])
    rows = rows.append_column(schema.ROW_ERROR, pa.nulls(len(rows), pa.string()))
    return normalize_rows(rows, HeaderMatcher(table, settings.input))[0]
