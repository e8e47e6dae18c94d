"""Look up one customer's published list, from the shop's own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from recsys.core import columns as c
from recsys.core.errors import CorruptFileError, DatabaseError, RecsysError
from recsys.core.identifiers import build_key_lookups, canonicalize_id, resolve_letter_case
from recsys.core.io.collations import build_id_filter
from recsys.core.io.database import is_sqlite_corrupt, open_transaction, read_column_names
from recsys.core.workspace.paths import Workspace

_OPTIONAL_COLUMNS = (c.IS_REPEAT, c.ANCHOR_PRODUCT_ID, *c.TRACING_COLUMNS)


def list_for(
    customer_id: str,
    source: str | Path = "workspace",
    table_prefix: str = "recsys_",
    name: str = c.MAIN_LIST,
    value: str | None = None,
) -> list[dict[str, Any]]:
    """Read a customer's published list, best first, or the fallback for an unknown customer.

    Parameters
    ----------
    customer_id : str
        The id, or any other [key](catalogue.md#who-a-customer-is) of the customer.
    source : str or pathlib.Path, default "workspace"
        A workspace, or the SQLAlchemy URL of a database that lists are published to.
    table_prefix : str, default "recsys_"
        The prefix of the tables in that database.
    name : str, default "recommendations"
        The name of a personal list, such as ``"discover"``.
    value : str, optional
        The column value, such as a category, for a list that is defined with `per`.

    Examples
    --------
    >>> recsys.lookup.list_for("C00001", directory / "workspace", name="discover")[0]["rank"]
    1
    """
    if "://" in str(source):
        with open_transaction(str(source), for_lists=True) as connection:
            return _read_list(connection, table_prefix, str(customer_id), name, value)
    with _open_workspace(Path(source)) as connection:
        return _read_list(connection, "", str(customer_id), name, value)


def find_customer_ids(key: str, workspace_directory: Path) -> list[str]:
    """Return the ids that `key` may have in the workspace's lists; none if customers share it."""
    with _open_workspace(workspace_directory) as connection:
        return _find_customer_ids(connection, "", key)


@contextmanager
def _open_workspace(directory: Path) -> Iterator[sa.Connection]:
    if not (lists_file := Workspace(directory).lists_file).exists():
        raise RecsysError(
            f"No lists have been published in {directory}.",
            code="no_published_lists",
            path=lists_file,
        )
    try:
        url = sa.URL.create("sqlite", database=str(lists_file))
        with open_transaction(url, for_lists=True) as connection:
            yield connection
    except DatabaseError:
        if is_sqlite_corrupt(lists_file):
            raise CorruptFileError(lists_file, "`recsys score` recreates it.") from None
        raise


def _read_list(
    connection: sa.Connection, prefix: str, key: str, list_name: str, value: str | None
) -> list[dict[str, Any]]:
    if list_name != c.MAIN_LIST:
        value = _resolve_list_value(connection, prefix, list_name, value)
    if not (customer_ids := _find_customer_ids(connection, prefix, key)):
        return []
    rows = connection.execute(_build_list_query(connection, prefix, customer_ids, list_name, value))
    return sorted(map(dict, rows.mappings()), key=lambda row: row[c.RANK])


def _resolve_list_value(
    connection: sa.Connection, prefix: str, list_name: str, value: str | None
) -> str | None:
    """Check that `list_name` is a personal list, and return `value` in its published case."""
    table = _build_table_clause(prefix + "lists", c.OUTPUT_TABLES["lists"])
    rows = connection.execute(sa.select(table)).all()
    per_columns = {
        row.list_name: row.per for row in rows if row.source not in c.NON_PERSONAL_SOURCES
    }
    if list_name not in per_columns:
        raise RecsysError(
            f"There is no personal list {list_name!r}. The lists are: {', '.join(per_columns)}.",
            code="unknown_list",
            list_name=list_name,
        )
    needs_value = bool(per_columns[list_name])
    if needs_value != (value is not None):
        raise RecsysError(
            f"The list {list_name} {'needs a' if needs_value else 'takes no'} value.",
            code="list_value_required" if needs_value else "list_value_unexpected",
            list_name=list_name,
        )
    return resolve_letter_case(value, (row.for_value for row in rows if row.list_name == list_name))


def _find_customer_ids(connection: sa.Connection, prefix: str, key: str) -> list[str]:
    """Return the ids that `key` may have, or none if several customers share it.

    This reads the tables that IdentityResolver published. A database may lack either of them.
    """
    matched_ids: set[str] = set()
    for table_name, (column, value) in build_key_lookups(key).items():
        if column in read_column_names(connection, prefix + table_name):
            table = _build_table_clause(prefix + table_name, [column, c.CUSTOMER_ID])
            is_match = build_id_filter(table.c[column], [value], connection.dialect)
            id_query = sa.select(table.c.customer_id).where(is_match).limit(2)
            matched_ids.update(connection.scalars(id_query))
    return sorted({key, canonicalize_id(key), *matched_ids}) if len(matched_ids) < 2 else []


def _build_list_query(
    connection: sa.Connection,
    prefix: str,
    customer_ids: list[str],
    list_name: str,
    value: str | None,
) -> sa.Executable:
    """Select the personal list or its fallback in one statement, to read a single publication."""

    def build_customer_filter(table: Any) -> sa.ColumnElement[bool]:
        return build_id_filter(table.c.customer_id, customer_ids, connection.dialect)

    # Select only the optional columns that exist: the publisher may lack the privilege to add them.
    existing_columns = read_column_names(connection, prefix + list_name)
    columns = [*c.LIST_COLUMNS, *(name for name in existing_columns if name in _OPTIONAL_COLUMNS)]
    list_table = _build_table_clause(prefix + list_name, [c.CUSTOMER_ID, c.FOR_VALUE, *columns])
    personal = sa.select(*list_table.c[tuple(columns)]).where(build_customer_filter(list_table))
    if value is not None:
        personal = personal.where(list_table.c.for_value == value)

    fallback = _build_fallback_query(connection, prefix, list_name, value, columns)
    for table_name in (c.MAIN_LIST, "no_list"):  # a customer in either table gets no fallback
        table = _build_table_clause(prefix + table_name, [c.CUSTOMER_ID]).alias()
        fallback = fallback.where(~sa.exists().where(build_customer_filter(table)))
    return sa.union_all(personal, fallback)


def _build_fallback_query(
    connection: sa.Connection, prefix: str, list_name: str, value: str | None, columns: list[str]
) -> Any:
    """Select `columns` of a list's fallback, with constants for missing optional columns."""
    table_name = prefix + ("fallback" if list_name == c.MAIN_LIST else "list_fallbacks")
    table = _build_table_clause(table_name, c.OUTPUT_TABLES["list_fallbacks"])
    existing_columns = read_column_names(connection, table_name)
    expressions: list[Any] = []
    for name in columns:
        if name in _OPTIONAL_COLUMNS and name not in existing_columns:
            expressions.append(sa.literal_column("0" if name == c.IS_REPEAT else "NULL"))
        else:
            expressions.append(table.c[name])
    query = sa.select(*expressions)
    if list_name != c.MAIN_LIST:
        query = query.where(table.c.list_name == list_name)
    if value is not None:
        query = query.where(table.c.for_value == value)
    return query


def _build_table_clause(name: str, columns: list[str]) -> Any:
    return sa.table(name, *map(sa.column, columns))
