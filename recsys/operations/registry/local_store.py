"""The workspace's own MLflow store: a SQLite file, with the artifacts beside it."""

import logging
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import sqlalchemy as sa
from filelock import FileLock

from recsys.core.errors import CorruptFileError, RecsysError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.io.database import build_sqlite_atomically, is_sqlite_corrupt

logger = logging.getLogger(__name__)

# Stored as SQLite's `user_version`, to identify the MLflow version of the last schema check.
_MLFLOW_VERSION_DIGEST = zlib.crc32(mlflow.__version__.encode()) >> 1
_LOCATION_COLUMNS = {  # by table, in MLflow's private schema
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def open_local_store(directory: Path) -> tuple[str, str]:
    """Create or migrate the store in `directory`, and return its database and artifact URIs."""
    file = directory / "mlflow.db"
    artifacts_uri = (directory / "artifacts").as_uri()
    directory.mkdir(exist_ok=True)
    with FileLock(directory / ".lock"):  # `recsys up` does not hold the workspace lock
        if not file.exists():
            _create_database(file)
        elif is_sqlite_corrupt(file):
            raise CorruptFileError(
                file, "Restore it from a backup, or delete it and `recsys run` retrains."
            )
        elif _execute_statement(file, "PRAGMA user_version") != (_MLFLOW_VERSION_DIGEST,):
            _upgrade_schema(file)
        _relocate_artifacts(file, artifacts_uri)
    return _build_sqlite_uri(file), artifacts_uri


def _create_database(file: Path) -> None:
    """Create the database atomically, because MLflow cannot resume an interrupted migration."""
    with build_sqlite_atomically(file) as uri:
        mlflow.MlflowClient(uri, uri).search_registered_models()
    _write_version_digest(file)


def _upgrade_schema(file: Path) -> None:
    """Migrate a copy of `file`. If the schema changed, back up `file` and replace it."""
    with TemporaryDirectory() as directory:
        copy_path = Path(directory, file.name)
        revision = _read_schema_revision(file)
        _copy_database(file, copy_path)
        command = [
            sys.executable,
            "-P",
            "-m",
            "mlflow",
            "db",
            "upgrade",
            _build_sqlite_uri(copy_path),
        ]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise RecsysError(
                f"MLflow {mlflow.__version__} cannot migrate {file}, which is unchanged. If a "
                "newer MLflow has used it, install that again, or restore a backup from beside it.",
                process.stderr.strip().rpartition("\n")[2],
                code="migration_failed",
                path=file,
            )
        if _read_schema_revision(copy_path) != revision:
            backup_path = file.with_name(f"{file.name}.{revision}.backup")
            with write_atomically(backup_path, permissions_from=file) as temporary_path:
                _copy_database(file, temporary_path)
            _copy_database(copy_path, file)
            logger.info(
                f"Migrated {file} to MLflow {mlflow.__version__}. "
                f"It was saved as {backup_path.name}"
            )
    _write_version_digest(file)


def _relocate_artifacts(file: Path, artifacts_uri: str) -> None:
    """Point a moved store at `artifacts_uri`. MLflow cannot change its absolute paths."""
    with closing(sqlite3.connect(file, timeout=60)) as connection, connection:
        old_uris = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/mlflow/artifacts' AND artifact_location != ?",
            [artifacts_uri],
        ).fetchall()
        for (old_uri,) in old_uris:
            for table, column in _LOCATION_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old_uri, "new": artifacts_uri},
                )


def _copy_database(source: Path, target: Path) -> None:
    """Copy in one transaction, which is safe while a server has either file open."""
    with (
        closing(sqlite3.connect(source)) as source_connection,
        closing(sqlite3.connect(target)) as target_connection,
    ):
        source_connection.backup(target_connection)


def _read_schema_revision(file: Path) -> object:
    return _execute_statement(file, "SELECT version_num FROM alembic_version")[0]


def _write_version_digest(file: Path) -> None:
    _execute_statement(file, f"PRAGMA user_version = {_MLFLOW_VERSION_DIGEST}")


def _execute_statement(file: Path, statement: str) -> tuple[object, ...]:
    with closing(sqlite3.connect(file, timeout=60)) as connection:
        return tuple(connection.execute(statement).fetchone() or ())


def _build_sqlite_uri(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()
