"""Prepare a database's list tables: create them, add columns and keys, and convert types.

Tables are altered in place, which preserves grants and views. Each change runs in its own
transaction before any row changes, because MySQL commits implicitly on DDL.
"""

import logging
from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn, CreateIndex, CreateTable

from recsys.core import columns as c
from recsys.core.errors import DatabaseError
from recsys.core.io.collations import get_binary_collation
from recsys.core.io.database import MYSQL_DIALECTS, open_transaction, read_column_names
from recsys.core.logs import warn_once
from recsys.core.migrations.list_tables import build_conversion_sql, has_inexact_ids
from recsys.outputs.database_schema import (
    ID_COLUMNS,
    build_key_column,
    build_list_table,
    enable_strict_mode,
    find_list_tables,
    is_list_table,
)

logger = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 2  # readers queue behind an ALTER that waits for its lock
_LOCK_TIMEOUT_STATEMENTS = {
    **dict.fromkeys(MYSQL_DIALECTS, f"SET SESSION lock_wait_timeout = {_LOCK_TIMEOUT_SECONDS}"),
    "postgresql": f"SET LOCAL lock_timeout = {_LOCK_TIMEOUT_SECONDS * 1000}",
    "mssql": f"SET LOCK_TIMEOUT {_LOCK_TIMEOUT_SECONDS * 1000}",
}
_REQUIRED_TABLES = (c.MAIN_LIST, "fallback", "no_list")  # any other table may be skipped


def prepare_tables(
    url: str | sa.URL, prefix: str, columns_by_table: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Create or alter the tables, and return the available columns of each writable table."""
    writable_columns: dict[str, list[str]] = {}
    with open_transaction(url, for_lists=True) as connection:
        dialect = connection.dialect
        collation = get_binary_collation(connection.dialect)
        tables = {
            name: build_list_table(prefix + name, column_names, dialect)
            for name, column_names in columns_by_table.items()
        }
        existing_columns = {
            name: read_column_names(connection, table.name) for name, table in tables.items()
        }
        list_table_names = [name for name in tables if is_list_table(existing_columns[name])]
        inexact_table_names = {
            name
            for name in list_table_names
            if has_inexact_ids(connection, tables[name].name, ID_COLUMNS, collation)
        }
    for name, table in tables.items():
        is_named_list = name not in c.OUTPUT_TABLES and name not in c.PRIVATE_OUTPUT_TABLES
        if is_named_list and "lists" not in writable_columns:
            continue  # `forget` finds named lists' tables through the `lists` table
        if not existing_columns[name]:
            columns = _create_table(url, table, dialect, name in _REQUIRED_TABLES)
        elif name in list_table_names:
            columns = _add_missing_columns(url, table, existing_columns[name], dialect)
        else:
            message = f"{table.name} is not a table of lists. Set another outputs.table_prefix."
            if name in _REQUIRED_TABLES:
                raise DatabaseError(message, code="table_name_conflict", table=table.name)
            warn_once(logger, f"Skipped a table: {message}")
            continue
        if columns:
            writable_columns[name] = columns
        if name in inexact_table_names:
            writable_table = build_list_table(table.name, writable_columns[name], dialect)
            message = f"{table.name} may confuse ids, and could not be converted"
            _try_execute_ddl(
                url, build_conversion_sql(writable_table, ID_COLUMNS, dialect), message
            )
    add_primary_keys(url, prefix)
    return writable_columns


def add_primary_keys(url: str | sa.URL, prefix: str) -> None:
    """Add a primary key to each list table without one. SQLite cannot, and has its rowid."""
    with open_transaction(url, for_lists=True) as connection:
        dialect = connection.dialect
        inspector = sa.inspect(connection)
        names = [prefix + name for name in find_list_tables(connection, prefix)]
        names_without_key = [
            name for name in names if not inspector.get_pk_constraint(name)["constrained_columns"]
        ]
    if dialect.name == "sqlite":
        return
    for name in names_without_key:
        table = sa.Table(name, sa.MetaData(), build_key_column())
        statement = f"{_build_add_column_sql(table.c[c.ROW_ID], dialect)} PRIMARY KEY"
        _try_execute_ddl(url, [statement], f"Could not add a primary key to {name}")


def _create_table(
    url: str | sa.URL, table: sa.Table, dialect: sa.Dialect, is_required: bool
) -> list[str]:
    """Create `table` and return its data columns, or none if an optional table failed."""
    clauses: list[sa.ClauseElement] = [CreateTable(table), *map(CreateIndex, table.indexes)]
    statements = [" ".join(str(clause.compile(dialect=dialect)).split()) for clause in clauses]
    if is_required:
        _execute_ddl(url, statements)
    elif not _try_execute_ddl(url, statements, f"{table.name} could not be created"):
        return []
    return _list_data_columns(table)


def _add_missing_columns(
    url: str | sa.URL, table: sa.Table, existing_columns: list[str], dialect: sa.Dialect
) -> list[str]:
    """Add the columns of `table` that are not in `existing_columns`. Return the usable ones."""
    names = _list_data_columns(table)
    statements = [
        _build_add_column_sql(table.c[name], dialect)
        for name in names
        if name not in existing_columns
    ]
    message = f"Could not add a column to {table.name}"
    if statements and not _try_execute_ddl(url, statements, message):
        return [name for name in names if name in existing_columns]
    return names


def _list_data_columns(table: sa.Table) -> list[str]:
    return [column.name for column in table.c if not column.primary_key]


def _build_add_column_sql(column: sa.Column[Any], dialect: sa.Dialect) -> str:
    table_name = dialect.identifier_preparer.format_table(column.table)
    return f"ALTER TABLE {table_name} ADD {CreateColumn(column).compile(dialect=dialect)}"


def _try_execute_ddl(url: str | sa.URL, statements: list[str], message: str) -> bool:
    """Execute `statements`. On failure, warn with `message` and the SQL, and return False."""
    try:
        _execute_ddl(url, statements)
    except DatabaseError as error:
        hint = f"The next run tries again, or its owner can run: {'; '.join(statements)};"
        warn_once(logger, f"{message}: {error} {hint}")
        return False
    return True


def _execute_ddl(url: str | sa.URL, statements: list[str]) -> None:
    with open_transaction(url) as connection:
        enable_strict_mode(connection)
        if timeout_statement := _LOCK_TIMEOUT_STATEMENTS.get(connection.dialect.name):
            connection.exec_driver_sql(timeout_statement)
        for statement in statements:
            connection.exec_driver_sql(statement)
