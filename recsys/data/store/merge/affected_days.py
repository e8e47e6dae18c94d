"""Find the days on which incoming versions can change the live rows."""

from datetime import date

import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.merge.merge_rule import MergeRule
from recsys.data.store.staging import StagedEvents
from recsys.data.store.store import Store

_IS_SALE_SQL = "event IN ('purchase', 'return')"
_PARTITIONS_WITH_KEYS_SQL = f"""
    SELECT DISTINCT filename FROM read_parquet(?, hive_partitioning = false)
    WHERE {_IS_SALE_SQL} AND (
        order_id IN (SELECT order_id FROM keys) OR row_id IN (SELECT row_id FROM keys))
"""


def find_key_days(store: Store, staged: StagedEvents, connection: DuckDBPyConnection) -> set[date]:
    """Return the `staged` days, and the stored days with a sale that shares an order or row id."""
    stored_days_by_path = {
        str(store.directory / file.name): day
        for day, file in store.manifest.partitions.items()
        if file.has_orders and day not in staged.chunks_by_day
    }
    if not stored_days_by_path or not staged.chunks_by_day:
        return set(staged.chunks_by_day)
    key_chunks = [
        chunk for day in staged.chunks_by_day for chunk in staged.read(day, [c.ORDER_ID, c.ROW_ID])
    ]
    connection.register("keys", pa.concat_tables(key_chunks))
    stored_paths = list(stored_days_by_path)
    path_rows = connection.execute(_PARTITIONS_WITH_KEYS_SQL, [stored_paths]).fetchall()
    return set(staged.chunks_by_day) | {stored_days_by_path[path] for (path,) in path_rows}


def find_snapshot_days(store: Store, incoming: list[SourceVersion]) -> set[date]:
    """Return the stored days within the span of an `incoming` version in snapshot mode."""
    spans = [
        version.span
        for version in incoming
        if version.span and MergeRule.from_version(version, store.settings.input).mode == "snapshot"
    ]
    return {
        day
        for day in store.manifest.partitions
        if any(span.start.date() <= day <= span.end.date() for span in spans)
    }
