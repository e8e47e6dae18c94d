"""Rename a file's columns to native names, clean their values and drop non-data rows."""

from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.data.ingest.column_mapping.aliases import (
    FALLBACK_ID_HEADERS,
    HEADER_ALIASES,
    TIME_COLUMNS,
)
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.parsers import column_ops
from recsys.data.store.schema import METADATA_COLUMNS, ROW_ERROR

_TOTAL_ROW_LABELS = ["Total", "TOTAL", "Totals", "Grand Total", "Grand total"]


class NormalizedRows(NamedTuple):
    rows: pa.Table  # without blanks, totals and repeated headers
    column_mapping: dict[str, str | None]  # from each header to its native name, if it is read
    summary_row_count: int  # of the totals and repeated headers


def normalize_rows(rows: pa.Table, headers: HeaderMatcher) -> NormalizedRows:
    """Return `rows` cleaned and under native names, without blank, total and header rows."""
    names = rows.column_names
    source_columns = [name for name in names if name not in METADATA_COLUMNS]
    skipped_headers = (
        set()
        if headers.table == "events"
        else set(map(normalize_header, headers.settings.skip_columns))
    )
    included_columns = [
        name for name in source_columns if normalize_header(name) not in skipped_headers
    ]
    header_by_column = headers.require_columns(included_columns)
    if headers.table != "events":
        unmapped_columns = {
            normalize_attribute_name(name): name
            for name in included_columns
            if name not in header_by_column.values()
        }
        for native_name, name in unmapped_columns.items():
            if native_name and headers.configured_mapping.get(native_name) != "":
                header_by_column.setdefault(native_name, name)

    def get_clean_column(name: str) -> pa.ChunkedArray:
        return column_ops.clean_text(column_ops.get_column(rows, name), headers.table)

    columns = {
        native_name: get_clean_column(name) for native_name, name in header_by_column.items()
    }
    key_column = c.CUSTOMER_ID if headers.table == "customers" else c.PRODUCT_ID
    columns.setdefault(key_column, pa.chunked_array([pa.nulls(len(rows), pa.string())]))
    fallback_names = _find_fallback_id_columns(
        included_columns, header_by_column, headers.table, columns[key_column]
    )
    for fallback_name in fallback_names:
        if columns[key_column].null_count:
            columns[key_column] = pc.coalesce(
                column_ops.parse_ids(columns[key_column]),
                column_ops.parse_ids(get_clean_column(fallback_name)),
            )
    is_blank = reduce(pc.and_, map(pc.is_null, [*columns.values(), rows[ROW_ERROR]]))
    is_summary = _mark_summary_rows(columns, header_by_column, key_column)
    table = pa.table(columns | {name: rows[name] for name in METADATA_COLUMNS if name in names})
    column_mapping = dict.fromkeys(source_columns) | {
        name: native_name for native_name, name in header_by_column.items()
    }
    data_rows = column_ops.filter_rows(table, pc.invert(pc.or_(is_blank, is_summary)))
    return NormalizedRows(data_rows, column_mapping, pc.sum(is_summary, min_count=0).as_py())


def _mark_summary_rows(
    columns: dict[str, pa.ChunkedArray], header_by_column: dict[str, str], key_column: str
) -> pa.ChunkedArray:
    """Return a mask of repeated header rows and of total rows, labelled in any id column."""
    has_no_key = pc.is_null(columns[key_column])
    mask = pc.and_(has_no_key, False)
    if columns[key_column].type == pa.string():
        key_header = header_by_column.get(key_column, key_column)
        mask = pc.is_in(columns[key_column], pa.array([key_header, *_TOTAL_ROW_LABELS]))
    if not columns[key_column].null_count:
        return mask
    for name in (*TIME_COLUMNS, c.ORDER_ID, c.CUSTOMER_ID, c.NAME):
        if name in columns and columns[name].type == pa.string():
            has_total_label = pc.is_in(columns[name], pa.array(_TOTAL_ROW_LABELS))
            mask = pc.or_(mask, pc.and_(has_no_key, has_total_label))
    return mask


def _find_fallback_id_columns(
    names: list[str], header_by_column: dict[str, str], table: c.TableName, ids: pa.ChunkedArray
) -> list[str]:
    """Find the columns that identify a row's product or customer if its id is null, best first."""
    aliases = (
        FALLBACK_ID_HEADERS if table == "events" else HEADER_ALIASES[table][c.KEY_COLUMNS[table]]
    )
    if table == "products":
        aliases += " handle handleid"  # a parent's row often has no SKU
    name_by_normalized = {normalize_header(name): name for name in names}
    fallback_names = [
        name_by_normalized[alias] for alias in aliases.split() if alias in name_by_normalized
    ]
    if table == "products" and c.NAME in header_by_column and ids.null_count == len(ids):
        return [
            *(fallback_names if c.PRODUCT_ID in header_by_column else []),
            header_by_column[c.NAME],
        ]
    return fallback_names
