"""The exports of Segment and GA4."""

import json

import pytest

from recsys.data.store.schema import ROW_ERROR
from support.native_rows import parse_events, select_events, select_rows
from support.source_samples import SEGMENT_MESSAGES, to_json_lines, write_ga4_events


def test_segment_events():
    events = parse_events(to_json_lines(*SEGMENT_MESSAGES) + "not json\n", "segment.jsonl")
    assert events[ROW_ERROR][-1].is_valid
    assert select_rows(events[:-1], "event", "product_id", "order_id") == [
        ("view", "a", None),
        ("ignore", None, None),
        ("ignore", None, None),
        ("purchase", "a", "o1"),
        ("purchase", "b", "o1"),
        ("purchase", "b", "o2"),
        ("purchase", "c", "o2"),
        ("return", None, "o2"),
        ("return", None, "o2"),
        ("purchase", None, None),
    ]


@pytest.mark.parametrize("name", ["events.parquet", "events.json"])
def test_ga4_selects_item(tmp_path, name):
    path = write_ga4_events(tmp_path / name)
    assert select_events(parse_events(path), "event", "product_id", "order_id") == [
        ("purchase", "9001", None),
        ("cart", "T", None),
        ("view", "C", None),
        ("view", "C", None),
    ]
    events = parse_events(path, input={"columns": {"product_id": "name"}})
    assert select_events(events, "visitor_id", "product_id")[0] == ("1359861.1338029420", "Cap")


def test_ga4_deduplicates_transactions():
    def format_purchase(second, transaction_id, **item):
        event = {"event_timestamp": f"17041032{second:02}000000", "event_name": "purchase"}
        event |= {
            "user_pseudo_id": "d",
            "items": [item],
            "ecommerce": {"transaction_id": transaction_id},
        }
        return json.dumps(event) + "\n"

    events = format_purchase(0, "T1", item_id="a") + format_purchase(9, "T1", item_id="a")
    events += format_purchase(20, "T2", item_id="(not set)", item_name="Cap")
    assert select_events(parse_events(events, "events.json"), "product_id", "order_id") == [
        ("a", "T1"),
        ("Cap", "T2"),
    ]
