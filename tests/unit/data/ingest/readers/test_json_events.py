"""Records that hold a list of events or of order lines."""

import pytest

from recsys.core.errors import InputError
from support.native_rows import parse_events, select_events

SESSIONS = """\
{"session":0,"events":[{"aid":11,"ts":1773400000000,"type":"view"},{"aid":11,"ts":1773400050000,"type":"purchase"}]}
{"session":1,"events":[]}
{"session":2,"events":[{"aid":12,"ts":1773500000000,"type":"view"}]}
"""


@pytest.mark.parametrize("prefix", ["", "events."])
def test_mapping_selects_nested_fields(prefix):
    columns = {"customer_id": "session", "product_id": f"{prefix}aid", "event": f"{prefix}type"}
    events = parse_events(SESSIONS, "sessions.jsonl", input={"columns": columns})
    assert select_events(events, "customer_id", "product_id", "event") == [
        ("0", "11", "view"),
        ("0", "11", "purchase"),
        ("2", "12", "view"),
    ]


def test_order_lines_need_no_mapping():
    orders = """[{"order_id": 7, "email": "a@example.com", "date": "2024-01-01", "fees": [{"x": 1}], "total": 9,
        "lines": [{"sku": "A", "qty": 2, "id": 1, "total": 6}, {"sku": "B", "qty": 1, "total": 2}]}]"""
    events = parse_events(orders, "orders.json")
    assert events["price"].to_pylist() == [3, 2]
    assert select_events(events, "order_id", "product_id", "quantity") == [
        ("7", "A", 2),
        ("7", "B", 1),
    ]


def test_error_shows_keys_of_items():
    with pytest.raises(InputError) as caught:
        parse_events(SESSIONS, "sessions.jsonl", input={"columns": {"event": "type"}})
    assert "'aid'" in caught.value.detail
