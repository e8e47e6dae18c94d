"""`recsys demo`, and later runs in its workspace."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from recsys.data.simulation import EXPORT_DIRECTORY_NAME
from recsys.data.simulation.bakery import Bakery
from support.services import get_sqlite_url
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import get_last_run, write_settings

STAGE_NAMES = {
    "Read",
    "Validate",
    "Store",
    "Propose",
    "Sample",
    "Build",
    "Train",
    "Evaluate",
    "Log",
    "Register",
    "Score",
    "Publish",
}


def test_demo_prints_short_summary(demo_directory):
    stdout = (demo_directory / "stdout.txt").read_text()
    stderr = (demo_directory / "stderr.txt").read_text()
    for text in ("Top 5 for C0", "simulated", "recsys run"):
        assert text in stdout
    assert "The ranker beats the best baseline" in stderr
    for text in ("Traceback", "Window from", "NDCG: accuracy"):
        assert text not in stdout + stderr


def test_demo_respects_vegan_diet(demo_shop):
    export_directory = demo_shop.workspace.root / EXPORT_DIRECTORY_NAME
    lists = pd.read_sql("recommendations", get_sqlite_url(demo_shop.workspace.lists_file))
    lists = lists.merge(pd.read_csv(export_directory / "customers.csv"), on="customer_id")
    lists = lists.merge(pd.read_csv(export_directory / "products.csv"), on="product_id")
    assert set(lists.vegan[lists.diet == "vegan"]) == {"yes"}


def test_demo_writes_only_its_workspace(demo_shop):
    assert demo_shop.workspace.report_file.exists()
    assert [path.name for path in demo_shop.directory.iterdir()] == ["workspace"]


def test_demo_stages_are_completed_prefect_tasks(demo_shop):
    database_url = get_sqlite_url(demo_shop.workspace.prefect_directory / "prefect.db")
    tasks = pd.read_sql("SELECT name, state_name FROM task_run", database_url)
    assert set(tasks.state_name) == {"Completed"}
    assert {name.split()[0] for name in tasks.name} >= STAGE_NAMES
    assert "Train the factorization machine" in set(tasks.name)


@pytest.mark.parametrize("days_ago", [1, 200])
def test_demo_simulates_missing_days(cli, demo_shop, shop, days_ago):
    today = datetime.now(UTC).date()
    write_settings(shop, MINIMAL_TRAINING_TOML + demo_shop.workspace.settings_file.read_text())
    export_directory = shop.workspace.root / EXPORT_DIRECTORY_NAME
    Bakery(end_date=today - timedelta(days_ago)).write_exports(export_directory)
    stored_count = shop.ingest(export_directory / "logs").counts["events"].stored
    cli("run", "--as-of", today, cwd=shop.directory)
    assert get_last_run(shop).publication.customer_count == 1000
    assert len(shop.read_events()) > stored_count
