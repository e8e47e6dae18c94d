"""The Arrow schemas of stored events, and the DuckDB connection that queries them."""

from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from recsys.core import columns as c

EVENT_SCHEMA = pa.schema(
    {
        c.TIMESTAMP: pa.timestamp("us"),  # UTC
        c.CUSTOMER_ID: pa.string(),
        c.PRODUCT_ID: pa.string(),
        c.EVENT: pa.string(),
        c.QUANTITY: pa.float64(),
        c.PRICE: pa.float64(),
        c.ORDER_ID: pa.string(),
        c.RATING: pa.float64(),
        c.DISCOUNT: pa.float64(),
        c.SECTION: pa.string(),
        c.NAME: pa.string(),
        c.VISITOR_ID: pa.string(),
    }
)
EVENT_COLUMNS_SQL = ", ".join(EVENT_SCHEMA.names)

# The store's internal columns. The prefix prevents collisions with a shop's columns.
STORE_ROW_ID = "__row"  # links a raw row to its event; the row sets of versions hold these ids
SOURCE_VERSION = "__source"  # the number of the source version that added the row
LINE_NUMBER = "__line"
ROW_ERROR = "__problem"
ORDER_REVERSED_AT = "__undone"  # when the order was cancelled or refunded, if its status says so
EXTRA_VALUES_HASH = "__other_cells"  # a hash of the raw values that are not part of the event
IS_LIVE = "__live"  # the merge selected this row
UNREADABLE_COLUMNS = "__unreadable"  # the columns of an attribute row that could not be parsed
# During an ingest, these accompany a file's own columns.
METADATA_COLUMNS = (STORE_ROW_ID, SOURCE_VERSION, LINE_NUMBER, ROW_ERROR, EXTRA_VALUES_HASH)

# When small files are read as one table, the higher bits of LINE_NUMBER hold the file's index.
LINE_NUMBER_BITS = 40
ALL_COLUMNS = "*"  # a value of UNREADABLE_COLUMNS
NO_RAW_ROW = -1  # a value of EXTRA_VALUES_HASH: the event's raw row was not stored

# The customer details on an event row. Like the currency, they are not part of an event's identity.
CUSTOMER_DETAIL_SCHEMA = pa.schema(
    {c.CONTACT_EMAIL: pa.string(), c.LOYALTY_CARD: pa.string(), c.ACCEPTS_MARKETING: pa.bool_()}
)
DETAIL_SCHEMA = pa.schema(
    [*CUSTOMER_DETAIL_SCHEMA, *((name, pa.float64()) for name in c.REVENUE_ADJUSTMENTS)]
)
DETAIL_COLUMNS_SQL = ", ".join(DETAIL_SCHEMA.names)
# Events that an earlier release stored without raw rows may lack these.
OPTIONAL_SCHEMA = pa.schema([*DETAIL_SCHEMA, (c.ROW_ID, pa.string())])

PARTITION_SCHEMA = pa.schema(
    [
        *EVENT_SCHEMA,
        (c.CURRENCY, pa.string()),  # not part of an event's identity: a newer export may add it
        *OPTIONAL_SCHEMA,
        (ORDER_REVERSED_AT, pa.timestamp("us")),
        (STORE_ROW_ID, pa.int64()),
        (EXTRA_VALUES_HASH, pa.int32()),
        (IS_LIVE, pa.bool_()),
    ]
)


def set_column(rows: pa.Table, name: str, column: Any) -> pa.Table:
    """Return `rows` with the column `name` replaced, or appended if it is missing."""
    if name not in rows.column_names:
        return rows.append_column(name, column)
    return rows.set_column(rows.column_names.index(name), name, column)


def connect_duckdb(spill_directory: Path) -> duckdb.DuckDBPyConnection:
    """Open an in-memory DuckDB that installs no extensions and spills to `spill_directory`."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "memory_limit": "1GB",
            "temp_directory": str(spill_directory),
        }
    )
    connection.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'")
    return connection
