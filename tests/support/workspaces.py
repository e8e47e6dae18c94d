"""Helpers for workspaces that end-to-end tests fill through the `cli` fixture."""

import shutil
from datetime import timedelta

import pandas as pd

from recsys.core.workspace.run_log import RunLog
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.services import get_sqlite_url
from support.shop import MINIMAL_TRAINING_TOML, Shop

FIRST_DAY = DEFAULT_END_DATE - timedelta(8)  # the as-of date of `trained_shop`
# A new horizon makes the next trained version the champion, whatever its score.
RETRAINING_SETTINGS = MINIMAL_TRAINING_TOML + "horizon_days = 6\n"


def copy_shop(source_directory, target_directory):
    shutil.copytree(source_directory, target_directory, dirs_exist_ok=True)
    return Shop(target_directory)


def write_settings(shop, text):
    shop.workspace.settings_file.write_text(text)


def read_lists(shop, table_name="recommendations"):
    """Return a table of the workspace's live lists."""
    rows = pd.read_sql(f"SELECT * FROM {table_name}", get_sqlite_url(shop.workspace.lists_file))
    return rows.drop(columns="row_id", errors="ignore")  # a released workspace has none


def get_last_run(shop):
    return RunLog(shop.workspace).runs[0]


def create_mlflow_client(shop):
    from mlflow import MlflowClient

    uri = get_sqlite_url(shop.workspace.mlflow_directory / "mlflow.db")
    return MlflowClient(uri, uri)


def find_monitoring_run(shop):
    [run] = create_mlflow_client(shop).search_runs(["1"], "tags.kind = 'monitoring'")
    return run
