"""Open transactions on a shop's database, and create the workspace's SQLite files."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from recsys.core.errors import DatabaseError, TransientError
from recsys.core.io.atomic_write import write_atomically

MYSQL_DIALECTS = ("mysql", "mariadb")
_LIST_BACKENDS = ("sqlite", "postgresql", *MYSQL_DIALECTS, "mssql")
# The drivers to look for if a URL names none. Our extras install the first.
_DRIVERS = {
    "postgresql": ["psycopg", "psycopg2"],
    **{name: ["pymysql", "MySQLdb"] for name in MYSQL_DIALECTS},
}
_DRIVER_PACKAGES = {
    "psycopg": "shop-recsys with the `postgres` extra",
    "pymysql": "shop-recsys with the `mysql` extra",
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "mariadbconnector": "mariadb",
    "mssqlpython": "mssql-python",
}
_SQLITE_LOCK_CODES = ("SQLITE_BUSY", "SQLITE_LOCKED")  # prefixes of their extended codes too
_MYSQL_LOCK_CODES = (1205, 1213)  # lock wait timeout, deadlock
# Errors about privileges, names, syntax, a full disk and a value's length.
_MYSQL_SAFE_MESSAGE_CODES = (1044, 1046, 1054, 1060, 1064, 1114, 1142, 1143, 1146, 1406)


def resolve_database_url(address: str | sa.URL, for_lists: bool = False) -> sa.URL:
    """Parse a URL, choose its driver and check that it is installed, without connecting."""
    url = _parse_url(address)
    backend, _, driver = url.drivername.partition("+")
    if backend == "postgres":
        backend = "postgresql"
    if for_lists and backend not in _LIST_BACKENDS:
        raise DatabaseError(
            f"lists cannot be stored in {backend}. "
            "Use SQLite, PostgreSQL, MySQL, MariaDB or SQL Server, or write them to files.",
            code="unsupported_backend",
            backend=backend,
        )
    if for_lists and backend in MYSQL_DIALECTS and not url.database:
        raise DatabaseError(
            "the address names no database. Add it after the host, as in /shop.",
            code="missing_database_name",
        )
    if not driver and (known_drivers := _DRIVERS.get(backend)):
        driver = next(filter(find_spec, known_drivers), known_drivers[0]).lower()
    url = url.set(drivername=f"{backend}+{driver}" if driver else backend)
    _check_driver(url)
    if backend in MYSQL_DIALECTS and driver != "mariadbconnector":  # which has no other charset
        return url.update_query_dict({"charset": "utf8mb4"})  # MySQL's "utf8" has no emoji
    return url


def _parse_url(address: str | sa.URL) -> sa.URL:
    # Otherwise the rest of the password is parsed as the host, which error messages show.
    if isinstance(address, str) and re.match(r"[\w+]+://[^:/]*:[^@]*@[^=]*@", address):
        raise DatabaseError(
            "an @ in the password must be written as %40.", code="unescaped_password"
        )
    try:
        return sa.make_url(address)
    except sa.exc.ArgumentError, ValueError:
        raise DatabaseError("the address is not a SQLAlchemy URL.", code="invalid_url") from None


def _check_driver(url: sa.URL) -> None:
    try:
        dialect = url.get_dialect()
    except sa.exc.NoSuchModuleError, ImportError, AttributeError, ValueError:
        raise DatabaseError(
            f"SQLAlchemy does not know {url.drivername}. Check the name, or install its dialect.",
            code="unknown_dialect",
            driver=url.drivername,
        ) from None
    if dialect.is_async:
        raise DatabaseError(
            f"{dialect.driver} is an asyncio driver. Specify a synchronous driver, or omit it.",
            code="async_driver",
            driver=dialect.driver,
        )
    try:
        with suppress(NotImplementedError):  # by a dialect written for SQLAlchemy 1
            dialect.import_dbapi()
    except ImportError as error:
        package = _DRIVER_PACKAGES.get(dialect.driver, dialect.driver)
        raise DatabaseError(
            f"the driver cannot be loaded ({_get_first_line(error)}). Install {package}.",
            code="missing_driver",
            driver=dialect.driver,
            package=package,
        ) from None


@contextmanager
def open_transaction(address: str | sa.URL, for_lists: bool = False) -> Iterator[sa.Connection]:
    """Open a transaction on a database URL. Errors omit the password and row values."""
    with _open_connection(resolve_database_url(address, for_lists)) as connection:
        try:
            with connection.begin():
                yield connection
        except (sa.exc.SQLAlchemyError, connection.dialect.loaded_dbapi.Error) as error:
            raise _to_database_error(error, connection.dialect.name) from None


def read_column_names(connection: sa.Connection, table_name: str) -> list[str]:
    """Return the column names of `table_name`, or an empty list if it does not exist."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(table_name):
        return []
    return [column["name"] for column in inspector.get_columns(table_name)]


def _open_connection(url: sa.URL) -> sa.Connection:
    # Behind a transaction pooler, a prepared statement outlives its client and blocks the next.
    arguments = {"prepare_threshold": None} if url.get_driver_name() == "psycopg" else {}
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments).connect()
    except sa.exc.DBAPIError as error:
        raise TransientError(
            _get_first_line(error.orig),
            code="connection_failed",
            driver_code=_get_driver_code(error.orig),
        ) from None
    except (sa.exc.InvalidRequestError, ImportError) as error:  # as for mariadb:// on MySQL
        raise DatabaseError(_get_first_line(error), code="incompatible_driver") from None
    except (sa.exc.SQLAlchemyError, TypeError, ValueError) as error:  # these may quote the URL
        options = [key for key in url.query if key != "charset"]
        raise DatabaseError(
            f"the driver rejected the URL with {type(error).__name__}. "
            f"Check its options ({', '.join(options) or 'none'}).",
            code="invalid_url_options",
            options=options,
        ) from None


def _to_database_error(error: Exception, dialect_name: str) -> DatabaseError:
    """Convert a statement's `error`. The driver's text goes to `detail` if it may quote a value."""
    cause = getattr(error, "orig", None) or error
    error_class: type[DatabaseError]
    if _is_lock_conflict(cause, dialect_name):
        error_class = TransientError
        code = "lock_conflict"
    elif getattr(error, "connection_invalidated", False):
        error_class = TransientError
        code = "connection_lost"
    else:
        error_class = DatabaseError
        code = "statement_failed"
    message = _get_first_line(cause)
    detail = ""
    if not _has_safe_message(cause):
        detail = message
        message = f"the statement failed with {type(cause).__name__}."
    return error_class(message, detail, code=code, driver_code=_get_driver_code(cause))


def _get_driver_code(error: BaseException | None) -> int | str | None:
    """Return SQLite's error name, MySQL's error number or PostgreSQL's SQLSTATE."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", None)
    if error and error.args and isinstance(error.args[0], int):
        return error.args[0]
    return getattr(error, "sqlstate", None)


def _is_lock_conflict(error: Exception, dialect_name: str) -> bool:
    if dialect_name == "mssql":
        return _is_sql_server_deadlock(error)
    driver_code = _get_driver_code(error)
    return driver_code in _MYSQL_LOCK_CODES or str(driver_code).startswith(_SQLITE_LOCK_CODES)


def _is_sql_server_deadlock(error: Exception) -> bool:
    """Match the server's message, because mssql-python's exceptions have no error code."""
    return "deadlocked" in _get_first_line(error)


def _has_safe_message(error: Exception) -> bool:
    """Return True if `error` is about names, syntax, privileges, locks or the disk."""
    driver_code = _get_driver_code(error)
    if isinstance(error, sqlite3.Error):
        return driver_code != "SQLITE_ERROR" or _is_sqlite_name_or_syntax_error(error)
    if driver_code in (*_MYSQL_LOCK_CODES, *_MYSQL_SAFE_MESSAGE_CODES):
        return True
    return (getattr(error, "sqlstate", None) or "").startswith(("42", "53"))


def _is_sqlite_name_or_syntax_error(error: sqlite3.Error) -> bool:
    """Match SQLite's message, because errors that quote a value have the same code as these."""
    return str(error).startswith(("no such", "near "))


def _get_first_line(error: BaseException | None) -> str:
    return str(error).partition("\n")[0]


def is_sqlite_corrupt(file: Path) -> bool:
    """Return True if the SQLite `file` is truncated or corrupt. This reads the whole file."""
    try:
        with closing(sqlite3.connect(file, timeout=60)) as connection:
            is_empty = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
            return is_empty or connection.execute("PRAGMA quick_check").fetchone() != ("ok",)
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    except UnicodeDecodeError:
        return True


@contextmanager
def build_sqlite_atomically(path: Path) -> Iterator[str]:
    """Yield the URL of a temporary SQLite file to migrate, which atomically replaces `path`."""

    def disable_sync(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA synchronous = OFF")  # avoids an fsync for each migration

    with TemporaryDirectory() as directory, write_atomically(path) as temporary_path:
        build_path = Path(directory, path.name)
        sa.event.listen(sa.Pool, "connect", disable_sync)
        try:
            yield f"sqlite:///{build_path}"
        finally:
            sa.event.remove(sa.Pool, "connect", disable_sync)
        with (
            closing(sqlite3.connect(build_path)) as source,
            closing(sqlite3.connect(temporary_path)) as destination,
        ):
            source.backup(destination)
