"""The files for Shopify's and WooCommerce's product importers."""

import pandas as pd
import pytest

from support.histories import build_history, build_purchase_log
from support.scoring import build_history_from_files, export_best_sellers

METAFIELD = "product.metafields.shopify--discovery--product_recommendation"
RELATED = f"Related products ({METAFIELD}.related_products)"
COMPLEMENTARY = f"Complementary products ({METAFIELD}.complementary_products)"
SHOPIFY = f"""Handle,Title,Option1 Value,Variant SKU,Variant Price,Image Src,Status,{COMPLEMENTARY}
tee,Red tee,S,T-S,12,https://cdn.example/t.jpg,active,
tee,,M,T-M,10,,,
cap,Red cap,Default Title,CAP,8,,active,
mug,Blue mug,Default Title,MUG,5,,active,tee
pen,Blue pen,Default Title,PEN,2,,active,
ink,-Blue (ink),Default Title,INK,2,,active,
old,Red hat,Default Title,OLD,2,,draft,
"""
WOOCOMMERCE = """ID,Type,SKU,Name,Published,Regular price,Parent,Upsells,Cross-sells
11,variable,TEE,Red tee,1,,,,
12,variation,T-S,Red tee - S,1,12,id:11,,
13,variation,T-M,Red tee - M,1,10,id:11,,
14,simple,CAP,Red cap,1,8,,,
15,simple,MUG,Blue mug,1,5,,,"TEE,CAP"
16,simple,PEN,Blue pen,1,2,,,
17,simple,INK,Blue ink,1,2,,,
18,simple,OLD,Red hat,0,2,,,
"""
BASKETS = {f"c{n}": [["T-S", "T-M"][n % 2], "CAP"] for n in range(8)}
BASKETS |= {f"d{n}": ["PEN", "INK"] for n in range(8)} | {"e": ["MUG"]}


def test_shopify_export_uses_handles(tmp_path):
    url = "https://shop.example/products/{handle}"
    outputs = {"shopify": "s.csv", "files": ["l.csv"], "product_url": url}
    history = build_history_from_files(
        build_purchase_log(**BASKETS), {"products": SHOPIFY}, outputs=outputs
    )
    rows = export_best_sellers(history, tmp_path, "s.csv").set_index("Handle")
    assert list(rows) == ["Title", RELATED, COMPLEMENTARY]
    titles = {"tee": "Red tee", "cap": "Red cap", "mug": "Blue mug", "pen": "Blue pen"}
    assert rows.Title.to_dict() == titles
    assert rows[COMPLEMENTARY].to_dict() == {"tee": "cap", "cap": "tee", "mug": "tee", "pen": "ink"}
    assert set(rows[RELATED]["mug"].split("; ")) == {"pen", "ink"}

    products = pd.read_csv(tmp_path / "l.products.csv", dtype=str).set_index("product_id")
    expected = ["Red tee", "https://shop.example/products/tee", "https://cdn.example/t.jpg", "10"]
    assert products.loc["tee", ["name", "url", "image", "price"]].tolist() == expected
    assert products.parent_id["T-S"] == "tee"
    assert "OLD" not in products.index


def test_woocommerce_export_uses_parent_ids(tmp_path):
    history = build_history_from_files(
        build_purchase_log(**BASKETS), {"products": WOOCOMMERCE}, outputs={"woocommerce": "w.csv"}
    )
    rows = export_best_sellers(history, tmp_path, "w.csv").set_index("ID")
    assert list(rows) == ["Upsells", "Cross-sells"]
    expected = {"11": "id:14", "14": "id:11", "15": "TEE,CAP", "16": "id:17", "17": "id:16"}
    assert rows["Cross-sells"].to_dict() == expected
    assert set(rows.Upsells["15"].split(", ")[:2]) == {"id:16", "id:17"}


@pytest.mark.parametrize(("blocklist", "expected"), [(["14"], "TEE"), (["11", "14"], "")])
def test_existing_value_drops_ineligible_products(tmp_path, blocklist, expected):
    history = build_history_from_files(
        build_purchase_log(**BASKETS),
        {"products": WOOCOMMERCE},
        outputs={"woocommerce": "w.csv"},
        rules={"blocked_products": blocklist},
    )
    rows = export_best_sellers(history, tmp_path, "w.csv").set_index("ID")
    assert rows["Cross-sells"]["15"] == expected


def test_exports_are_empty_for_other_catalogue(tmp_path):
    outputs = {"shopify": "s.csv", "woocommerce": "w.csv"}
    products = "id,title\n1,Red tee\n2,Red cap\n"
    history = build_history(build_purchase_log(ann=["1", "2"]), products, outputs=outputs)
    assert export_best_sellers(history, tmp_path, "s.csv").empty
    assert pd.read_csv(tmp_path / "w.csv").empty


def test_numeric_cross_sells_pass_through(tmp_path):
    rows = [f"{n},simple,{1000 + n},Item {n},1,5,,,1001\n" for n in range(1, 40)]
    products = "ID,Type,SKU,Name,Published,Regular price,Parent,Upsells,Cross-sells\n"
    products += "".join(rows) + '40,simple,1040,Item,1,5,,,"1001, 1002"\n'
    history = build_history_from_files(
        build_purchase_log(ann=["1001"]), {"products": products}, outputs={"woocommerce": "w.csv"}
    )
    rows = export_best_sellers(history, tmp_path, "w.csv").set_index("ID")
    assert rows["Cross-sells"]["40"] == "1001, 1002"
