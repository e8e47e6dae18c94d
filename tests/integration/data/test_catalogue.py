"""The catalogue decides what is for sale, from the file to the outputs."""

import pandas as pd
import pytest

from recsys.core.errors import InputError
from recsys.data.history.loader.join_checks import check_joins
from recsys.operations.erasure.workflow import erase_customer
from recsys.outputs import email_export
from recsys.outputs.files import write_csv
from recsys.recommenders.methods.best_sellers import BestSellers
from support.catalogues import CATALOGUES, CUSTOMERS, SOLD, WOOCOMMERCE, get_available_ids
from support.histories import build_history, build_purchase_log
from support.native_rows import write_file
from support.scoring import score_in_memory

VARIANT_PRODUCTS = "id,parent,category\ntee,,tops\ntee-s,tee,\ntee-m,tee,\ncap-s,cap,hats\ncap-m,cap,hats\nmug,,home\njam,,home\n"


def build_outputs(*tables, **options):
    """Return the best-sellers' output tables for the arguments of `build_history`."""
    return score_in_memory(BestSellers(), build_history(*tables, **options)).shop_tables


def group_by_customer(outputs):
    lists = outputs["recommendations"].astype("str")
    return lists.groupby("customer_id").product_id.agg(set).to_dict()


def assert_published_products_available(history, catalogue):
    assert get_available_ids(history) == {
        f"YES-{n}" for n in range(1, 9) if f"YES-{n}" in catalogue
    }
    check_joins(history)


@pytest.mark.parametrize("name", CATALOGUES)
def test_platform_export_decides_availability(shop, name):
    shop.ingest(build_purchase_log(c=SOLD), products=shop.write_file(CATALOGUES[name], name))
    assert_published_products_available(shop.load_history(), CATALOGUES[name])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", CATALOGUES)
def test_reencoded_export_decides_availability(tmp_path, name, encoding):
    file = write_file(tmp_path / name, CATALOGUES[name].replace("\n", "\r\n").encode(encoding))
    assert_published_products_available(
        build_history(build_purchase_log(c=SOLD), file), CATALOGUES[name]
    )


def test_mass_exclusion_warning_is_overridable(shop):
    products = "id,Hidden\na,yes\nb,yes\n"
    assert "hidden withholds 2" in str(
        shop.ingest(build_purchase_log(x="a"), products=products).warnings[0]
    )
    shop.configure(input={"skip_columns": ["hidden"], "accept_lost_status": True})
    shop.ingest(products=products)
    assert get_available_ids(shop.load_history()) == {"a", "b"}


def test_status_column_applies_only_to_its_file(shop):
    shop.write_file("id\na\n", "range/one.csv")
    directory = shop.write_file("id,status\nb,active\nc,draft\n", "range/two.csv").parent
    shop.ingest(build_purchase_log(x="a"), products=directory)
    assert get_available_ids(shop.load_history()) == {"a", "b"}


def test_early_backfill_excludes_unpublished_product(shop):
    events = build_purchase_log(ann=["rye", "draft"]) + "2024-01-05,bob,pie,purchase,,,\n"
    shop.ingest(events, products="id,status\nrye,active\npie,active\ndraft,draft\n")
    tables = score_in_memory(BestSellers(), shop.load_history("2024-01-03")).shop_tables
    assert tables["fallback"].product_id.tolist() == ["rye"]


def test_woocommerce_unknown_language_is_rejected(shop):
    with pytest.raises(InputError, match="WooCommerce"):
        shop.ingest(products="ID,Tyyppi,Nimi,Julkaistu\n1,simple,Lapio,-1\n")


@pytest.mark.parametrize("customer_id", ["ann@EXAMPLE.com", "7001"])
def test_erasure_covers_every_id(shop, customer_id):
    log = build_purchase_log(**{"ann@example.com": "a", "bob@example.com": "a"})
    shop.ingest(log, customers=CUSTOMERS)
    erase_customer(customer_id, shop.workspace, shop.settings)
    shop.ingest(log, customers=CUSTOMERS)
    assert shop.load_history().customers.tolist() == ["bob@example.com"]


def test_delisted_product_requires_partial_catalogue():
    log = build_purchase_log(
        **{name: ["GONE", "bun"] for name in "abcd"}, e=["GONE"], f=["rye"], g=["pie"]
    )
    products = "id\nbun\nrye\npie\n"
    assert not any("GONE" in table.to_csv() for table in build_outputs(log, products).values())
    outputs = build_outputs(log, products, catalogue={"partial": True})
    assert outputs["fallback"].product_id[0] == "GONE"


def test_exclusions_accept_alternate_product_key(tmp_path):
    outputs = build_outputs(
        build_purchase_log(c=["12"]),
        write_file(tmp_path / "products.csv", WOOCOMMERCE),
        stock="sku,stock\nYES-1,0\nNO-1,5\n",
        rules={"blocked_products": ["YES-2"], "blocked_categories": ["wear"]},
    )
    assert outputs["fallback"].product_id.tolist() == ["12"]


def test_marketing_requires_consent(tmp_path):
    log = build_purchase_log(
        **{f"{name}@example.com": "a" for name in ("ann", "bob", "eve")}, x="b"
    )
    history = build_history(log, customers=CUSTOMERS, outputs={"audiences": ["b"]})
    recommendations = score_in_memory(BestSellers(), history)
    write_csv(email_export.iter_email_chunks(recommendations, history), tmp_path / "mail.csv")
    assert pd.read_csv(tmp_path / "mail.csv").customer_id.tolist() == ["ann@example.com"]
    assert recommendations.shop_tables["audiences"].customer_id.tolist() == ["ann@example.com"]
    assert recommendations.main_list_table.customer_id.nunique() == 4


def test_repeat_exclusion_uses_owned_products():
    log = build_purchase_log(a=["tee-s", "cap-m", "mug"], b=["tee-m", "cap-s", "jam"])
    outputs = build_outputs(
        log + "2024-01-02,a,mug,return,,,\n", VARIANT_PRODUCTS, repeats="exclude"
    )
    assert group_by_customer(outputs) == {"a": {"jam"}, "b": {"mug"}}


def test_shared_lists_name_parent_products():
    log = build_purchase_log(a=["tee-s", "mug"], b=["tee-m", "mug"], c=["tee-m", "cap-s"])
    outputs = build_outputs(log, VARIANT_PRODUCTS)
    assert outputs["fallback"].product_id.tolist() == ["tee", "mug", "cap", "jam"]
    assert set(outputs["similar_products"].product_id) == {"tee", "mug", "cap", "jam"}
    blocklisted_outputs = build_outputs(
        log, VARIANT_PRODUCTS, rules={"blocked_categories": ["tops"]}
    )
    assert blocklisted_outputs["fallback"].product_id.tolist() == ["mug", "cap", "jam"]


def test_customer_gets_stock_of_their_store():
    outputs = build_outputs(
        build_purchase_log(unlisted="xyz"),
        customers="id,store\nnorth,n\nsouth,S\nonline,\nlost,Mars\n",
        stock="sku,store,stock\nx,N,1\nx,S,0\ny,S,1\nz,N,1\nz,S,1\nz,W,2\n",
        repeats="allow",
    )
    assert group_by_customer(outputs) == {
        "north": {"x", "z"},
        "south": {"y", "z"},
        "online": {"x", "y", "z"},
        "unlisted": {"x", "y", "z"},
        "lost": {"z"},
    }
