"""Flatten JSON records that hold a list of events or order lines, such as sessions and orders."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.aliases import AMBIGUOUS_TOTAL_HEADERS
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.readers import json
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR

# Remove the list from the record before unnesting it, so that the cost is linear in its length.
_UNNEST_SQL = f"""
    SELECT json_merge_patch(parent, json_object($key, item))::TEXT AS record,
        {LINE_NUMBER}, {ROW_ERROR}
    FROM (SELECT *, unnest(if(record IS NULL, [NULL], items)) AS item
          FROM (SELECT *, json_merge_patch(record, json_object($key, NULL)) AS parent,
                    coalesce(TRY_CAST(record -> $pointer AS JSON[]), [record -> $pointer]) AS items
                FROM records))
"""


def flatten_records(
    tables: Iterable[pa.Table], headers: HeaderMatcher, connection: DuckDBPyConnection
) -> Iterator[pa.Table]:
    """Yield one row per record, or one per list item if the events' products are in a list."""
    remaining_tables = iter(tables)
    if (first_table := next(remaining_tables, None)) is None:
        return
    tables = chain([first_table], remaining_tables)
    key = (
        _find_list_key(json.sample_records(first_table), headers)
        if headers.table == "events"
        else None
    )
    if key is None:
        yield from json.flatten_objects(tables, connection)
        return
    parameters = {"key": key, "pointer": json.format_pointer((key,))}
    items = (json.query_records(rows, _UNNEST_SQL, parameters, connection) for rows in tables)
    for rows in json.flatten_objects(items, connection):
        yield rows.rename_columns(_resolve_column_names(rows.column_names, key, headers))


def _find_list_key(records: list[dict[str, Any]], headers: HeaderMatcher) -> str | None:
    """Find the key of a list of objects with a product id, unless `records` have one themselves."""
    inner_names: dict[str, list[str]] = {}
    for record in records:
        for key, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                inner_names.setdefault(key, []).extend(value[0])
    mapped_product = headers.configured_mapping.get(c.PRODUCT_ID, "")
    for key in inner_names:
        if mapped_product.startswith(f"{key}."):
            return key
    outer_names = [key for record in records for key in record if key not in inner_names]
    if c.PRODUCT_ID in headers.match(outer_names):
        return None
    product_list_keys = (
        key for key, names in inner_names.items() if c.PRODUCT_ID in headers.match(names)
    )
    # With no product column, the error then shows the names to map.
    return next(product_list_keys, None if mapped_product else next(iter(inner_names), None))


def _resolve_column_names(names: list[str], key: str, headers: HeaderMatcher) -> list[str]:
    """Strip `key.` from the item columns, and prefix conflicting record columns with `record.`.

    A name that the settings map is not stripped, nor is an item's ambiguous `id`.
    """
    mapped_headers = set(map(normalize_header, headers.configured_mapping.values()))
    short_names = {
        name: name.removeprefix(f"{key}.")
        for name in names
        if name.startswith(f"{key}.")
        and normalize_header(name) not in {*mapped_headers, normalize_header(f"{key}.id")}
    }
    reserved_headers = {
        *map(normalize_header, short_names.values()),
        *(set(AMBIGUOUS_TOTAL_HEADERS.split()) - mapped_headers),
    }
    return [
        short_names.get(name)
        or (f"record.{name}" if normalize_header(name) in reserved_headers else name)
        for name in names
    ]
