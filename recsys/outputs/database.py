"""Publish lists as tables, in the workspace's SQLite file or in the shop's database.

Rows are replaced in one transaction, so readers are never blocked and see exactly one publication.
Tables are not dropped, which preserves their grants and views.
"""

import io
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv

from recsys.core import columns as c
from recsys.core.errors import CorruptFileError, DatabaseError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.io.collations import apply_binary_collation, build_id_filter
from recsys.core.io.database import is_sqlite_corrupt, open_transaction
from recsys.core.logs import warn_once
from recsys.kernels.threads import split_rows
from recsys.outputs.collation_check import check_ids_stay_distinct
from recsys.outputs.database_schema import build_list_table, enable_strict_mode, find_list_tables
from recsys.outputs.database_setup import add_primary_keys, prepare_tables
from recsys.scoring.tables.recommendation_set import RecommendationSet

logger = logging.getLogger(__name__)

_CHUNK_ROWS = 100_000
_ROWS_PER_STATEMENT = 500
_PAGE_BYTES = 16_384  # for new files; about 25% faster to write than the default page size


def publish_to_workspace(recommendations: RecommendationSet, file: Path) -> bool:
    """Publish to the SQLite `file`, recreating it if corrupt. Return False if it is newer."""
    try:
        return _publish_to_sqlite_file(recommendations, file)
    except sqlite3.DatabaseError, DatabaseError:
        if not _warn_if_corrupt(file, "It is being recreated."):
            raise
    with _replace_database(file) as temporary_path:
        return _publish_to_sqlite_file(recommendations, temporary_path)


def _publish_to_sqlite_file(recommendations: RecommendationSet, file: Path) -> bool:
    url = sa.URL.create("sqlite", database=str(file), query={"timeout": "60"})
    with closing(sqlite3.connect(file, timeout=60)) as connection:
        connection.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL")
    is_published = _replace_table_rows(
        recommendations, url, "", recommendations.columns_by_table | c.PRIVATE_OUTPUT_TABLES
    )
    # Truncate the WAL, which stays as large as the lists while the service has the file open.
    with closing(sqlite3.connect(file, timeout=1)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return is_published


def _warn_if_corrupt(file: Path, hint: str) -> bool:
    """Log a warning with `hint` and return True if `file` is corrupt."""
    if not file.stat().st_size or not is_sqlite_corrupt(file):
        return False
    warn_once(logger, str(CorruptFileError(file, hint)))
    return True


@contextmanager
def _replace_database(file: Path) -> Iterator[Path]:
    """Yield an empty file that then replaces `file`, which the service may have open."""
    with write_atomically(file) as temporary_path:
        yield temporary_path
        for suffix in ("-wal", "-shm"):  # SQLite would apply them to the new file
            file.with_name(file.name + suffix).unlink(missing_ok=True)


def publish_to_database(
    recommendations: RecommendationSet, url: str | sa.URL, prefix: str = ""
) -> bool:
    """Publish to `url`. Return False, changing no rows, if it holds a later day's lists."""
    return _replace_table_rows(recommendations, url, prefix, recommendations.columns_by_table)


def _replace_table_rows(
    recommendations: RecommendationSet,
    url: str | sa.URL,
    prefix: str,
    columns_by_table: dict[str, list[str]],
) -> bool:
    writable_columns = prepare_tables(url, prefix, columns_by_table)
    with open_transaction(url) as connection:
        enable_strict_mode(connection)
        if isinstance(url, str):  # the workspace's own file is rewritten by `forget`
            _enable_secure_delete(connection)
        tables = {
            name: build_list_table(prefix + name, columns, connection.dialect)
            for name, columns in writable_columns.items()
        }
        stored_as_of = connection.scalar(sa.select(sa.func.max(tables["fallback"].c.as_of)))
        if recommendations.is_superseded_by(stored_as_of):
            return False
        unconfigured_names = find_list_tables(connection, prefix).keys() - columns_by_table
        for name in unconfigured_names:
            connection.execute(sa.table(prefix + name).delete())
        for name, table in tables.items():
            connection.execute(table.delete())
            for chunk in recommendations.iter_chunks(name):
                for rows in split_rows(chunk[writable_columns[name]], _CHUNK_ROWS):
                    _insert_rows(connection, table, rows)
            logger.debug("Inserted %d rows into %s", recommendations.count_rows(name), table.name)
        check_ids_stay_distinct(connection, tables, recommendations)
    return True


def _enable_secure_delete(connection: sa.Connection) -> None:
    """Make SQLite zero deleted rows, which `forget` could not erase from free pages."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")


def _insert_rows(connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
    if connection.dialect.driver == "psycopg":
        buffer = io.BytesIO()
        csv.write_csv(to_arrow_table(rows), buffer)
        cursor: Any = connection.connection.cursor()
        target_sql = _build_insert_target_sql(connection, table, rows.columns)
        statement = f"COPY {target_sql} FROM STDIN (FORMAT csv, HEADER, ENCODING 'UTF8')"
        with cursor.copy(statement) as copy:
            copy.write(buffer.getbuffer())
    elif connection.dialect.name == "sqlite":
        _insert_sqlite_rows(connection, table, rows)
    else:
        connection.execute(table.insert(), to_arrow_table(rows).to_pylist())


def _insert_sqlite_rows(connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
    """Insert `rows` with multi-row statements that bind each constant column only once.

    The counts of statements and bound values dominate the cost. NaN is stored as NULL.
    """
    constant_columns = [
        name for name in rows.columns[1:] if (rows[name] == rows[name].iloc[0]).all()
    ]
    varying_frame = rows.drop(columns=constant_columns)
    constant_values = rows[constant_columns][:1].to_numpy(object)[0].tolist()
    varying_values = varying_frame.to_numpy(object)
    target_sql = _build_insert_target_sql(connection, table, [*constant_columns, *varying_frame])
    insert_sql = f"INSERT INTO {target_sql} SELECT {'?, ' * len(constant_columns)}*"
    row_placeholders = f"({', '.join('?' * varying_frame.shape[1])})"
    for chunk in split_rows(varying_values, _ROWS_PER_STATEMENT):
        statement = f"{insert_sql} FROM (VALUES {', '.join([row_placeholders] * len(chunk))})"
        connection.exec_driver_sql(statement, (*constant_values, *chunk.ravel().tolist()))


def _build_insert_target_sql(
    connection: sa.Connection, table: sa.Table, columns: Iterable[str]
) -> str:
    preparer = connection.dialect.identifier_preparer
    return f"{preparer.format_table(table)} ({', '.join(map(preparer.quote, columns))})"


def to_arrow_table(frame: pd.DataFrame) -> pa.Table:
    """Convert `frame`, decoding categoricals: they may have far more categories than rows."""

    def to_arrow_array(column: pd.Series) -> pa.Array:
        if not isinstance(column.dtype, pd.CategoricalDtype):
            is_text = not pd.api.types.is_numeric_dtype(column)  # an all-null column is text too
            return pa.array(column, pa.string() if is_text else None, from_pandas=True)
        codes = column.cat.codes.to_numpy()
        categories = pa.array(column.cat.categories.astype("str").array)
        return categories.take(pa.array(codes, mask=codes < 0)).cast(pa.string())

    return pa.table({name: to_arrow_array(column) for name, column in frame.items()})


def erase_from_database(
    should_erase: Callable[[str], bool], url: str | sa.URL, prefix: str = ""
) -> int:
    """Delete the rows whose customer id satisfies `should_erase`, and return their count.

    Ids are compared in Python, because databases case-fold letters such as Ö differently.
    """
    erased_count = 0
    add_primary_keys(url, prefix)
    with open_transaction(url, for_lists=True) as connection:
        _enable_secure_delete(connection)
        for name, columns in find_list_tables(connection, prefix).items():
            if c.CUSTOMER_ID in columns:
                table = build_list_table(prefix + name, [c.CUSTOMER_ID], connection.dialect)
                id_column = table.c[c.CUSTOMER_ID]
                exact_id_column = apply_binary_collation(id_column, connection.dialect)
                stored_ids = connection.scalars(sa.select(exact_id_column).distinct())
                matching_ids = [
                    stored_id for stored_id in stored_ids if stored_id and should_erase(stored_id)
                ]
                if matching_ids:
                    statement = table.delete().where(
                        build_id_filter(id_column, matching_ids, connection.dialect)
                    )
                    erased_count += connection.execute(statement).rowcount
    return erased_count


def erase_from_workspace(should_erase: Callable[[str], bool], file: Path) -> int:
    """Erase matching rows from the SQLite `file`, then vacuum it to remove their remains."""
    if not file.exists():
        return 0
    if _warn_if_corrupt(file, "It was emptied; run `recsys score`."):
        with _replace_database(file):
            return 0
    erased_count = erase_from_database(should_erase, sa.URL.create("sqlite", database=str(file)))
    with closing(sqlite3.connect(file, timeout=60)) as connection:
        connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return erased_count
