import pytest

from support.catalogues import SHOPIFY, SOLD, get_available_ids
from support.histories import build_history, build_purchase_log
from support.native_rows import write_file


@pytest.mark.parametrize(
    ("header", "available_value", "unavailable_value"),
    [
        ("status", "", "discontinued"),
        ("discontinued", "-", "yes"),
        ("active", "-1", "0"),
        ("deleted_at", "0000-00-00 00:00:00", "2024-01-01"),
    ],
)
def test_flag_column_excludes_product(header, available_value, unavailable_value):
    products = f"id,{header}\na,{available_value}\nb,{available_value}\nc,{unavailable_value}\n"
    assert get_available_ids(build_history(build_purchase_log(x="a"), products)) == {"a", "b"}


def test_unknown_status_excludes_product():
    products = "id,status\na,active\nb,gesperrt\nc,gesperrt\nd,pendiente\n"
    assert get_available_ids(build_history(build_purchase_log(x="abcd"), products)) == {"a"}


def test_publication_year_is_not_status():
    products = "id,published\na,1999\nb,2021-03-01\n"
    assert get_available_ids(build_history(build_purchase_log(x="a"), products)) == {"a", "b"}


def test_variants_inherit_product_attributes(tmp_path):
    history = build_history(build_purchase_log(c=SOLD), write_file(tmp_path / "p.csv", SHOPIFY))
    table = history.catalogue.frame.set_index(history.products)[["name", "category", "image"]]
    assert table.loc["NO-1"].tolist() == ["Clog - 39", "Shoes", "a.jpg"]
    assert table.name["YES-2"] == "Sock"


def test_stock_file_keeps_back_orders(tmp_path):
    products = write_file(tmp_path / "p.csv", SHOPIFY)
    stock = "sku,stock\nYES-1,0\nYES-3,0\nYES-4,0\n"
    history = build_history(build_purchase_log(c=SOLD), products, stock=stock)
    assert get_available_ids(history) == {"YES-2", "YES-3", "YES-4"}


@pytest.mark.parametrize(
    ("header", "granted", "refused"),
    [
        ("Email Marketing: Status", "subscribed", "unsubscribed"),
        ("Receive Marketing Emails", "1", ""),
        ("Unsubscribed", "", "2024-01-01"),
        ("Werbung", "ja", "nein"),
        ("newsletter", "weekly", "whenever"),
    ],
)
def test_consent_requires_every_row(header, granted, refused):
    customers = f"id,{header}\na,{granted}\nb,{refused}\nc,{granted}\nc,{refused}\n"
    mapping = {"customer_columns": {"consent": "Werbung"}}
    history = build_history(build_purchase_log(a="x"), customers=customers, input=mapping)
    assert history.consents.tolist() == [True, False, False]
