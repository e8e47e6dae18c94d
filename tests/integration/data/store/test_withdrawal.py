"""A withdrawn source version has no effect on the store's contents."""

from datetime import date

import pytest

from recsys.core.errors import RecsysError
from recsys.data.ingest.source_versions import format_version_rows
from support.order_exports import (
    JANUARY_ROWS,
    LAST_DAY_ROW,
    count_events,
    write_export,
)


def test_withdrawn_file_stays_excluded(shop):
    shop.ingest(write_export(shop, "in/right.csv", JANUARY_ROWS, days_ago=1))
    expected = shop.read_events()
    write_export(shop, "in/wrong.csv", [JANUARY_ROWS[0].replace("paid", "failed"), LAST_DAY_ROW])
    shop.ingest(shop.directory / "in")
    assert "30 rows of events, and had 31" in shop.withdraw("wrong.csv")
    assert shop.ingest(shop.directory / "in").warnings[0].code == "withdrawn_source"
    assert shop.read_events().equals(expected)
    assert [row[3:8] for row in format_version_rows(shop.store)] == [
        ("30", "30", "2024-01-01", "2024-01-30", ""),
        ("2", "0", "2024-01-01", "2024-01-31", "withdrawn"),
    ]
    for source, code in (("2", "already_withdrawn"), ("other.csv", "unknown_source")):
        with pytest.raises(RecsysError) as raised:
            shop.withdraw(source)
        assert raised.value.code == code
    shop.withdraw(2, undo=True)
    assert (count_events(shop), count_events(shop, "return")) == (31, 1)


def test_withdrawal_restores_earlier_stock(shop):
    def list_available_products(day):
        history = shop.load_history(day)
        return history.products[history.on_offer].tolist()

    shop.ingest(stock="sku,stock\np,5\nq,5\n")  # before any event
    shop.ingest(write_export(shop, "log.csv", [*JANUARY_ROWS, "2024-01-30 11:00,c,q,1,x,paid"]))
    shop.ingest(stock="sku,stock\np,0\nq,5\n", as_of=date(2024, 2, 5))
    shop.ingest(stock="sku,stock\np,5\nq,0\n")
    assert list_available_products("2024-01-31") == list_available_products("2024-02-05") == ["p"]
    shop.withdraw(4)
    assert list_available_products("2024-01-31") == ["p", "q"]
    assert list_available_products("2024-02-05") == ["q"]
    shop.ingest(stock="sku,stock\np,0\nq,0\n", as_of=date(2024, 2, 9))
    shop.ingest(stock="sku,stock\np,1\nq,0\n", as_of=date(2024, 2, 2))
    assert list_available_products("2024-02-05") == list_available_products("2024-02-09") == ["p"]


def test_withdrawn_content_can_be_reingested(shop):
    shop.ingest(
        write_export(shop, "log.csv", JANUARY_ROWS),
        stock=shop.write_file("sku,stock\np,0\n", "stock.csv"),
    )
    shop.withdraw("stock.csv")
    for stock in (5, 0):
        shop.ingest(stock=shop.write_file(f"sku,stock\np,{stock}\n", "stock.csv"))
    assert not shop.load_history().on_offer.any()


def test_withdrawn_attribute_file_stays_excluded(shop):
    stock = shop.write_file("sku,stock\np,0\n", "stock.csv")
    shop.ingest(stock=stock)
    shop.withdraw("stock.csv")
    summary = shop.ingest(stock=stock)
    assert (summary.counts, summary.versions) == ({}, [])
    assert [(warning.code, warning.path) for warning in summary.warnings] == [
        ("withdrawn_source", stock)
    ]
