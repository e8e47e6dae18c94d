"""An MLflow store that is shared, manually edited, unreachable, or has another schema version."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

from recsys.core.errors import RecsysError, SettingsError, TransientError
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunRecord, TrainingRecord
from support.mlflow_database import copy_mlflow_database
from support.registries import open_registry, register_baseline
from support.services import find_free_port, get_sqlite_url

DEFAULT_NAME = "shop-recsys"


@pytest.fixture
def uri(tmp_path, tmp_path_factory):
    return get_sqlite_url(copy_mlflow_database(tmp_path_factory, tmp_path / "shared"))


def test_second_workspace_gets_own_name(uri, tmp_path):
    first = open_registry(tmp_path / "first", uri=uri)
    register_baseline(first)
    second = open_registry(tmp_path / "second", uri=uri)
    assert first.model_name == DEFAULT_NAME != second.model_name
    assert open_registry(tmp_path / "second", uri=uri).model_name == second.model_name
    assert not second.get_champion()


def test_recovery_ends_only_own_runs(uri, tmp_path):
    registry = open_registry(tmp_path / "first", uri=uri)
    manual_run_id = registry.client.create_run(registry.experiment_id).info.run_id
    with registry.start_run("training") as run:
        open_registry(tmp_path / "second", uri=uri)
        assert registry.client.get_run(run.info.run_id).info.status == "RUNNING"
        open_registry(tmp_path / "first", uri=uri)
        assert registry.client.get_run(run.info.run_id).info.status == "KILLED"
    assert registry.client.get_run(manual_run_id).info.status == "RUNNING"


def test_model_name_follows_original_workspace(uri, tmp_path):
    open_registry(tmp_path / "first", uri=uri)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert open_registry(moved, uri=uri).model_name == DEFAULT_NAME
    copy = shutil.copytree(moved, tmp_path / "copy")
    assert open_registry(copy, uri=uri).model_name != DEFAULT_NAME
    assert open_registry(moved, uri=uri).model_name == DEFAULT_NAME


def test_training_workspace_claims_untagged_model(uri, tmp_path):
    registry = open_registry(tmp_path / "first", uri=uri)
    version = register_baseline(registry)
    training_record = TrainingRecord(
        model_version=1,
        method=version.method,
        promotion_summary=f"{version.selection_reason} Promoted.",
    )
    RunRecord(command="train", training=training_record).save(Workspace(tmp_path / "first"))
    for tag in ("workspace_id", "workspace_path"):  # the first release set neither
        registry.client.delete_registered_model_tag(registry.model_name, tag)
    assert not open_registry(tmp_path / "second", uri=uri).get_champion()
    assert open_registry(tmp_path / "first", uri=uri).get_champion() == version


def test_deleted_experiment_is_restored(uri, tmp_path):
    registry = open_registry(tmp_path, uri=uri)
    registry.client.delete_experiment(registry.experiment_id)
    assert register_baseline(open_registry(tmp_path, uri=uri)).number == 1


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile", "file:///tmp/mlruns"])
def test_unsupported_uri_is_rejected(tmp_path, uri):
    with pytest.raises(SettingsError) as raised:
        open_registry(tmp_path, uri=uri)
    assert (raised.value.code, raised.value.setting) == ("unsupported_tracking_uri", "tracking.uri")


def test_unreachable_server_is_transient(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(TransientError) as raised:
        open_registry(tmp_path, uri=f"http://me:hunter2@127.0.0.1:{find_free_port()}")
    assert raised.value.code == "server_unreachable"
    assert "hunter2" not in str(raised.value)


def test_older_schema_migrates_with_backup(tmp_path):
    directory = Workspace(tmp_path).mlflow_directory
    directory.mkdir()
    file = directory / "mlflow.db"
    Base.metadata.create_all(sa.create_engine(get_sqlite_url(file)))
    command.upgrade(_get_alembic_config(get_sqlite_url(file)), "+40")
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("INSERT INTO registered_models (name) VALUES ('kept')")
        expected_dump = list(connection.iterdump())
    assert open_registry(tmp_path).client.get_registered_model("kept")
    [backup] = directory.glob("*.backup")
    with closing(sqlite3.connect(backup)) as connection:
        assert list(connection.iterdump()) == expected_dump


def test_newer_schema_is_left_unchanged(tmp_path, tmp_path_factory):
    file = copy_mlflow_database(tmp_path_factory, Workspace(tmp_path).mlflow_directory)
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(
            "UPDATE alembic_version SET version_num = 'future'; PRAGMA user_version = 1"
        )
    content = file.read_bytes()
    with pytest.raises(RecsysError) as raised:
        open_registry(tmp_path)
    assert (raised.value.code, raised.value.path) == ("migration_failed", file)
    assert file.read_bytes() == content
