"""Health after real runs, as the report and `recsys status` show it."""

import re
import shutil
import signal
from datetime import UTC, datetime, timedelta

import pytest

from recsys.core.workspace.run_log import RunLog, RunRecord
from support.mlflow_database import copy_mlflow_database
from support.operations import get_expected_health
from support.services import launch_chromium
from support.shared_directory import build_shared_directory
from support.shop import Shop, build_recent_log

SCORING_FUNCTION = "recsys.scoring.rules.rule_set.allocate_slots"
# By kind of run: the command, the options of `cli`, and the final state in Prefect.
RUN_CASES = {
    "good": (["run"], {}, "Completed"),
    "failed": (["run", "missing.csv"], {"code": 1}, "Failed"),
    "scored": (["score"], {}, "Completed"),
    "mistyped": (["run"], {"code": 1}, "Failed"),
    "killed": (["run"], {"kill": (SCORING_FUNCTION, 1), "code": -signal.SIGKILL}, "Crashed"),
    "refused": (["rollback"], {"code": 1}, "Failed"),
    "cancelled": (["run"], {"kill": (SCORING_FUNCTION, 1, signal.SIGINT), "code": 1}, "Cancelled"),
}


def get_report_level(shop):
    return re.search(r'class="health (\w+)"', shop.workspace.report_file.read_text())[1]


@pytest.fixture
def shop(cli, tmp_path, tmp_path_factory):
    """Return a copy of a shop with three products, after one successful nightly run."""

    def build_workspace(directory):
        shop = Shop(directory)
        log = build_recent_log()
        copy_mlflow_database(tmp_path_factory, shop.workspace.mlflow_directory)
        cli("run", shop.write_file(log + log.splitlines()[-1].replace("pie", "bun")), cwd=directory)

    template = build_shared_directory(tmp_path_factory, "healthy-shop", build_workspace)
    shutil.copytree(template / "workspace", tmp_path / "workspace")
    return Shop(tmp_path)


def test_health_matches_run_states(cli, shop):
    kinds = ["good"]
    run_ids = {}
    for kind in ["cancelled", "failed", "scored", "good", "killed", "refused", "mistyped"]:
        arguments, options, _ = RUN_CASES[kind]
        shop.workspace.settings_file.write_text("horizon_dais = 7" if kind == "mistyped" else "")
        cli(*arguments, cwd=shop.directory, **options)
        shop.workspace.settings_file.write_text("")
        kinds.append(kind)
        run_ids[kind] = RunLog(shop.workspace).runs[0].run_id

        expected = get_expected_health(kinds)
        stdout = cli("status", "--check", cwd=shop.directory, code=int(expected == "bad")).stdout
        assert re.match(rf"Health +{expected}, at \d{{4}}-\d\d-\d\d \d\d:\d\d UTC", stdout), kind
        # A killed run cannot write the report, which still says that it has not finished.
        assert get_report_level(shop) == ("warning" if kind == "killed" else expected), kind
    assert "horizon_dais" in RunLog(shop.workspace).runs[0].error
    for kind, run_id in run_ids.items():
        assert cli.prefect.get(f"/flow_runs/{run_id}").json()["state_name"] == RUN_CASES[kind][2]


def test_status_during_run(cli, shop):
    RunRecord(command="nightly").save(shop.workspace)
    with shop.workspace.acquire_lock():
        assert re.match("Health +warning", cli("status", "--check", cwd=shop.directory).stdout)
        shop.workspace.lists_file.write_text("garbled")
        stdout = cli("status", "--check", cwd=shop.directory, code=1).stdout
        assert str(shop.workspace.lists_file) in stdout


def test_status_reports_invalid_settings(cli, shop):
    shop.workspace.settings_file.write_text("topk = 5")
    stdout = cli("status", "--check", cwd=shop.directory, code=1).stdout
    assert re.match("Health +bad", stdout) and "topk" in stdout and "top_k" in stdout


def test_stock_drop_is_warning(cli, shop):
    cli("run", "--stock", shop.write_file("id,stock\nrye,0\npie,0\nbun,1\n"), cwd=shop.directory)
    assert "in stock, down from 3" in cli("status", "--check", cwd=shop.directory).stdout
    assert get_report_level(shop) == "warning"


def test_report_expires_in_browser(shop):
    with launch_chromium() as browser:
        for age_days, headline in ((1, "Healthy"), (3, "out of date")):
            page = browser.new_page()
            page.clock.set_fixed_time(datetime.now(UTC) + timedelta(age_days))
            page.goto(shop.workspace.report_file.as_uri())
            assert headline in page.inner_text(".health b")
