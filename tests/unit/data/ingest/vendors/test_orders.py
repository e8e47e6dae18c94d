"""Vendors' exports, which need no settings."""

import json
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.ingest.readers.dispatch import is_data_file
from recsys.data.store.schema import ORDER_REVERSED_AT
from support.native_rows import parse_events, read_raw_rows, select_events, write_file
from support.source_samples import (
    EXPORT_COLUMNS,
    EXPORTS,
    SHOPIFY_ORDERS,
    WOOCOMMERCE_ORDERS,
    WOOCOMMERCE_REFUNDS,
    WOOCOMMERCE_REST_ORDERS,
)


@pytest.mark.parametrize("name", EXPORTS)
def test_export_events(tmp_path, name):
    content, expected = EXPORTS[name]
    path = write_file(tmp_path / name, content)
    assert is_data_file(path)
    events = parse_events(path)
    assert select_events(events, *EXPORT_COLUMNS) == expected
    cancelled = [
        product
        for product, reversed_at in select_events(events, "product_id", ORDER_REVERSED_AT)
        if reversed_at
    ]
    assert cancelled == {"amazon.txt": ["B"], "french.csv": ["A"]}.get(name, [])


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.endswith(".csv")])
def test_export_saved_by_windows(name):
    content, expected = EXPORTS[name]
    saved = "Report\n\n" + content + content.partition("\n")[0] + "\n\n"
    events = parse_events(saved.replace("\n", "\r\n").encode("cp1252"))
    assert select_events(events, *EXPORT_COLUMNS) == expected


def test_export_with_mapped_column():
    events = parse_events(EXPORTS["etsy.csv"][0], input={"columns": {"product_id": "Listing ID"}})
    assert select_events(events, "product_id", "timestamp") == [
        ("501", datetime(2024, 3, 4)),
        ("502", datetime(2024, 3, 5)),
    ]


def test_shopify_orders():
    events = parse_events(SHOPIFY_ORDERS)
    cancelled_at = datetime(2024, 1, 9, 16)
    assert select_events(events, "customer_id", "product_id", ORDER_REVERSED_AT) == [
        ("ann@example.com", "RYE", None),
        ("ann@example.com", "Lemon tart", None),
        (None, "RYE", None),
        ("bob@example.com", "RYE", cancelled_at),
        ("bob@example.com", "PIE", cancelled_at),
    ]
    assert events["timestamp"][0].as_py() == datetime(2024, 1, 6, 3)


def test_woocommerce_orders():
    assert select_events(
        parse_events(WOOCOMMERCE_ORDERS),
        "customer_id",
        "product_id",
        "price",
        "name",
        ORDER_REVERSED_AT,
    ) == [
        ("7", "13", 3.8, "Rye | seeded", None),
        ("7", "15", None, "Tart", None),
        (None, "13", None, "Rye", None),
        ("8", "13", None, "Rye", datetime(2024, 1, 5, 12)),
    ]


def test_woocommerce_rest_orders():
    events = parse_events(json.dumps(WOOCOMMERCE_REST_ORDERS), "orders.json")
    assert select_events(events, "order_id", "product_id", ORDER_REVERSED_AT) == [
        ("10", "13", None),
        ("13", "13", datetime(2024, 1, 8, 10)),
    ]


def test_woocommerce_refunds():
    events = parse_events(json.dumps(WOOCOMMERCE_REFUNDS), "refunds.json")
    assert select_events(events, "event", "order_id", "product_id", "quantity") == [
        ("return", "10", "13", 2)
    ]


NAMES = st.text(st.characters(exclude_characters=":\0", codec="utf-8"), min_size=1).map(str.strip)


@settings(max_examples=10)
@given(st.lists(NAMES, min_size=1))
def test_woocommerce_arbitrary_names(names):
    items = [f"name:{name}|product_id:13|quantity:2" for name in names]
    orders = pd.DataFrame({"order_id": 1, "line_item_1": items})
    rows = read_raw_rows(orders.to_csv(index=False, quoting=1).encode()).to_pydict()
    assert (rows["name"], set(rows["product_id"]), set(rows["quantity"])) == (names, {"13"}, {"2"})


PLATFORM_ORDERS = {
    "wix": """\
        Order number,Date created,Time,Contact email,Item,Variant,SKU,Qty,Quantity refunded,Price,Payment status,Total
        501,"Mar 13, 2026",2:10:40 PM,Ann@example.com,Tea,Size:M,A,2,0,7.50,Paid,26.00
        501,"Mar 13, 2026",2:10:40 PM,Ann@example.com,B,,,1,1,11.00,Partially refunded,26.00
        """,
    "squarespace": """\
        Order ID,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku
        501,ann@example.com,PAID,26,3/13/2026 21:06,2,Tea,7.5,A
        501,,,,,1,Mug,11,B
        """,
    "ebay": """\
        ,,,,,,,,
        Sales Record Number,Order Number,Buyer Username,Item Number,Item Title,Custom Label,Quantity,Sold For,Sale Date
        1,501,ann@example.com,,,,3,US $26.00,Mar-13-26
        1,501,ann@example.com,4001,Tea,A,2,US $7.50,Mar-13-26
        1,501,ann@example.com,B,Mug,,1,US $11.00,Mar-13-26
        1,record(s) downloaded,
        Seller ID : shop""",
    "magento bundle": """\
        increment_id,created_at,customer_email,sku,qty_ordered,price,parent_item_id
        501,2026-03-13 10:00:00,ann@example.com,A-X-Y,2,7.5,
        501,2026-03-13 10:00:00,ann@example.com,X,2,0,1
        501,2026-03-13 10:00:00,ann@example.com,Y,2,0,1
        501,2026-03-13 10:00:00,ann@example.com,B,1,11,
        """,
}


@pytest.mark.parametrize("platform", PLATFORM_ORDERS)
def test_platform_orders(platform):
    events = parse_events(PLATFORM_ORDERS[platform])
    columns = ["order_id", "customer_id", "product_id", "quantity", "price"]
    assert select_events(events, *columns) == [
        ("501", "ann@example.com", "A", 2, 7.5),
        ("501", "ann@example.com", "B", 1, 11),
    ]
    assert {time.day for (time,) in select_events(events, "timestamp")} == {13}
    assert len(events[ORDER_REVERSED_AT].drop_null()) == (platform == "wix")


def test_empty_row_does_not_end_order():
    header, first_line, second_line = PLATFORM_ORDERS["squarespace"].split("\n")[:3]
    events = parse_events("\n".join([header, first_line, ",,,,,,,,", second_line]))
    assert select_events(events, "customer_id", "product_id") == [
        ("ann@example.com", "A"),
        ("ann@example.com", "B"),
    ]
