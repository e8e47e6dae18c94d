"""A list with `not_again_for_days`, through every command that reads or writes it."""

from datetime import timedelta

import pandas as pd

from recsys.lookup import list_for
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import (
    FIRST_DAY,
    find_monitoring_run,
    read_lists,
    write_settings,
)

ROTATING_LIST = "[lists.news]\nk = 4\nwhere = { price = { min = 3 } }\nnot_again_for_days = 7\n"
SECOND_DAY = FIRST_DAY + timedelta(1)
CUSTOMER_ID = "C00001"


def publish_day(cli, shop, day):
    """Run as of `day`, and return the product ids in the customer's rotating list."""
    cli("run", "next.csv", "--as-of", day, "--output", "out.csv", cwd=shop.directory)
    return [row["product_id"] for row in list_for(CUSTOMER_ID, shop.workspace.root, name="news")]


def check_explain(cli, shop, first_ids, second_ids):
    result = cli("explain", CUSTOMER_ID, first_ids[0], "--list", "news", cwd=shop.directory)
    assert f"it was on this list on {FIRST_DAY}" in result.stdout
    result = cli("explain", CUSTOMER_ID, "--list", "news", cwd=shop.directory)
    for rank, product_id in enumerate(second_ids, 1):
        assert f"{rank:2}. {product_id}" in result.stdout


def check_backfill_rotates(cli, shop):
    write_settings(shop, MINIMAL_TRAINING_TOML + ROTATING_LIST)
    cli("backfill", "--from", FIRST_DAY, "--to", SECOND_DAY, cwd=shop.directory)
    backfilled = pd.concat(
        pd.read_parquet(shop.workspace.backfill_directory / f"{day}/lists.news.parquet")
        for day in (FIRST_DAY, SECOND_DAY)
    )
    assert not backfilled.duplicated(["customer_id", "product_id"]).any()


def check_forget_erases_every_copy(cli, shop):
    cli("forget", CUSTOMER_ID, cwd=shop.directory)
    patterns = ("rotation/*/*", "backfill/*/*.news.*", "monitoring/*.parquet")
    paths = [path for pattern in patterns for path in shop.workspace.root.glob(pattern)]
    assert len(paths) == 6
    for path in paths:
        assert CUSTOMER_ID not in set(pd.read_parquet(path).customer_id), path
    assert CUSTOMER_ID not in (shop.directory / "out.news.csv").read_text()
    assert CUSTOMER_ID.encode() not in shop.workspace.lists_file.read_bytes()


def check_removed_list_is_cleared(cli, shop):
    write_settings(shop, MINIMAL_TRAINING_TOML)
    cli("score", "--as-of", SECOND_DAY, "--output", "out.csv", cwd=shop.directory)
    assert not (shop.directory / "out.news.csv").exists()
    assert read_lists(shop, "news").empty


def test_rotating_list_lifecycle(cli, trained_shop):
    shop = trained_shop
    write_settings(shop, MINIMAL_TRAINING_TOML + ROTATING_LIST)
    first_ids = publish_day(cli, shop, FIRST_DAY)
    second_ids = publish_day(cli, shop, SECOND_DAY)
    assert len({*first_ids, *second_ids}) == 8
    assert publish_day(cli, shop, SECOND_DAY) == second_ids
    assert find_monitoring_run(shop).data.metrics["lists/news/churn"] == 1
    check_explain(cli, shop, first_ids, second_ids)
    check_backfill_rotates(cli, shop)
    check_forget_erases_every_copy(cli, shop)
    check_removed_list_is_cleared(cli, shop)
