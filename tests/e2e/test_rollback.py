"""`recsys rollback`, and the hold on promotions that follows it."""

import shutil

import pandas as pd

from recsys.core.workspace.run_log import RunLog
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.histories import HEADER
from support.shop import MINIMAL_TRAINING_TOML, Shop, build_recent_log
from support.workspaces import (
    create_mlflow_client,
    find_monitoring_run,
    get_last_run,
    read_lists,
    write_settings,
)


def check_rollback_is_reported(cli, shop):
    notice = f"version 2 was rolled back on {DEFAULT_END_DATE}"
    assert shop.workspace.report_file.read_text().count(notice) == 2  # the banner and the trend
    assert notice in cli("status", cwd=shop.directory).stdout
    monitoring = find_monitoring_run(shop).data
    assert notice in monitoring.tags["mlflow.note.content"]
    assert monitoring.metrics["model_version"] == 1
    assert monitoring.metrics["rolled_back_version"] == 2
    client = create_mlflow_client(shop)
    restored, rolled_back = (client.get_model_version("shop-recsys", number) for number in "12")
    assert restored.description.startswith(
        f"Restored as champion on {DEFAULT_END_DATE}, when version 2"
    )
    assert rolled_back.description.startswith(f"Rolled back on {DEFAULT_END_DATE}, to version 1")


def test_rollback_restores_moved_workspace(cli, retrained_shop, tmp_path):
    shop = Shop(retrained_shop.directory.rename(tmp_path / "moved here? #%20é"))
    cli("score", "--top-k", 3, cwd=shop.directory)
    cli("rollback", cwd=shop.directory)
    exported = pd.read_parquet(shop.workspace.root / "lists.parquet")
    assert set(read_lists(shop).model_version) == set(exported.model_version) == {1}
    assert set(exported.as_of) == {str(DEFAULT_END_DATE)}
    assert exported["rank"].max() == 10  # the top_k that version 1 published with
    check_rollback_is_reported(cli, shop)

    shop.write_file(HEADER + f"{DEFAULT_END_DATE} 09:00,C00001,P001,purchase,1,3,x\n", "more.csv")
    cli("run", "more.csv", cwd=shop.directory)
    cli("train", cwd=shop.directory)
    assert "is held until" in get_last_run(shop).training.promotion_summary
    assert set(read_lists(shop).model_version) == {1}
    assert "version 1, trained as of" in cli("status", cwd=shop.directory).stdout
    assert "no earlier champion" in cli("rollback", cwd=shop.directory, code=1).stderr


def test_rollback_restores_publication_options(cli, trained_shop):
    shop = trained_shop
    original_lists = read_lists(trained_shop)
    write_settings(shop, MINIMAL_TRAINING_TOML)
    arguments = ("run", "--repeats", "exclude", "--top-k", 3)
    cli(*arguments, cwd=shop.directory)
    cli(*arguments, "--output", "new.csv", cwd=shop.directory)
    ad_hoc_bytes = (shop.directory / "new.csv").read_bytes()
    assert set(read_lists(shop).model_version) == {2}

    write_settings(
        shop, MINIMAL_TRAINING_TOML + 'outputs.database = "sqlite:///no/such/dir/shop.db"'
    )
    cli("rollback", cwd=shop.directory, code=1)
    assert read_lists(shop).equals(original_lists)
    assert (shop.directory / "new.csv").read_bytes() == ad_hoc_bytes
    assert "not delivered everywhere" in cli("status", "--check", cwd=shop.directory, code=1).stdout

    write_settings(shop, MINIMAL_TRAINING_TOML)
    result = cli("forget", "C00001", cwd=shop.directory, code=1)
    assert "outputs.database: lists went to" in result.stderr
    assert "C00001" not in set(read_lists(shop).customer_id)


def test_rollback_in_copy_preserves_original(cli, trained_shop, tmp_path):
    shop = trained_shop
    live_file = trained_shop.directory / "live.csv"
    write_settings(shop, MINIMAL_TRAINING_TOML)
    cli("run", "--repeats", "exclude", cwd=shop.directory)
    cli("run", "--repeats", "exclude", "--output", "live.csv", cwd=shop.directory)
    write_settings(shop, MINIMAL_TRAINING_TOML + 'repeats = "exclude"')
    live_bytes = live_file.read_bytes()
    workspace_copy = shutil.copytree(shop.workspace.root, tmp_path / "copy")
    cli("rollback", "--workspace", workspace_copy, cwd=shop.directory)
    assert live_file.read_bytes() == live_bytes
    cli("rollback", cwd=shop.directory)
    assert set(pd.read_csv(live_file).model_version) == {1}


def test_rollback_follows_manual_alias_changes(cli, shop):
    shop.write_file(build_recent_log(), "log.csv")
    cli("run", "log.csv", cwd=shop.directory)
    cli("train", cwd=shop.directory)  # version 2, which the gate rejects
    client = create_mlflow_client(shop)
    client.set_registered_model_alias("shop-recsys", "champion", "2")
    assert "from version 1 to 2" in cli("score", cwd=shop.directory).stderr
    assert "version 1 took its place" in cli("rollback", cwd=shop.directory).stderr

    write_settings(shop, "horizon_days = 3\nseed = 1")
    cli("train", cwd=shop.directory)
    assert RunLog(shop.workspace).champion.model_version == 3
    assert "rolled back" not in cli("status", "--check", cwd=shop.directory).stdout
    cli("rollback", cwd=shop.directory)
    cli("run", cwd=shop.directory)
    assert get_last_run(shop).training is None  # the hold prevents it

    client.delete_registered_model_alias("shop-recsys", "champion")
    assert "as there is no champion" in cli("run", cwd=shop.directory).stderr
    assert get_last_run(shop).training.model_version == 4
