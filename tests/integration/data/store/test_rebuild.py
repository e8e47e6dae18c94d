"""A change of settings rebuilds the events from the stored source versions."""

import sqlite3

import pandas as pd
import pytest

from recsys.core.errors import SettingsError
from support.order_exports import (
    JANUARY_ROWS,
    TUESDAY,
    build_log,
    count_events,
    format_events,
    write_export,
)


def test_rebuild_needs_no_source_files(shop):
    header = "timestamp,user,E-mail,sku,action\n"
    for day in (1, 2):
        rows = [f"2024-01-0{n} 10:00,u{n},c{n}@example.com,p,view" for n in (day, day + 1)] * 2
        shop.ingest(
            write_export(
                shop,
                "log.csv",
                [*rows, f"2024-01-0{day} 11:00,u,u@example.com,q,kauf"],
                header=header,
            )
        )
    (shop.directory / "log.csv").unlink()
    input_settings = {"columns": {"customer_id": "E-mail"}, "event_names": {"kauf": "purchase"}}
    events = shop.configure(time_zone="Europe/Berlin", input=input_settings).read_events()
    assert events.customer_id.str[:2].tolist() == ["c1", "c1", "u@", "c2", "c2", "u@", "c3", "c3"]
    assert set(events.timestamp.dt.hour) == {9, 10}


def test_rebuild_keeps_earlier_mapping(shop):
    shop.configure(input={"columns": {"customer_id": "Wer"}}).ingest(
        "date,Wer,sku\n2024-01-01,a,p\n"
    )
    shop.configure(input={"columns": {"customer_id": "Qui"}}).ingest(
        "date,Qui,sku\n2024-01-02,b,p\n"
    )
    assert format_events(shop.configure(), "customer_id") == ["a", "b"]


def test_rebuild_refuses_breaking_settings(shop):
    shop.ingest(write_export(shop, "orders.csv", JANUARY_ROWS))
    with pytest.raises(SettingsError) as raised:
        shop.configure(input={"columns": {"timestamp": "status"}}).read_events()
    assert raised.value.code == "settings_break_stored_rows"
    assert raised.value.values["bad_row_count"] == 30
    assert raised.value.path == str(shop.directory / "orders.csv")
    assert count_events(shop.configure()) == 30


def test_zone_change_duplicates_no_query_rows(shop):
    with sqlite3.connect(shop.directory / "shop.db") as connection:
        connection.execute("CREATE TABLE e (timestamp, customer_id, product_id)")
        connection.executemany(
            "INSERT INTO e VALUES (?, 'a', 'p')", [(f"2024-01-{day} 10:00",) for day in (10, 30)]
        )
    query = {"sql": {"url": f"sqlite:///{shop.directory}/shop.db", "query": "SELECT * FROM e"}}
    shop.configure(input=query).ingest()
    shop.configure(input=query, time_zone="Europe/Berlin").ingest()
    assert shop.read_events().timestamp.dt.hour.tolist() == [9, 9]


def test_reread_file_keeps_one_version(shop):
    file = shop.write_file(build_log(*TUESDAY))
    shop.ingest(file)
    shop.configure(time_zone="Pacific/Auckland").ingest(file)
    assert shop.read_events().timestamp.tolist() == [pd.Timestamp("2024-01-01 20:00")]
    assert len(shop.store.manifest.versions) == 1
