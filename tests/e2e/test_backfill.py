"""Backfills, as a deployment and as a command."""

from datetime import timedelta

import pandas as pd

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.services import run_deployment
from support.workspaces import FIRST_DAY, create_mlflow_client, read_lists


def test_backfill_reproduces_past_lists(cli, up, trained_shop, retrained_shop):
    shop = retrained_shop
    last_day = FIRST_DAY + timedelta(1)
    live_lists = read_lists(shop)
    registered_model = create_mlflow_client(shop).get_registered_model("shop-recsys")
    parameters = {
        "workspace": str(shop.workspace.root),
        "start": str(FIRST_DAY),
        "end": str(last_day),
        "horizon_days": 7,
    }
    run = run_deployment(up.prefect, "backfill/backfill", parameters=parameters)
    assert run["state_name"] == "Completed", run["state"]["message"]
    first_file, last_file = (
        shop.workspace.backfill_directory / f"{day}/lists.parquet" for day in (FIRST_DAY, last_day)
    )
    expected = pd.read_parquet(trained_shop.workspace.root / "lists.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(first_file), expected.assign(model_version=0), check_dtype=False
    )
    assert read_lists(shop).equals(live_lists)
    assert create_mlflow_client(shop).get_registered_model("shop-recsys") == registered_model

    expected_bytes = last_file.read_bytes()
    modified_time = first_file.stat().st_mtime_ns
    last_file.unlink()
    arguments = ("backfill", "--from", FIRST_DAY, "--to", last_day, "--horizon-days", 7)
    assert "1 of 2 days" in cli(*arguments, cwd=shop.directory).stderr
    assert last_file.read_bytes() == expected_bytes
    assert "--force" in cli(*arguments, cwd=shop.directory).stderr
    assert first_file.stat().st_mtime_ns == modified_time


def test_backfill_error_names_valid_days(cli, retrained_shop):
    arguments = ("backfill", "--from", DEFAULT_END_DATE, "--to", "2030-01-01")
    result = cli(*arguments, cwd=retrained_shop.directory, code=1)
    assert f"{DEFAULT_END_DATE - timedelta(39)} to {DEFAULT_END_DATE}" in result.stderr
