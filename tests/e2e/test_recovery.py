"""Runs that are killed, run out of disk space, or find the workspace locked."""

import signal

import pandas as pd

from recsys.core.workspace.run_log import RunLog
from support.workspaces import (
    FIRST_DAY,
    RETRAINING_SETTINGS,
    create_mlflow_client,
    get_last_run,
    read_lists,
    write_settings,
)

# Each is a function and the number of the call that is killed, in the order of a run's stages.
KILL_POINTS_BEFORE_PUBLISHING = [
    ("recsys.data.store.staging.StagedEvents.add", 1),
    ("recsys.data.store.manifest.Manifest.save", 1),
    ("recsys.ranking.features.builder.FeatureBuilder.build", 1),
    ("recsys.ranking.learners.trainer.fit_booster", 1),
    ("mlflow.log_metrics", 1),
    ("mlflow.MlflowClient.set_registered_model_alias", 1),
    ("recsys.scoring.rules.rule_set.allocate_slots", 1),
]
KILL_POINT_IN_TRANSACTION = ("recsys.outputs.database._insert_rows", 2)
KILL_POINTS_AFTER_PUBLISHING = [
    ("recsys.outputs.files.to_arrow_table", 2),
    ("recsys.flows.monitor.log_daily_metrics", 2),
]


def test_run_recovers_from_interruptions(cli, trained_shop, retrained_shop):
    """Each run resumes from the state that the previous kill left."""
    shop = trained_shop
    old_lists = read_lists(shop)
    new_lists = read_lists(retrained_shop)
    arguments = ("run", "next.csv", "--output", "workspace/lists.parquet")
    write_settings(shop, RETRAINING_SETTINGS)

    def check_kill(kill_point, expected_lists):
        cli(*arguments, cwd=shop.directory, kill=kill_point, code=-signal.SIGKILL)
        assert read_lists(shop).equals(expected_lists), kill_point
        row_count = len(pd.read_parquet(shop.workspace.root / "lists.parquet"))
        assert row_count in (len(old_lists), len(new_lists)), kill_point

    for kill_point in KILL_POINTS_BEFORE_PUBLISHING:
        check_kill(kill_point, old_lists)
    file_limit = shop.workspace.lists_file.stat().st_size // 2
    result = cli(*arguments, cwd=shop.directory, code=1, file_limit=file_limit)
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert read_lists(shop).equals(old_lists)
    check_kill(KILL_POINT_IN_TRANSACTION, old_lists)
    for kill_point in KILL_POINTS_AFTER_PUBLISHING:
        check_kill(kill_point, new_lists)

    assert "crashed" in cli("status", cwd=shop.directory).stdout
    cli("report", cwd=shop.directory)
    assert "The last nightly run crashed" in shop.workspace.report_file.read_text()

    cli(*arguments, cwd=shop.directory)
    assert read_lists(shop).equals(new_lists)
    assert shop.read_events().equals(retrained_shop.read_events())
    assert get_last_run(shop).live_ndcg.keys() == {FIRST_DAY}
    mlflow_runs = create_mlflow_client(shop).search_runs(["1"])
    assert {run.info.status for run in mlflow_runs} == {"FINISHED", "KILLED"}


def test_second_writer_is_refused(cli, trained_shop):
    run_records = RunLog(trained_shop.workspace).runs
    with trained_shop.workspace.acquire_lock():
        assert "Another run" in cli("score", cwd=trained_shop.directory, code=1).stderr
    assert RunLog(trained_shop.workspace).runs == run_records
