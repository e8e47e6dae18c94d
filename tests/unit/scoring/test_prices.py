"""The prices in the products table."""

from recsys.scoring.tables.products import build_product_table
from support.histories import build_purchase_log
from support.scoring import build_history_from_files


def test_product_table_has_current_prices():
    products = """\
    ID,Type,SKU,Published,Regular price,Sale price,Date sale price starts,Date sale price ends,Parent
    1,simple,A,1,9,1,,2023-12-31 23:59:59,
    2,simple,B,1,9,2,2024-01-02 0:00:00,2024-01-02 23:59:59,
    3,simple,C,1,9,3,2024-01-03,,
    4,variable,D,1,,,,,
    5,variation,E,1,9,5,,,id:4
    """
    history = build_history_from_files(build_purchase_log(ann=["A", "B"]), {"products": products})
    table = build_product_table(history, history.on_offer)
    prices = table.set_index("product_id").price.to_dict()
    assert prices == {"A": 9, "B": 2, "C": 9, "D": 5, "E": 5}


def test_parent_rows_require_variants():
    products = "sku,name,title,price\nA,Rye,Rye loaf,3\nB,Tea,Green tea,2\n"
    history = build_history_from_files(build_purchase_log(ann=["A", "B"]), {"products": products})
    assert build_product_table(history, history.on_offer).product_id.tolist() == ["A", "B"]
