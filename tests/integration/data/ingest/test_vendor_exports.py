"""Ingestion of vendors' exports: returns, repeated orders, and orders in two files."""

import json
from datetime import datetime

from recsys.operations.report.data_summary import summarize_data
from support.histories import HEADER
from support.scoring import get_purchased_pairs
from support.shop import select_event_rows
from support.source_samples import (
    EXPORT_COLUMNS,
    EXPORTS,
    SEGMENT_MESSAGES,
    SHOPIFY_ORDERS,
    WOOCOMMERCE_ORDERS,
    WOOCOMMERCE_REFUNDS,
    WOOCOMMERCE_REST_ORDERS,
    to_json_lines,
    write_ga4_events,
)


def test_amazon_cancelled_line_is_returned(shop):
    shop.ingest(shop.write_file(EXPORTS["amazon.txt"][0], "exports/amazon.txt").parent)
    assert select_event_rows(shop, *EXPORT_COLUMNS) == [
        ("", "A", "purchase", 3, 8),
        ("", "B", "purchase", 1, 5),
        ("", "B", "return", 1, 5),
    ]


def test_shopify_orders_give_consent(shop):
    shop.ingest(
        "Name,Email,Financial Status,Accepts Marketing,Created at,"
        "Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku\n"
        "#1,yes@example.com,paid,yes,2024-01-05 10:00:00 +0100,1,Rye,5,RYE\n"
        "#1,yes@example.com,,,,1,Pie,5,PIE\n"
        "#2,no@example.com,paid,no,2024-01-06 10:00:00 +0100,1,Pie,5,PIE\n"
    )
    history = shop.load_history()
    assert history.customers[history.consents].tolist() == ["yes@example.com"]


def test_shopify_refund_applies_from_its_date(shop):
    counts = shop.ingest(SHOPIFY_ORDERS).counts["events"]
    unrefunded_pairs = {("ann@example.com", "RYE"), ("ann@example.com", "Lemon tart")}
    assert shop.read_events().timestamp[0] == datetime(2024, 1, 6, 3)
    assert get_purchased_pairs(shop.load_history()) == unrefunded_pairs
    assert get_purchased_pairs(shop.load_history("2024-01-08")) == unrefunded_pairs | {
        ("bob@example.com", "RYE"),
        ("bob@example.com", "PIE"),
    }
    assert counts.read == counts.stored == 5


def test_woocommerce_formats_are_deduplicated(shop):
    shop.ingest(WOOCOMMERCE_ORDERS)
    shop.ingest(shop.write_file(json.dumps(WOOCOMMERCE_REST_ORDERS), "orders.json"))
    assert (
        select_event_rows(shop, "order_id").count(("10",)) == 1
    )  # the newer export has one line of it
    assert get_purchased_pairs(shop.load_history()) == {("7", "13")}
    assert ("9", "13") in get_purchased_pairs(shop.load_history("2024-01-07"))


def test_woocommerce_order_is_replaced_whole(shop):
    for items in ("product_id:13,product_id:14", "product_id:15,"):
        shop.ingest(
            f"order_id,order_date,customer_id,line_item_1,line_item_2\n10,2024-01-05,7,{items}\n"
        )
    assert select_event_rows(shop, "product_id") == [("15",)]


def test_woocommerce_refund_applies_to_its_lines(shop):
    shop.ingest(HEADER + "2024-01-05,7,13,purchase,2,3,10\n2024-01-05,7,14,purchase,1,3,10\n")
    shop.ingest(shop.write_file(json.dumps(WOOCOMMERCE_REFUNDS), "refunds.json"))
    assert get_purchased_pairs(shop.load_history("2024-01-08")) == {("7", "13"), ("7", "14")}
    assert get_purchased_pairs(shop.load_history("2024-01-09")) == {("7", "14")}


def test_segment_cancellation_reverses_order(shop):
    file = shop.write_file(to_json_lines(*SEGMENT_MESSAGES) + "not json\n", "segment.jsonl")
    counts = shop.ingest(file).counts["events"]
    assert (counts.stored, counts.skipped, counts.quarantined) == (7, 2, 2)
    assert get_purchased_pairs(shop.load_history()) == {("u", "a"), ("u", "b")}
    assert ("u", "c") in get_purchased_pairs(shop.load_history("2024-01-04"))


def test_ga4_views_join_purchases(shop):
    shop.ingest(write_ga4_events(shop.directory / "events.parquet"))
    history = shop.load_history()
    [(_, product_id)] = get_purchased_pairs(history)
    assert history.products[history.product_names == "Cap"].tolist() == [product_id]


def test_ambiguous_view_ids_are_reported(shop):
    file = shop.write_file(
        "timestamp,customer_id,product_id,name,event\n2024-01-05,7,v1,Cap,view\n"
        "2024-01-05,7,cap-s,Cap,purchase\n2024-01-05,8,cap-m,Cap,purchase\n"
    )
    shop.ingest(file)
    note = summarize_data(shop.load_history(), shop.settings).notes[-1]
    assert "0% of purchases match a viewed product by id, and 100% by name" in note
    shop.configure(input={"columns": {"product_id": "name"}}).ingest(file)
    assert get_purchased_pairs(shop.load_history()) == {("7", "Cap"), ("8", "Cap")}


def test_order_across_midnight_counts_once(shop):
    shop.ingest(HEADER + "2024-01-05 23:59:58,7,a,purchase,1,3,10\n2024-01-05,8,a,purchase,1,3,1\n")
    shop.ingest(HEADER + "2024-01-06 00:00:03,7,a,purchase,1,3,10\n2024-01-06,9,a,purchase,1,3,2\n")
    shop.ingest(HEADER + "2024-01-09,,,return,,,10\n")
    assert shop.load_history("2024-01-08").purchases.sum_by_customer().tolist() == [1, 1, 1]
    assert get_purchased_pairs(shop.load_history()) == {("8", "a"), ("9", "a")}


def test_later_sku_replaces_name(shop):
    for sku in ("", "RYE"):
        shop.ingest(
            "Name,Email,Financial Status,Created at,Lineitem name,Lineitem sku\n"
            + "".join(
                f"#{n},a@example.com,paid,2024-01-0{n} 10:00,Rye,{sku}\n" for n in range(1, 9)
            )
        )
    assert select_event_rows(shop, "product_id") == [("RYE",)] * 8


def test_order_file_joins_line_file(shop):
    orders = "entity_id,increment_id,customer_id,status,created_at\n1,0101,c,{},2024-03-13\n2,0102,d,complete,2024-03-14\n"
    shop.write_file("order_id,sku,price\n1,A,5\n1,B,6\n2,A,5\n3,A,5\n", "logs/items.csv")
    directory = shop.write_file(orders.format("complete"), "logs/orders.csv").parent
    assert shop.ingest(directory).counts["events"].quarantined == 1
    assert get_purchased_pairs(shop.load_history()) == {("c", "A"), ("c", "B"), ("d", "A")}
    assert not shop.ingest(directory).versions
    shop.write_file(orders.format("canceled"), "logs/orders.csv")
    shop.ingest(directory)
    assert get_purchased_pairs(shop.load_history()) == {("d", "A")}


def test_order_cancelled_in_later_ingest(shop):
    header = "order_id,customer,date,status,payment_status\n"
    shop.ingest(header + "1,c,2024-03-13,open,paid\n", "order_id,sku\n1,A\n")
    later_orders = header + "1,c,2024-03-13,open,refunded\n2,c,2024-03-14,open,paid\n"
    files = shop.write_file(later_orders), shop.write_file("order_id,sku\n2,B\n")
    shop.ingest(*files)
    assert get_purchased_pairs(shop.load_history()) == {("c", "B")}
    assert not shop.ingest(*files).versions


def test_orders_without_lines_warn(shop):
    file = shop.write_file(
        "order_id,order_date,customer_id,line_item_1\n1,2024-03-13,5,\n", "orders.csv"
    )
    [warning] = shop.ingest(file).warnings
    assert (warning.code, str(warning.path)) == ("no_demand_rows", str(file))
