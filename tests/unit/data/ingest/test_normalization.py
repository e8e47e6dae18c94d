"""The columns that replace an empty product id."""

from support.native_rows import parse_events, select_events


def test_empty_id_falls_back_to_name():
    events = parse_events("date,customer,SKU,Item #,Item Name\n2024-03-13,c,,1,Soap\n")
    assert select_events(events, "product_id") == [("Soap",)]
