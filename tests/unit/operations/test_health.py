import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from itertools import product

import pytest

from recsys.core.settings.schema import Settings
from recsys.core.workspace.run_log import RollbackRecord, RunLog
from recsys.operations.health import evaluate_health, get_health_status
from support.operations import (
    build_publication_record,
    build_run_record,
    get_expected_health,
    save_run_records,
)

SETTINGS = Settings()
AS_OF = date(2024, 1, 9)
NOW = datetime(2024, 1, 9, 12, tzinfo=UTC)
RUN_RECORDS = {
    "good": build_run_record(as_of=AS_OF, publication=build_publication_record()),
    "failed": build_run_record(state="failed", error="A file is missing."),
    "scored": build_run_record("score", as_of=AS_OF, publication=build_publication_record()),
    "mistyped": build_run_record(state="failed", error="A setting is unknown."),
    "killed": build_run_record(state="crashed", as_of=AS_OF),
    "refused": build_run_record("rollback", "failed", error="There is no earlier champion."),
    "cancelled": build_run_record(state="cancelled", as_of=AS_OF),
}


def evaluate_runs(workspace, *run_records, now=NOW, **errors):
    """Return the health after `run_records`, oldest first."""
    run_log = RunLog(workspace)
    run_log.runs = list(reversed(run_records))
    return evaluate_health(run_log, SETTINGS, now, **errors)


def test_health_matches_oracle(workspace):
    for later_kinds in product(RUN_RECORDS, repeat=4):
        kinds = ["good", *later_kinds]
        level = evaluate_runs(workspace, *map(RUN_RECORDS.get, kinds)).level
        assert level == get_expected_health(kinds), kinds


@pytest.mark.parametrize(("age_days", "expected"), [(2, "good"), (3, "bad")])
def test_health_expires_with_lists(workspace, age_days, expected):
    result = evaluate_runs(workspace, RUN_RECORDS["good"], now=NOW + timedelta(age_days))
    assert (result.level, result.expires_at) == (expected, datetime(2024, 1, 12, tzinfo=UTC))


@pytest.mark.parametrize(
    ("run_record", "expected"),
    [
        (build_run_record(state="running"), "warning"),
        (RUN_RECORDS["good"].model_copy(update={"warnings": ["Few products."]}), "warning"),
        (RUN_RECORDS["scored"].model_copy(update={"state": "failed"}), "bad"),
        (build_run_record(warnings=["Only a file was written."]), "good"),
    ],
)
def test_health_reflects_last_run(workspace, run_record, expected):
    assert evaluate_runs(workspace, RUN_RECORDS["good"], run_record).level == expected


def test_health_without_lists_is_bad(workspace):
    assert evaluate_runs(workspace, build_run_record("ingest")).level == "bad"


@pytest.mark.parametrize("name", ["lists_error", "settings_error"])
def test_health_reports_unreadable_files(workspace, name):
    result = evaluate_runs(workspace, RUN_RECORDS["good"], **{name: "The cause."})
    assert result.level == "bad"
    assert "The cause." in result.details


def test_health_lists_settings_error_once(workspace):
    run_record = RUN_RECORDS["mistyped"]
    details = evaluate_runs(workspace, run_record, settings_error=run_record.error).details
    assert "".join(details).count(run_record.error) == 1


@pytest.mark.parametrize(("hold_days", "is_listed"), [(1, True), (0, False)])
def test_health_lists_rollback_during_hold(workspace, hold_days, is_listed):
    rollback = RollbackRecord(
        day=AS_OF,
        rolled_back_version=2,
        restored_version=1,
        promotion_paused_until=AS_OF + timedelta(hold_days),
    )
    champion = {"model_version": 1, "method": "ranker", "as_of": AS_OF, "selection_reason": ""}
    run_record = build_run_record(
        "rollback",
        as_of=AS_OF,
        publication=build_publication_record(),
        rollback=rollback,
        champion=champion,
    )
    assert (str(rollback) in "".join(evaluate_runs(workspace, run_record).details)) is is_listed


@pytest.mark.parametrize("content", [None, "garbled"])
def test_health_checks_lists_file(workspace, content):
    if content:
        workspace.lists_file.write_text(content)
    run_record = RUN_RECORDS["good"].model_copy(update={"as_of": SETTINGS.get_local_date()})
    result = get_health_status(workspace, save_run_records(workspace, run_record), SETTINGS)
    assert result.level == "bad"
    assert str(workspace.lists_file) in "".join(result.details)


def test_full_check_finds_corrupt_page(workspace, monkeypatch):
    with closing(sqlite3.connect(workspace.lists_file)) as connection:
        connection.execute("CREATE TABLE lists AS SELECT zeroblob(100000)")
    monkeypatch.setattr("recsys.operations.health.list_for", lambda *_: [])  # reads other pages
    run_log = save_run_records(
        workspace,
        build_run_record(as_of=SETTINGS.get_local_date(), publication=build_publication_record()),
    )
    assert get_health_status(workspace, run_log, SETTINGS, is_full_check=True).level == "good"
    with workspace.lists_file.open("r+b") as file:
        file.seek(40_960)
        file.write(bytes(8192))
    assert get_health_status(workspace, run_log, SETTINGS, is_full_check=True).level == "bad"
