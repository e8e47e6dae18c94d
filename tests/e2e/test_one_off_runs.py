"""Commands whose options differ from those of the live lists."""

import pandas as pd
import pytest

from recsys.core.workspace.run_log import RunLog
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import get_last_run, read_lists, write_settings


@pytest.fixture
def shop(trained_shop):
    write_settings(trained_shop, MINIMAL_TRAINING_TOML)
    return trained_shop


def check_live_state(shop, expected_lists):
    assert read_lists(shop).equals(expected_lists)
    assert RunLog(shop.workspace).champion.model_version == 1


def test_repeats_override_writes_only_output(cli, shop):
    live_lists = read_lists(shop)
    result = cli("run", "--repeats", "exclude", "--output", "new.csv", cwd=shop.directory)
    assert "the champion are unchanged" in result.stderr
    exported = pd.read_csv(shop.directory / "new.csv")
    assert len(exported) == len(live_lists)
    assert not exported.is_repeat.any()
    assert set(exported.model_version) == {0}
    check_live_state(shop, live_lists)


def test_top_k_override_writes_only_output(cli, shop):
    live_lists = read_lists(shop)
    cli("score", "--top-k", 3, "--output", "short.csv", cwd=shop.directory)
    assert pd.read_csv(shop.directory / "short.csv")["rank"].max() == 3
    check_live_state(shop, live_lists)


def test_horizon_override_keeps_champion(cli, shop):
    live_lists = read_lists(shop)
    cli("train", "--horizon-days", 3, cwd=shop.directory)
    assert "The champion stays" in get_last_run(shop).training.promotion_summary
    check_live_state(shop, live_lists)
