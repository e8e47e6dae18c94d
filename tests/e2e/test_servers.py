"""The Prefect and MLflow servers. These tests fail if the private parts that they use change."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from recsys.core.errors import RecsysError, SettingsError
from recsys.flows.runtime.prefect_server import delete_old_runs
from support.registries import open_registry, register_baseline
from support.shop import build_recent_log


def test_prefect_server_requires_password(cli):
    assert httpx.get(f"{cli.environment['PREFECT_API_URL']}/admin/version").status_code == 401
    assert cli.prefect.get("/admin/version").status_code == 200


def test_prefect_retention_deletes_only_old_runs(cli, shop):
    cli("ingest", shop.write_file(build_recent_log()), cwd=shop.directory)
    database_copy = shop.directory / "prefect.db"
    tables = ["flow_run", "log", "artifact"]
    with closing(sqlite3.connect(database_copy, autocommit=True)) as connection:
        with closing(sqlite3.connect(cli.prefect_directory / "prefect.db")) as original:
            original.backup(connection)

        def count_rows():
            return [
                connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
                for table in tables
            ]

        row_counts = count_rows()
        for table in tables:
            connection.execute(f"UPDATE {table} SET updated = datetime('now', '-20 days')")
        delete_old_runs(database_copy, retention_days=21)
        assert all(row_counts) and count_rows() == row_counts
        delete_old_runs(database_copy, retention_days=19)
        assert not any(count_rows())


def test_mlflow_server_enforces_access_control(up, tmp_path, monkeypatch):
    uri = f"http://127.0.0.1:{up.ports[1]}"
    user, password = up.auth
    with pytest.raises(RecsysError) as raised:
        open_registry(tmp_path / "first", uri=uri)
    assert raised.value.code == "access_denied"

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
    registry = open_registry(tmp_path / "first", uri=uri, name="bakery")
    register_baseline(registry)
    assert registry.get_runs_url().startswith(f"{uri}/#/experiments/")
    with pytest.raises(SettingsError) as raised:
        open_registry(tmp_path / "second", uri=uri, name="bakery")
    assert (raised.value.code, raised.value.setting) == ("model_name_taken", "tracking.name")

    alias = {"name": "bakery", "alias": "champion"}
    for auth in (None, (user, "wrong")):
        for api in ("api", "ajax-api"):
            url = f"{uri}/{api}/2.0/mlflow/registered-models/alias"
            assert httpx.request("DELETE", url, json=alias, auth=auth).status_code == 401
    assert registry.get_champion().number == 1
