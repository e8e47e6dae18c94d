"""Checks of a column's inferred mapping against its values."""

import pytest

from recsys.core.errors import InputError
from recsys.core.settings.schema import Settings
from recsys.data.ingest.column_mapping.hints import (
    describe_missing_columns,
    describe_unused_mappings,
)
from recsys.data.ingest.event_conversion import apply_value_settings
from support.native_rows import parse_events, select_events


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("type", "view", "buy"),
        ("status", "viewed", "x"),
        ("action_code", "1", "4"),
        ("Type", "Order", "Fee"),
    ],
)
def test_check_rejects_unmapped_event_column(header, first, second):
    with pytest.raises(InputError) as caught:
        parse_events(f"ts,user,sku,{header}\n2024-01-01,a,b,{first}\n2024-01-01,a,b,{second}\n")
    assert caught.value.code == "unmapped_event_column"


def test_check_rejects_line_id_as_product():
    rows = "".join(f"2024-03-13,c,{line_id},A\n" for line_id in range(99, 300))
    with pytest.raises(InputError) as caught:
        parse_events("date,user,item_id,sku\n" + rows)
    assert caught.value.code == "line_id_as_product"


@pytest.mark.parametrize(
    ("totals", "prices"), [((4, 6), [2, 3]), ((10, 10), [None, None]), ((10, ""), [None, None])]
)
def test_check_ignores_order_totals(totals, prices):
    rows = "".join(f"1,2024-03-13,c,p{n},2,{total}\n" for n, total in enumerate(totals))
    events = parse_events("order_id,date,customer,sku,qty,total\n" + rows)
    assert select_events(events, "price") == [(price,) for price in prices]


def get_parse_error(source, **settings):
    with pytest.raises(InputError) as caught:
        parse_events(source, **settings)
    return caught.value


@pytest.mark.parametrize(("false_value", "true_value"), [("0", "1"), ("False", "True")])
def test_click_flag_needs_mapping(false_value, true_value):
    log = f"ts,user,sku,position,click\n2024-01-01,a,b,1,{false_value}\n2024-01-01,a,c,2,{true_value}\n"
    assert get_parse_error(log).code == "unmapped_event_flag"
    input_settings = {
        "columns": {"event": "click"},
        "event_names": {false_value: "impression", true_value: "click"},
    }
    assert select_events(parse_events(log, input=input_settings), "event") == [
        ("impression",),
        ("view",),
    ]


@pytest.mark.parametrize(("scale", "expected"), [((0, 1), [1, 5]), ((1, 10), [1, 5])])
def test_rating_scale_needs_setting(scale, expected):
    log = "ts,user,sku,rating\n" + "".join(f"2024-01-01,a,b,{rating}\n" for rating in scale * 5)
    assert get_parse_error(log).code == "unknown_rating_scale"
    settings = Settings(input={"rating_scale": scale}).input
    events = apply_value_settings(parse_events(log, input=settings), settings)
    assert events["rating"][:2].to_pylist() == expected


def test_check_rejects_channel_as_customer():
    rows = [f"2024-01-01,c{n}@example.com,{['web', 'ios'][n % 2]},p\n" for n in range(40)]
    log = "ts,email,client,sku\n" + "".join(rows)
    assert get_parse_error(log).code == "group_as_customer"
    events = parse_events(log, input={"columns": {"customer_id": "email"}})
    assert len(events["customer_id"].unique()) == 40


@pytest.mark.parametrize(("guest_id", "guest_count"), [("NA", 12), ("0", 12), ("9999", 60)])
def test_guest_placeholder_needs_setting(guest_id, guest_count):
    customer_ids = [guest_id] * guest_count + [str(700 + n) for n in range(40)]
    rows = [f"2024-01-01,{customer_id},{n},p\n" for n, customer_id in enumerate(customer_ids)]
    log = "ts,user,order_id,sku\n" + "".join(rows)
    assert get_parse_error(log).code == "guest_placeholder"
    for guest_ids, expected in (([guest_id], guest_count), ([], 0)):
        settings = Settings(input={"guest_ids": guest_ids}).input
        events = apply_value_settings(parse_events(log, input=settings), settings)
        assert events["customer_id"].null_count == expected


def test_check_rejects_rounded_ids():
    assert get_parse_error("ts,user,sku\n2024-01-01,a,5E+17\n").code == "rounded_ids"


def test_check_accepts_large_order():
    rows = [f"2024-01-01,trade,1,p{n}\n" for n in range(200)]
    rows += [f"2024-01-01,{n},{n + 2},p\n" for n in range(20)]
    assert len(parse_events("ts,user,order_id,sku\n" + "".join(rows))) == 220


def test_error_detail_shows_only_header():
    error = get_parse_error("when,who,what,uom\n3/13/2026 6:49,Ann,Rope,Unit(s)\n")
    assert "'when'" in error.detail
    assert "Ann" not in error.detail


def test_missing_column_hint_suggests_headers():
    mapping = {"ts": "timestamp", "sku": "product_id", "Buyer Phone": None, "Sold For": None}
    customer, _, price, _ = describe_missing_columns({"events": mapping})
    assert "'Buyer Phone'" in customer
    assert "'Sold For'" in price


def test_unused_mapping_hint_names_header():
    settings = Settings(
        input={"columns": {"customer_id": "card", "product_id": "Was", "event": ""}}
    )
    [line] = describe_unused_mappings({"events": {"was": "product_id"}}, settings.input)
    assert "'card'" in line
