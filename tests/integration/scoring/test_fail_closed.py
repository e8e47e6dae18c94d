"""Corrupt products, stock and customers files never make an ineligible product eligible."""

import os

import pytest

from recsys.core.errors import InputError
from recsys.recommenders.methods.best_sellers import BestSellers
from support.corrupt_tables import SETTINGS, CorruptShop
from support.histories import build_purchase_log
from support.scoring import score_in_memory


def ingest_and_score(shop, corrupt_shop):
    shop.configure(**SETTINGS).ingest(corrupt_shop.log, **corrupt_shop.files)
    return score_in_memory(BestSellers(), shop.load_history()).shop_tables


def test_intact_files_list_eligible_products(shop):
    intact_shop = CorruptShop(seed=0, damage_count=0)
    intact_shop.check_all_permitted_are_listed(ingest_and_score(shop, intact_shop))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_SEEDS", 12))))
def test_corrupt_files_fail_closed(shop, seed):
    corrupt_shop = CorruptShop(seed, damage_count=5)
    corrupt_shop.check_only_permitted_are_listed(ingest_and_score(shop, corrupt_shop))


def test_unreadable_price_keeps_other_values(shop):
    products = "id,category,price,stock\na,tobacco,POA,5\nb,bread,POA,0\nc,bread,POA,5\n"
    shop.configure(rules={"blocked_categories": ["tobacco"]})
    summary = shop.ingest(build_purchase_log(x=["a", "b"]), products=products)
    fallback = score_in_memory(BestSellers(), shop.load_history()).fallback_table
    assert fallback.product_id.tolist() == ["c"]
    warning = summary.warnings[0]
    assert warning.code == "unreadable_cells"
    assert "price cannot be read in 3 of its rows, first on line 2" in str(warning)


def test_unreadable_stock_ids_fail_closed(shop):
    for sold_out_id in ("b", "#REF!"):
        stock = f"sku,store,stock\na,N,1\na,S,1\nc,N,1\n{sold_out_id},N,0\n{sold_out_id},S,0\n"
        shop.ingest(build_purchase_log(x=["a", "b"]), stock=stock)
        assert shop.load_history().on_offer.tolist() == [True, False]


def test_invalid_quantity_fails_closed(shop):
    shop.ingest(build_purchase_log(x=["a"]), products="id,qty\na,0E+00\nb,about 3\nc,2E+00\n")
    assert shop.load_history().on_offer.tolist() == [False, False, True]


@pytest.mark.parametrize(("table", "column"), [("products", "active"), ("customers", "consent")])
def test_dropped_eligibility_column_is_rejected(shop, table, column):
    shop.ingest(build_purchase_log(a=["a"]), **{table: f"id,{column}\na,no\n"})
    with pytest.raises(InputError) as raised:
        shop.ingest(**{table: "id\na\n"})
    assert raised.value.code == "lost_column"


def test_stock_column_of_text_is_rejected(shop):
    with pytest.raises(InputError) as raised:
        shop.ingest(products="id,stock\na,beef\nb,chicken\nc,fish\n")
    assert raised.value.code == "unreadable_stock"
