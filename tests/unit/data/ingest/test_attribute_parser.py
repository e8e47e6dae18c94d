"""Types and native names of a catalogue's columns."""

from support.native_rows import parse_attributes


def test_native_attributes_types():
    content = "SKU;Title;Price;In stock;Weight (kg);Maker ID;Tags\ncrème;Cream;1,50;no;0,25;7;a|b\nx;X;2;yes;1;7;b\ny;Y;2;3;1;8;a\n"
    products, warnings = parse_attributes(content, "products")
    expected = {
        "name": "Cream",
        "price": 1.5,
        "stock": 0,
        "weight_kg": 0.25,
        "maker_id": "7",
        "tags": "a|b",
    }
    assert products.select(list(expected)).to_pylist()[0] == expected
    assert not warnings
