"""The tables that hold lists, with column types that keep every id exact on each database."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import conv

from recsys.core import columns as c
from recsys.core.io.collations import get_binary_collation
from recsys.core.io.database import MYSQL_DIALECTS, read_column_names

ID_COLUMNS = (
    c.CUSTOMER_ID,
    c.PRODUCT_ID,
    c.WITH_PRODUCT_ID,
    c.PARENT_ID,
    c.ANCHOR_PRODUCT_ID,
    c.FOR_VALUE,
    "canonical_id",
    "alias",
)
MAX_ID_LENGTH = 700  # fits an index key: 3,072 bytes in InnoDB, and 1,700 in SQL Server
_TEXT_TYPE = sa.UnicodeText().with_variant(mysql.TEXT(charset="utf8mb4"), *MYSQL_DIALECTS)
_COLUMN_TYPES: dict[str, Any] = {
    **dict.fromkeys([c.RANK, c.IS_REPEAT, "k", "model_version"], sa.Integer),
    **dict.fromkeys([c.SCORE, c.PRICE], sa.Double),
    **dict.fromkeys([c.REASON, c.NAME, c.URL, c.IMAGE, c.CURRENCY, "per", c.TRACE_ID], _TEXT_TYPE),
    **dict.fromkeys(["bits", "product_ids"], _TEXT_TYPE),
}
_INNODB_OPTIONS: dict[str, Any] = {  # other engines have no transactions
    f"{name}_{option}": value
    for name in MYSQL_DIALECTS
    for option, value in {"engine": "InnoDB", "row_format": "DYNAMIC"}.items()
}


def build_list_table(name: str, columns: list[str], dialect: sa.Dialect) -> sa.Table:
    """Build the definition of a list table, with an index on the first of `columns`."""
    types = _COLUMN_TYPES | dict.fromkeys(ID_COLUMNS, _get_id_type(dialect))
    data_columns = (sa.Column(column, types.get(column, sa.String(32))) for column in columns)
    index = sa.Index(conv(f"{name}_by_{columns[0]}"), columns[0])  # conv shortens a long name
    return sa.Table(
        name, sa.MetaData(), *data_columns, build_key_column(), index, **_INNODB_OPTIONS
    )


def build_key_column() -> sa.Column[int]:
    """Return the primary key, which replication and managed servers need.

    The database numbers the rows: a natural key may be null, or too long for an index.
    """
    integer = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # there, an alias of the rowid
    return sa.Column(c.ROW_ID, integer, sa.Identity(), primary_key=True)


def _get_id_type(dialect: sa.Dialect) -> sa.String:
    if collation := get_binary_collation(dialect):
        return sa.Unicode(MAX_ID_LENGTH, collation=collation)
    return sa.Text(collation="C" if dialect.name == "postgresql" else None)


def enable_strict_mode(connection: sa.Connection) -> None:
    """Make MySQL fail instead of truncating text or substituting engines; disable autocommit."""
    if connection.dialect.name in MYSQL_DIALECTS:
        modes = "CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION')"
        connection.exec_driver_sql(f"SET SESSION autocommit = 0, sql_mode = {modes}")


def is_list_table(columns: list[str]) -> bool:
    """Return True if `columns` include the provenance columns that every list table has.

    Without a prefix, a table such as `products` may belong to the shop.
    """
    return set(c.PROVENANCE_COLUMNS) <= set(columns)


def find_list_tables(connection: sa.Connection, prefix: str) -> dict[str, list[str]]:
    """Return the columns of each table that a publish has written, by its unprefixed name."""
    names = [
        *c.OUTPUT_TABLES,
        *c.PRIVATE_OUTPUT_TABLES,
        *read_published_list_names(connection, prefix),
    ]
    columns_by_table = {name: read_column_names(connection, prefix + name) for name in names}
    return {name: columns for name, columns in columns_by_table.items() if is_list_table(columns)}


def read_published_list_names(connection: sa.Connection, prefix: str) -> list[str]:
    """Return the list names of the last publication to the tables with `prefix`."""
    if not is_list_table(read_column_names(connection, prefix + "lists")):
        return []
    names = connection.scalars(sa.select(sa.table(prefix + "lists", sa.column(c.LIST_NAME))))
    return list(dict.fromkeys(names))
