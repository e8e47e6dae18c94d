"""The store equals the shop's order book for every export strategy."""

import gzip
import os
import random
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

import pandas as pd
import pytest

from support.order_book import START, OrderBook

ZONE = "America/New_York"
SEEDS = range(int(os.environ.get("ORDER_BOOK_SEEDS", 1)))
ALL_EXPORT_SCOPES = ("full", "rolling", "changes")


class Scenario(NamedTuple):
    last_columns: str
    edits: tuple[str, ...]
    extents: tuple[str, ...] = ALL_EXPORT_SCOPES
    settings: dict = {}


SCENARIOS = {
    "append": Scenario("ticket_number,status,unused", ("status",)),
    "upsert": Scenario("order_id,status,unused", ("status", "quantity", "line", "time")),
    "upsert by row id": Scenario("order_id,status,line_id", ("status", "quantity", "time")),
    "snapshot": Scenario(
        "order_id,status,unused",
        ("status", "quantity", "line", "deletion"),
        ("full",),
        {"merge": [{"mode": "snapshot"}]},
    ),
}


class Export(NamedTuple):
    name: str
    content: bytes
    time: pd.Timestamp


def generate_exports(books, scenario, rng, run_count):
    header = f"timestamp,customer_id,product_id,quantity,{scenario.last_columns}\n"
    extents = rng.sample(scenario.extents, rng.randint(1, len(scenario.extents)))
    for run_index in range(run_count):
        since_day = books[0].day
        day_count = rng.choice([1, 1, 3]) if run_index else 6
        for till, book in enumerate(books):
            for _ in range(day_count):
                book.simulate_day()
            content = book.export(rng.choice(extents), since_day, header).encode()
            name = f"till-{till}.csv"
            if len(books) == 1 and rng.random() < 0.4:
                name = f"orders ({run_index}).csv"
            if len(books) == 1 and rng.random() < 0.2:
                name, content = f"{name}.gz", gzip.compress(content)
            yield Export(name, content, pd.Timestamp(START + timedelta(book.day + 1), tz=ZONE))


def ingest_export(shop, export):
    file = shop.write_file(export.content, export.name)
    os.utime(file, (export.time.timestamp(),) * 2)
    shop.ingest(file)


def count_stored_events(shop):
    events = shop.read_events()
    local_times = events.timestamp.dt.tz_localize("UTC").dt.tz_convert(ZONE).dt.tz_localize(None)
    columns = [events.product_id, events.quantity, events.order_id, events.event]
    return Counter(zip(local_times, events.customer_id.fillna(""), *columns, strict=True))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("till_count", [1, 3])
@pytest.mark.parametrize("name", SCENARIOS)
def test_store_equals_order_book(shop, name, till_count, seed):
    rng, scenario = random.Random(f"{name} {seed}"), SCENARIOS[name]
    # If tills share order numbers, a changed timestamp identifies a different order.
    edits = [edit for edit in scenario.edits if edit != "time" or till_count == 1]
    books = [OrderBook(rng, edits) for _ in range(till_count)]
    exports = list(generate_exports(books, scenario, rng, run_count=7 if till_count == 1 else 3))
    for index in rng.sample(range(len(exports)), 2):  # delay two exports
        exports.insert(rng.randint(index, len(exports) - 1), exports.pop(index))
    expected = sum((book.count_events() for book in books), Counter())

    shop.configure(input=scenario.settings)
    zone_change_index = rng.randrange(len(exports))
    for index, export in enumerate(exports):
        if index == zone_change_index:
            shop.configure(input=scenario.settings, time_zone=ZONE)
        ingest_export(shop, export)
    assert count_stored_events(shop) == expected

    [wrong_export, _] = generate_exports([OrderBook(rng, edits)] * 2, scenario, rng, run_count=1)
    shop.configure(input={"merge": [{"disjoint_files": False}]}, time_zone=ZONE)
    ingest_export(shop, wrong_export._replace(name="wrong.csv", time=rng.choice(exports).time))
    shop.configure(input=scenario.settings, time_zone=ZONE)
    shop.withdraw(shop.store.manifest.versions[-1].number)
    assert count_stored_events(shop) == expected
