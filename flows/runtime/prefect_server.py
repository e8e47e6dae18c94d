"""A Prefect server on a workspace's database. Run this module with the arguments PORT SETTINGS.

Unlike Prefect's own temporary server, it can start while the command is still importing. It
stops when its standard input closes, so it cannot outlive a command that was killed.

It relies on two private parts of Prefect: `create_app`, and the names of the database's tables.
"""

import gc
import os
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import uvicorn

from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings
from recsys.flows.runtime.retry_middleware import add_retry_middleware

_HOST = "127.0.0.1"
_RUN_TABLES = ("flow_run", "log", "artifact", "artifact_collection", "events", "event_resources")


def run_server(port: int, settings_file: Path) -> None:
    """Serve the Prefect API on `port` until standard input closes."""
    gc.disable()  # imports allocate many objects and little garbage
    database = Path(os.environ["PREFECT_HOME"], "prefect.db")
    url = sa.URL.create("sqlite+aiosqlite", database=str(database)).render_as_string()
    os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = (
        url  # the default URL does not escape `?`
    )
    with suppress(SettingsError):  # the CLI reports it; delete nothing without a valid retention
        retention_days = Settings.load(settings_file, only_key="retention_days").retention_days
        os.environ["PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED"] = "true"
        os.environ["PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD"] = f"P{retention_days}D"
        if database.exists():
            # A first start that was killed leaves no tables, and another server may hold the lock.
            with suppress(sqlite3.OperationalError):
                delete_old_runs(database, retention_days)
    from prefect.server.api.server import create_app  # Prefect reads the environment on import

    # An ephemeral app omits the UI and the background services, which a command does not need.
    app = create_app(ephemeral=os.environ["PREFECT_SERVER_UI_ENABLED"] != "True", final=True)
    gc.freeze()
    gc.enable()
    _run_app(add_retry_middleware(app), port)


def delete_old_runs(database: Path, retention_days: int) -> None:
    """Delete records older than `retention_days`. An ephemeral server runs no vacuum service."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        connection.execute("PRAGMA foreign_keys = ON")
        for table in _RUN_TABLES:
            connection.execute(
                f"DELETE FROM {table} WHERE updated < date('now', '-{retention_days} days')"
            )


def _run_app(app: Any, port: int) -> None:
    server = uvicorn.Server(uvicorn.Config(app, host=_HOST, port=port, log_level="error"))

    def stop_when_stdin_closes() -> None:
        sys.stdin.read()
        time.sleep(0.1)  # for the last events to pass through the server's queues
        server.should_exit = True

    threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
    server.run()


if __name__ == "__main__":
    run_server(int(sys.argv[1]), Path(sys.argv[2]))
    os._exit(0)  # everything is saved, and module teardown takes a second
