"""A shop's custom candidate sources and features, named in a workspace's settings."""

import shutil
import tomllib
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import recsys
from support import custom_plugins
from support.services import build_environment, get_sqlite_url, run_dask_cluster
from support.shared_directory import build_shared_directory
from support.shop import Shop

SETTINGS = """\
methods.fm.epochs = 1
methods."shop_plugins:Regulars".skip = ["P000"]
[training]
windows = 1
max_trees = 10
features = ["shop_plugins:name_length", "shop_plugins:variety", "shop_plugins:interest_today"]
sources = { "shop_plugins:Regulars" = 20, buy_again = false }
"""


def read_published_lists(shop):
    return pd.read_sql("SELECT * FROM recommendations", get_sqlite_url(shop.workspace.lists_file))


@pytest.fixture
def plugin_shop(cli, small_bakery, tmp_path_factory, tmp_path):
    """Return a copy of a workspace with plug-ins, after one `recsys run`."""

    def run_pipeline(directory):
        shop = Shop(directory)
        shop.write_file(
            Path(custom_plugins.__file__).read_text(), "workspace/plugins/shop_plugins.py"
        )
        shop.workspace.settings_file.write_text(SETTINGS)
        products = shop.write_file(small_bakery.products)
        cli("run", shop.write_file(small_bakery.events), "--products", products, cwd=directory)

    directory = build_shared_directory(tmp_path_factory, "plugin-shop", run_pipeline)
    shutil.copytree(directory / "workspace", tmp_path / "workspace")
    return Shop(tmp_path)


def test_plugin_lists_match_across_interfaces(plugin_shop, small_bakery):
    workspace = recsys.Workspace(plugin_shop.workspace.root)
    expected = read_published_lists(plugin_shop)
    assert "Your usual" in set(expected.reason)
    history = recsys.History.from_frames(
        small_bakery.events, small_bakery.products, **tomllib.loads(SETTINGS)
    )
    uri = get_sqlite_url(plugin_shop.workspace.mlflow_directory / "mlflow.db")
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    for lists in (
        workspace.champion().recommend(),
        recsys.Ranker().fit(history).recommend(),
        mlflow.pyfunc.load_model("models:/shop-recsys@champion").predict(small_bakery.events),
    ):
        pd.testing.assert_frame_equal(lists, expected[list(lists)], check_dtype=False, atol=1e-4)


def test_compare_accepts_plugin(cli, plugin_shop):
    spec = "shop_plugins:Regulars:half_life=9"
    cli("compare", spec, "best_sellers", "--windows", 1, cwd=plugin_shop.directory)
    leaderboard = pd.read_csv(plugin_shop.workspace.comparison_directory / "standings.csv")
    assert leaderboard.method[0] == spec


def test_changed_plugin_retrains_on_cluster(cli, plugin_shop):
    workspace = plugin_shop.workspace
    previous_lists = read_published_lists(plugin_shop)
    (workspace.plugin_directory / "helper.py").write_text("SCALE = 2\n")
    with run_dask_cluster(plugin_shop.directory, build_environment(), workers=1) as cluster:
        workspace.settings_file.write_text(f'dask_scheduler = "{cluster.address}"\n{SETTINGS}')
        assert "shop_plugins" in cli("run", cwd=plugin_shop.directory).stderr
    assert read_published_lists(plugin_shop).equals(previous_lists.assign(model_version=2))


def test_missing_plugin_fails_scoring(cli, plugin_shop):
    (plugin_shop.workspace.plugin_directory / "shop_plugins.py").unlink()
    assert "'shop_plugins:" in cli("score", cwd=plugin_shop.directory, code=1).stderr
