"""Fields that an export states only on the first row of an order."""

from datetime import datetime

from recsys.data.store.schema import ORDER_REVERSED_AT
from support.native_rows import parse_events, select_events


def test_order_status_applies_to_continuation_rows():
    events = parse_events(
        "Name,Email,Financial Status,Created at,Lineitem name\n"
        "#1,a@example.com,voided,2024-01-05 10:00,Rye\n#1,a@example.com,,2024-01-05 10:00,Pie\n"
        "#2,a@example.com,paid,2024-01-06 10:00,Jam\n"
    )
    ordered_at = datetime(2024, 1, 5, 10)
    assert select_events(events, "product_id", ORDER_REVERSED_AT) == [
        ("Rye", ordered_at),
        ("Pie", ordered_at),
        ("Jam", None),
    ]


def test_line_status_applies_to_one_row():
    events = parse_events(
        "order_id,date,customer,sku,status\n1,2024-01-05,c,a,returned\n1,2024-01-05,c,b,\n"
    )
    assert select_events(events, "product_id", ORDER_REVERSED_AT) == [
        ("a", datetime(2024, 1, 5)),
        ("b", None),
    ]
