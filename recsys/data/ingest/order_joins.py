"""Join order line files to the files that hold their orders."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.aliases import HEADER_ALIASES, TIME_COLUMNS
from recsys.data.ingest.column_mapping.matcher import (
    HeaderMatcher,
    has_time_column,
    normalize_header,
)
from recsys.data.ingest.order_fields import ORDER_FIELDS
from recsys.data.ingest.parsers import arrow_conversion, column_ops, event_types
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR, set_column

_ORDER_FILE_NAME_PATTERN = re.compile("(?i)order|bestell|commande|pedido")
_CREATE_ORDERS_SQL = f"""CREATE TEMP TABLE orders (
    file INT, line BIGINT, header TEXT, key TEXT,
    {", ".join(f"{name} TEXT" for name in ORDER_FIELDS)})"""

# An order may have both an id and a number. Join on the column that matches the most keys.
_MATCH_ORDERS_SQL = """
    WITH matched AS (
        SELECT rowid AS insert_index, * FROM orders WHERE key IN (SELECT key FROM lines)),
    newest AS (
        FROM matched WHERE header = (
            SELECT header FROM matched GROUP BY ALL
            ORDER BY count(DISTINCT key) DESC, min(insert_index)
            LIMIT 1)
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY insert_index DESC) = 1)
    SELECT newest.* FROM lines LEFT JOIN newest USING (key) ORDER BY line_index
"""


class OrderJoiner:
    """A join of order files (one row per order, no products) to their order line files."""

    def __init__(self, headers: HeaderMatcher, connection: DuckDBPyConnection) -> None:
        self._headers = headers
        self._cursor = connection.cursor()  # its views and temporary table are private to it
        self.order_files: list[Path] = []
        self._order_fields: set[str] = set()
        self._joined_order_keys: list[pa.Array] = []  # the order keys of the joined lines
        self._join_columns: set[str] = set()  # the normalized headers that were joined on

    def is_order_file(self, file: Path, names: list[str]) -> bool:
        """Return True if the headers `names` have an order key and a time, but no product id."""
        mapping = self._headers.match(names)
        return (
            c.PRODUCT_ID not in mapping
            and has_time_column(mapping)
            and bool(_find_order_key_columns(file, names))
        )

    def is_order_line_file(self, names: list[str]) -> bool:
        mapping = self._headers.match(names)
        is_complete = has_time_column(mapping) and (
            c.CUSTOMER_ID in mapping or c.VISITOR_ID in mapping
        )
        return {c.ORDER_ID, c.PRODUCT_ID} <= mapping.keys() and not is_complete

    def add_order_file(self, file: Path, tables: Iterable[pa.Table]) -> None:
        """Load the orders of `file`. If an order is in several files, the last one added wins."""
        if not self.order_files:
            self._cursor.execute(_CREATE_ORDERS_SQL)
        for rows in tables:
            rows = rows.filter(pc.is_null(rows[ROW_ERROR]))
            mapping = self._headers.match(rows.column_names)
            fields = {
                name: _get_text_column(rows, mapping[name])
                for name in ORDER_FIELDS
                if name in mapping
            }
            self._order_fields |= fields.keys()
            for name in _find_order_key_columns(file, rows.column_names, mapping.get(c.ORDER_ID)):
                keys = column_ops.parse_ids(_get_text_column(rows, name))
                order_batch = pa.table(fields | {"key": keys, "line": rows[LINE_NUMBER]})
                self._cursor.register("batch", order_batch).execute(
                    "INSERT INTO orders BY NAME SELECT *, ? AS file, ? AS header FROM batch",
                    [len(self.order_files), normalize_header(name)],
                )
        self.order_files.append(file)

    def join_lines(self, lines: pa.Table) -> tuple[pa.Table, set[Path]]:
        """Return `lines` with their missing order fields, and the files that supplied them."""
        mapping = self._headers.match(lines.column_names)
        keys = column_ops.parse_ids(_get_text_column(lines, mapping[c.ORDER_ID]))
        self._cursor.register("lines", pa.table({"key": keys, "line_index": np.arange(len(lines))}))
        orders = self._cursor.sql(_MATCH_ORDERS_SQL).to_arrow_table()
        self._joined_order_keys.append(keys.unique())
        self._join_columns |= set(column_ops.list_distinct(orders["header"]))
        for name in ORDER_FIELDS:
            is_present = has_time_column(mapping) if name in TIME_COLUMNS else name in mapping
            if name in self._order_fields and not is_present:
                lines = set_column(lines, name, orders[name])
        is_orphan = pc.and_(pc.is_null(orders["file"]), pc.is_valid(keys))
        if not has_time_column(mapping):
            orphan_errors = pc.if_else(is_orphan, "its order is in no file of orders", None)
            lines = set_column(lines, ROW_ERROR, pc.coalesce(lines[ROW_ERROR], orphan_errors))
        return lines, {
            self.order_files[file_index] for file_index in column_ops.list_distinct(orders["file"])
        }

    def build_unmatched_returns(self, file: Path) -> pa.Table:
        """Build a whole-order return for each cancelled order in `file` that no line was joined to.

        The lines of such an order arrived in a different ingest.
        """
        joined_keys = pa.chunked_array(self._joined_order_keys)
        self._cursor.register("joined", pa.table({"key": joined_keys}))
        query = "FROM orders ANTI JOIN joined USING (key) WHERE file = ? AND header IN ?"
        parameters = [self.order_files.index(file), sorted(self._join_columns) or [""]]
        orders = self._cursor.sql(query, params=parameters).to_arrow_table()
        orders = orders.filter(
            event_types.mark_cancelled_rows([orders[c.STATUS], orders[c.PAYMENT_STATUS]])
        )
        columns = {
            name: orders[name]
            for name in (*TIME_COLUMNS, c.CUSTOMER_ID)
            if name in self._order_fields
        }
        columns |= {c.ORDER_ID: orders["key"], c.PRODUCT_ID: pa.nulls(len(orders), pa.string())}
        columns |= {c.EVENT: pa.repeat("return", len(orders))}
        return arrow_conversion.build_numbered_table(columns, orders["line"])


def _find_order_key_columns(
    file: Path, names: list[str], mapped_header: str | None = None
) -> list[str]:
    """Find the columns that may identify an order, including `id` if `file` is named for orders."""
    key_headers = HEADER_ALIASES["events"][c.ORDER_ID].split()
    key_headers += ["id", "entityid"] if _ORDER_FILE_NAME_PATTERN.search(file.name) else []
    return [
        name for name in names if normalize_header(name) in key_headers or name == mapped_header
    ]


def _get_text_column(rows: pa.Table, name: str) -> pa.ChunkedArray:
    return column_ops.clean_text(arrow_conversion.cast_to_text(column_ops.get_column(rows, name)))
