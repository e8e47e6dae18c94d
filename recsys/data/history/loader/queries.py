"""Compose DuckDB queries from relations, and count rows with bounded memory."""

from itertools import count
from string.templatelib import Template
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from pyarrow import acero

_BATCH_ROWS = 250_000
_view_counter = count()


class KeyCounts(NamedTuple):
    by_key: pd.Series  # indexed by the sorted keys
    null_count: int


def build_relation(connection: DuckDBPyConnection, query: Template) -> DuckDBPyRelation:
    """Return the lazy result of `query`, which may interpolate relations and Arrow tables.

    Those become temporary views, which DuckDB inlines. Any other interpolated value is SQL text,
    and is not escaped.
    """
    view_names: dict[int, str] = {}

    def to_sql(value: object) -> str:
        if not isinstance(value, DuckDBPyRelation | pa.Table):
            return str(value)
        if id(value) not in view_names:
            view_names[id(value)] = f"relation_{next(_view_counter)}"
            connection.register(view_names[id(value)], value)
        return view_names[id(value)]

    parts = [part if isinstance(part, str) else to_sql(part.value) for part in query]
    return connection.sql("".join(parts))


def has_rows(relation: DuckDBPyRelation, condition: str) -> bool:
    """Return True if a row of `relation` meets the SQL `condition`. The scan stops at the first."""
    return bool(relation.filter(condition).select("1").limit(1).fetchall())


def count_rows_by_key(relation: DuckDBPyRelation, key: str) -> KeyCounts:
    """Count the rows of `relation` for each value of the column `key`.

    DuckDB's own grouping keeps a row for nearly every event when there are millions of ids.
    """
    ids = relation.select(key)
    source = acero.RecordBatchReaderSourceNodeOptions(ids.to_arrow_reader(_BATCH_ROWS))
    steps = [
        acero.Declaration("record_batch_reader_source", source),
        acero.Declaration(
            "aggregate", acero.AggregateNodeOptions([([], "hash_count_all", None, "n")], [key])
        ),
    ]
    rows: pa.Table = acero.Declaration.from_sequence(steps).to_table(use_threads=False).sort_by(key)
    key_count = len(rows) - rows[key].null_count  # the null group is sorted last
    keys = rows[key][:key_count].to_pandas()
    counts = rows["n"].to_numpy()
    by_key = pd.Series(counts[:key_count], pd.Index(keys, "str", name=key))
    return KeyCounts(by_key, int(counts[key_count:].sum()))
