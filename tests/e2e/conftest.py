"""Workspaces that are built once for all workers. Each test gets a copy of its own."""

import shutil

import pandas as pd
import pytest

from support.services import run_without_home_directory
from support.shared_directory import build_shared_directory
from support.shop import MINIMAL_TRAINING_TOML, Shop
from support.workspaces import FIRST_DAY, RETRAINING_SETTINGS, copy_shop, write_settings


def build_shared_workspace(cli, shop, source_name, shared_directory):
    """Run the pipeline, then move the shop so that no copy can read files at its recorded paths."""
    cli("run", source_name, "--output", "workspace/lists.parquet", cwd=shop.directory)
    copy_shop(shop.directory, shared_directory)
    shutil.rmtree(shop.directory)


@pytest.fixture(scope="session")
def trained_directory(cli, small_bakery, tmp_path_factory):
    def build_workspace(directory):
        shop = Shop(tmp_path_factory.mktemp("first-run"))
        write_settings(shop, MINIMAL_TRAINING_TOML)
        events = small_bakery.events
        is_earlier = events.timestamp < pd.Timestamp(FIRST_DAY)
        shop.write_file(events[is_earlier], "log.csv")
        shop.write_file(events[~is_earlier], "next.csv")
        build_shared_workspace(cli, shop, "log.csv", directory)

    return build_shared_directory(tmp_path_factory, "trained-shop", build_workspace)


@pytest.fixture(scope="session")
def retrained_directory(cli, trained_directory, tmp_path_factory):
    def build_workspace(directory):
        shop = copy_shop(trained_directory, tmp_path_factory.mktemp("second-run"))
        write_settings(shop, RETRAINING_SETTINGS)
        build_shared_workspace(cli, shop, "next.csv", directory)

    return build_shared_directory(tmp_path_factory, "retrained-shop", build_workspace)


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """Return a directory with the `cwd/`, `stdout.txt` and `stderr.txt` of `recsys demo`."""

    def run_demo(directory):
        (directory / "cwd").mkdir()
        result = run_without_home_directory(
            "recsys", "demo", "--workspace", "workspace", cwd=directory / "cwd"
        )
        (directory / "stdout.txt").write_text(result.stdout)
        (directory / "stderr.txt").write_text(result.stderr)

    return build_shared_directory(tmp_path_factory, "demo", run_demo)


@pytest.fixture
def trained_shop(trained_directory, tmp_path):
    """Version 1, a ranker, has published FIRST_DAY. `next.csv` holds the next 8 days' events."""
    return copy_shop(trained_directory, tmp_path / "trained")


@pytest.fixture
def retrained_shop(retrained_directory, tmp_path):
    """`trained_shop` after a run on `next.csv`, in which version 2 has published its lists."""
    return copy_shop(retrained_directory, tmp_path / "retrained")


@pytest.fixture
def demo_shop(demo_directory, tmp_path):
    return copy_shop(demo_directory / "cwd", tmp_path / "demo")
