"""Runs on a real Dask cluster whose workers and scheduler are killed."""

import subprocess

import pandas as pd

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.services import (
    build_environment,
    get_sqlite_url,
    inject_scheduler_crash,
    inject_worker_crash,
    run_dask_cluster,
)
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import RETRAINING_SETTINGS, read_lists, write_settings

BACKFILL_ARGUMENTS = (
    "backfill",
    "--from",
    str(DEFAULT_END_DATE),
    "--to",
    str(DEFAULT_END_DATE),
    "--force",
)


def check_backfill_switches_prefect_server(shop):
    """Check that a worker that reported to the server of `cli` reports to a new run's server."""
    command = ["recsys", *BACKFILL_ARGUMENTS]
    subprocess.run(command, cwd=shop.directory, env=build_environment(), check=True)
    backfilled = pd.read_parquet(
        shop.workspace.backfill_directory / f"{DEFAULT_END_DATE}/lists.parquet"
    )
    assert backfilled.product_id.tolist() == read_lists(shop).product_id.tolist()
    tasks = pd.read_sql(
        "SELECT * FROM task_run", get_sqlite_url(shop.workspace.prefect_directory / "prefect.db")
    )
    assert tasks.set_index("name").state_name[f"Backfill {DEFAULT_END_DATE}"] == "Completed"


def test_cluster_crashes_preserve_lists(cli, trained_shop, retrained_shop):
    shop = trained_shop
    with run_dask_cluster(shop.directory, build_environment()) as cluster:
        settings = RETRAINING_SETTINGS + f'dask_scheduler = "{cluster.address}"\n'
        write_settings(shop, settings)
        inject_worker_crash(cluster.client)
        cli("run", "next.csv", cwd=shop.directory)
        assert len(cluster.client.nthreads()) == 1
        assert read_lists(shop).equals(read_lists(retrained_shop))
        check_backfill_switches_prefect_server(shop)
        backfill_file = shop.workspace.backfill_directory / f"{DEFAULT_END_DATE}/lists.parquet"
        backfill_bytes = backfill_file.read_bytes()

        write_settings(shop, settings + "dask_wait_minutes = 0.01\n")
        inject_worker_crash(cluster.client)
        for case in ("the last worker crashes in its task", "there is no worker at the start"):
            result = cli(*BACKFILL_ARGUMENTS, cwd=shop.directory, code=1)
            assert "no worker for 0.01 minutes" in result.stderr, case

        write_settings(shop, settings)
        inject_scheduler_crash(cluster.client)
        result = cli(*BACKFILL_ARGUMENTS, cwd=shop.directory, code=1)
        assert "Dask scheduler" in result.stderr.splitlines()[-1]
    assert backfill_file.read_bytes() == backfill_bytes


def test_score_tolerates_worker_crash(cli, trained_shop):
    shop = trained_shop
    expected_lists = read_lists(trained_shop)
    with run_dask_cluster(shop.directory, build_environment()) as cluster:
        inject_worker_crash(cluster.client, is_immediate=True)
        write_settings(shop, MINIMAL_TRAINING_TOML + f'dask_scheduler = "{cluster.address}"\n')
        cli("score", cwd=shop.directory)
        assert len(cluster.client.nthreads()) == 1
    assert read_lists(shop).equals(expected_lists)
