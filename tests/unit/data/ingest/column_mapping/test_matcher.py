"""The mapping from a file's headers to native columns."""

from datetime import datetime

import pytest

from recsys.core.errors import InputError, SettingsError
from recsys.core.settings.schema import Settings
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from support.native_rows import parse_events, select_events, select_rows


@pytest.mark.parametrize(
    ("text", "event_types"),
    [
        (
            "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\nu,p,1710320700,View,\nu,p,1710320701,Purchase,9\n",
            ["view", "purchase"],
        ),
        (
            "timestamp,visitorid,event,itemid,transactionid\n1710320700000,u,addtocart,p,\n1710320701000,u,transaction,p,4\n",
            ["cart", "purchase"],
        ),
        (
            "event_time,event_type,product_id,category_code,brand,price,user_id,user_session\n2024-03-13 09:05:00 UTC,cart,p,a.b,x,1.5,u,s\n2024-03-13 09:06:00 UTC,remove_from_cart,p,a.b,x,1.5,u,s\n",
            ["cart"],
        ),
    ],
    ids=["Personalize", "RetailRocket", "REES46"],
)
def test_match_public_logs(text, event_types):
    events = parse_events(text)
    assert select_events(events, "customer_id", "product_id", "event") == [
        ("u", "p", event_type) for event_type in event_types
    ]
    assert events["timestamp"][0].as_py() == datetime(2024, 3, 13, 9, 5)


def test_match_uses_settings():
    columns = {"timestamp": "Wann", "customer_id": "Wer", "product_id": "Was", "event": "Tat"}
    events = parse_events(
        "Wann,Wer,Was,Tat\n2024-01-01,a,b,Kauf\n2024-01-01,a,,ping\n",
        input={"columns": columns, "event_names": {"Kauf": "purchase", "ping": "ignore"}},
    )
    assert select_rows(events, "customer_id", "product_id", "event") == [
        ("a", "b", "purchase"),
        ("a", None, "ignore"),
    ]


def test_matcher_rejects_unknown_key():
    with pytest.raises(SettingsError) as caught:
        HeaderMatcher("events", Settings(input={"columns": {"when": "Wann"}}).input)
    assert (caught.value.setting, caught.value.values) == ("input.columns", {"column": "when"})


@pytest.mark.parametrize(
    ("content", "code", "values"),
    [
        (
            "timestamp,who,product_id\n2024-01-01,a,b\n",
            "missing_columns",
            {"columns": ["customer_id"]},
        ),
        (
            "wann,wer,was\nheute,a,b\n",
            "missing_columns",
            {"columns": ["timestamp", "product_id", "customer_id"]},
        ),
        (
            "11\t21\t4\t1773400000\n12\t22\t5\t1773500000\n",
            "missing_header",
            {"columns": ["timestamp", "product_id", "customer_id"]},
        ),
        (
            "timestamp,user,sku,SKU\n2024-01-01,a,b,c\n",
            "duplicate_column",
            {"column": "product_id"},
        ),
    ],
)
def test_matcher_rejects_invalid_header(content, code, values):
    with pytest.raises(InputError) as caught:
        parse_events(content, "bad.csv")
    assert caught.value.code == code
    assert (caught.value.path.name, caught.value.values) == ("bad.csv", values)
