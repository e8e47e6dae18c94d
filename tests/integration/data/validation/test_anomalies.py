"""New days are checked against the shop's last four weeks."""

import shutil
from datetime import date

import pandas as pd
import pytest

from recsys.data.validation.errors import RejectedSourceError
from support.shop import Shop

NEW_DATA_START = pd.Timestamp("2026-05-28")


@pytest.fixture(scope="module")
def all_events(bakery):
    """The events of a bakery that is closed on Saturdays."""
    events = bakery.events
    return events[(events.timestamp.dt.day_of_week != 5) & (events.timestamp >= "2026-05-01")]


@pytest.fixture(scope="module")
def store_directory(all_events, tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("anomalies"))
    shop.ingest(all_events[all_events.timestamp < NEW_DATA_START])
    return shop.workspace.store_directory


@pytest.fixture
def shop(shop, store_directory):
    shutil.copytree(store_directory, shop.workspace.store_directory)
    return shop


@pytest.fixture
def new_events(all_events):
    return all_events[all_events.timestamp >= NEW_DATA_START]


def test_usual_days_give_no_warning(shop, new_events):
    assert shop.ingest(new_events).warnings == []


@pytest.mark.parametrize(
    ("change", "code", "values"),
    [
        (
            lambda new_events: new_events[new_events.timestamp.dt.day != 29],
            "empty_days",
            {"days": [date(2026, 5, 29)]},
        ),
        (
            lambda new_events: new_events[
                (new_events.timestamp.dt.day != 31) | (new_events.timestamp.dt.hour < 7)
            ],
            "sparse_days",
            {"days": [date(2026, 5, 31)]},
        ),
        (
            lambda new_events: new_events[new_events.event != "cart"],
            "missing_event_kinds",
            {"events": ["cart"]},
        ),
    ],
)
def test_possible_closure_warns(shop, new_events, change, code, values):
    [warning] = shop.ingest(change(new_events)).warnings
    assert (warning.code, warning.values) == (code, values)


@pytest.mark.parametrize(
    ("change", "code", "column"),
    [
        (
            lambda new_events: new_events.rename(columns={"price": "amount_each"}),
            "emptied_column",
            "price",
        ),
        (
            lambda new_events: new_events.rename(columns={"customer_id": "who"}),
            "emptied_column",
            "customer_id",
        ),
        (
            lambda new_events: new_events.assign(product_id=new_events.product_id.str.lower()),
            "unknown_ids",
            "product_id",
        ),
        (
            lambda new_events: new_events.assign(customer_id=new_events.customer_id.str[1:]),
            "unknown_ids",
            "customer_id",
        ),
    ],
)
def test_changed_export_is_rejected(shop, new_events, change, code, column):
    file = shop.write_file(change(new_events), "new.csv")
    event_count = len(shop.read_events())
    with pytest.raises(RejectedSourceError) as raised:
        shop.ingest(file)
    error = raised.value
    assert (error.code, error.path, error.values["column"]) == (code, str(file), column)
    assert len(shop.read_events()) == event_count
    summary = shop.configure(input={"accept_changes": True}).ingest(file)
    assert summary.counts["events"].stored == len(new_events)
    assert code in [warning.code for warning in summary.warnings]


def test_named_products_may_gain_skus(tmp_path, all_events):
    shop = Shop(tmp_path)
    named_events = all_events.assign(name=all_events.product_id)
    shop.ingest(named_events[named_events.timestamp < NEW_DATA_START])
    later_events = named_events[named_events.timestamp >= NEW_DATA_START]
    summary = shop.ingest(later_events.assign(product_id="SKU-" + later_events.product_id))
    assert summary.counts["events"].stored
