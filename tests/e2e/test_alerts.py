"""Alerts, heartbeats, retries and schedules of real runs, against servers on loopback."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from recsys.core.workspace.run_log import RunLog
from support.mlflow_database import copy_mlflow_database
from support.services import (
    build_environment,
    run_http_listener,
    run_up,
    start_deployment,
    wait_for_flow_run,
    wait_until,
)
from support.shop import build_recent_log


@pytest.mark.parametrize("first_line", ["", 'time_zone = "Europe/London'])
def test_failed_command_sends_alert(cli, shop, listener, first_line):
    shop.workspace.settings_file.write_text(f'{first_line}\nnotify.webhook = "{listener.url}/hook"')
    cli("run", "missing.csv", cwd=shop.directory, code=1)
    [request] = listener.requests
    payload = json.loads(request.body)
    run_record = RunLog(shop.workspace).runs[0]
    assert payload["flow"] == "nightly"
    assert payload["state"] == "Failed"
    assert payload["run"] == run_record.run_id
    assert payload["text"].endswith(f"{shop.workspace.root}. {run_record.error}")


def test_only_external_requests_use_proxy(cli, shop):
    """The command reaches its Prefect server directly, and the webhook through the proxy."""
    shop.workspace.settings_file.write_text('notify.webhook = "http://chat.invalid/hook"')
    environment = build_environment(**cli.environment)
    environment = {
        name: value for name, value in environment.items() if "proxy" not in name.lower()
    }
    with run_http_listener() as proxy:
        command = ["recsys", "ingest", "missing.csv"]
        result = subprocess.run(
            command, cwd=shop.directory, env=environment | {"HTTP_PROXY": proxy.url}
        )
    assert result.returncode == 1
    assert [request.path for request in proxy.requests] == ["http://chat.invalid/hook"]


@pytest.fixture
def locked_database(shop, listener, tmp_path_factory):
    """Yield a connection that holds the lock on the database that the shop's runs publish to."""
    file = shop.directory / "shop.db"
    shop.write_file(build_recent_log(), "log.csv")
    shop.workspace.settings_file.write_text(
        f'input.events = ["../log.csv"]\noutputs.database = "sqlite:///{file}?timeout=1"\n'
        f'notify = {{ webhook = "{listener.url}/alert", heartbeat = "{listener.url}/heartbeat" }}\n'
    )
    copy_mlflow_database(tmp_path_factory, shop.workspace.mlflow_directory)
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield connection


def wait_for_retry(prefect, run_id):
    run_filter = {"logs": {"flow_run_id": {"any_": [run_id]}}}
    wait_until(lambda: "Retry 1/3" in prefect.post("/logs/filter", json=run_filter).text)


@pytest.fixture
def blocked_run_id(up, shop, locked_database):
    """Return the id of a deployed nightly run that is waiting to retry the locked database."""
    parameters = {"workspace": str(shop.workspace.root)}
    run_id = start_deployment(up.prefect, "nightly/nightly", parameters=parameters)
    wait_for_retry(up.prefect, run_id)
    return run_id


def test_scheduled_run_succeeds_after_retry(shop, listener, locked_database):
    with shop.workspace.settings_file.open("a") as file:
        file.write('schedule = { nightly = "* * * * *", weekly-training = "" }\n')
    with run_up(shop, PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS="1") as up:
        assert "weekly-training  by hand" in up.stdout
        run_id = wait_until(lambda: RunLog(shop.workspace).runs)[-1].run_id
        wait_for_retry(up.prefect, run_id)
        locked_database.rollback()
        assert wait_for_flow_run(up.prefect, run_id)["state_name"] == "Completed"
        assert [request.path for request in listener.requests] == ["/heartbeat"]
    assert locked_database.execute("SELECT count(*) FROM recsys_recommendations").fetchone() == (2,)
    assert RunLog(shop.workspace).last_publishing_run.command == "nightly"


def test_killed_run_reports_crash(up, blocked_run_id, shop, listener):
    children = psutil.Process(up.process.pid).children(recursive=True)
    lock_path = str(shop.workspace.root / ".lock")
    [process] = [child for child in children if lock_path in (f.path for f in child.open_files())]
    os.kill(process.pid, signal.SIGKILL)
    assert wait_for_flow_run(up.prefect, blocked_run_id)["state_name"] == "Crashed"
    [request] = wait_until(lambda: listener.requests)
    assert request.path == "/alert" and json.loads(request.body)["state"] == "Crashed"
    assert "The last nightly run crashed" in shop.workspace.report_file.read_text()


def test_cancelled_run_sends_no_alert(up, blocked_run_id, shop, listener):
    up.prefect.post(
        f"/flow_runs/{blocked_run_id}/set_state", json={"state": {"type": "CANCELLING"}}
    )
    assert wait_for_flow_run(up.prefect, blocked_run_id)["state_name"] == "Cancelled"
    wait_until(
        lambda: "The last nightly run was cancelled" in shop.workspace.report_file.read_text()
    )
    assert RunLog(shop.workspace).runs[0].state == "cancelled" and not listener.requests
