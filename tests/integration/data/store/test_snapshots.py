"""Only a snapshot removes the rows that it lacks."""

import pytest

from recsys.data.ingest import event_parser
from recsys.data.store import day_partitions, staging
from support.order_exports import (
    JANUARY_ROWS,
    LAST_DAY_ROW,
    build_busy_days,
    count_events,
    format_events,
    write_export,
)
from support.shop import Shop

SNAPSHOT = {"merge": [{"mode": "snapshot"}]}
SHORTENED_ROWS = [*JANUARY_ROWS[:10], *JANUARY_ROWS[13:], LAST_DAY_ROW]


def test_absent_rows_stay_by_default(shop):
    for rows in (JANUARY_ROWS, SHORTENED_ROWS):
        shop.ingest(write_export(shop, "orders.csv", rows))
    assert count_events(shop) == 31


def test_snapshot_removal_is_reversible(shop):
    shop.configure(input=SNAPSHOT).ingest(write_export(shop, "orders.csv", JANUARY_ROWS))
    summary = shop.ingest(write_export(shop, "orders.csv", SHORTENED_ROWS))
    assert count_events(shop) == 28
    assert summary.notes[0].startswith("Removed: 3 ")
    assert count_events(shop.configure(input=SNAPSHOT | {"keep_removed": True})) == 31
    shop.configure(input=SNAPSHOT).withdraw(2)
    assert format_events(shop, "order_id") == [str(number) for number in range(1, 31)]


@pytest.mark.parametrize(
    "rows",
    [
        JANUARY_ROWS[10:],
        JANUARY_ROWS[:20],
        [row.replace(",1,", ",one,") if ",c9," in row else row for row in JANUARY_ROWS],
        [row.replace(",1,", ",-1,") for row in JANUARY_ROWS[::5]],
    ],
    ids=["rolling", "truncated", "unreadable row", "returns only"],
)
def test_snapshot_keeps_out_of_scope_rows(shop, rows):
    shop.configure(input=SNAPSHOT).ingest(write_export(shop, "orders.csv", JANUARY_ROWS))
    shop.ingest(write_export(shop, "orders.csv", rows))
    assert count_events(shop) == 30


def test_snapshot_keeps_other_sources(shop):
    shop.configure(input={"merge": [{"source": "../web", "mode": "snapshot"}]})
    shop.ingest(write_export(shop, "store/sales.csv", ["2024-01-05 12:00,ann,p,1,S1,paid"]))
    for name, rows in (("web/monday.csv", JANUARY_ROWS), ("web/tuesday.csv", SHORTENED_ROWS)):
        shop.ingest(write_export(shop, name, rows))
    assert count_events(shop) == 29


def test_multi_file_snapshot_keeps_all_rows(shop):
    for index in range(3):
        write_export(shop, f"in/{index}.csv", JANUARY_ROWS[index::3])
    shop.configure(input=SNAPSHOT).ingest(shop.directory / "in")
    assert count_events(shop) == 30


@pytest.mark.parametrize("settings", [{}, SNAPSHOT], ids=["upsert", "snapshot"])
def test_window_may_begin_within_order(shop, settings):
    shop.configure(input=settings).ingest(write_export(shop, "all.csv", build_busy_days([1, 2, 3])))
    shop.ingest(write_export(shop, "all.csv", build_busy_days([1, 2, 3, 4])[129:]))
    assert count_events(shop) == 480


def test_large_snapshot_equals_initial_load(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_MAX_IN_MEMORY_ROWS", 0)  # all rows are spooled to disk
    monkeypatch.setattr(event_parser, "_BATCH_ROW_COUNT", 1)
    monkeypatch.setattr(day_partitions, "_GROUP_ROW_COUNT", 2000)
    rows = [
        f"2024-01-{1 + n // 300:02} 10:{n % 300 // 6:02},c{n // 3},p{n % 2},1,{n // 3},paid"
        for n in range(6000)
    ]
    rows[1000] = rows[1000].replace(",1,", ",one,")
    shop, reference = Shop(tmp_path / "nightly").configure(input=SNAPSHOT), Shop(tmp_path / "once")
    for row_count in (4800, 5400):
        shop.ingest(write_export(shop, "all.csv", rows[:row_count]))
    rows[600:603] = [row.replace("paid", "refunded") for row in rows[600:603]]
    del rows[3000:3003]
    counts = shop.ingest(write_export(shop, "all.csv", rows)).counts["events"]
    assert (counts.read, counts.stored, counts.quarantined) == (5997, 603, 1)
    reference.ingest(write_export(reference, "all.csv", rows))
    assert shop.read_events().equals(reference.read_events())
    assert (
        shop.configure(input=SNAPSHOT | {"day_first": True})
        .read_events()
        .equals(reference.read_events())
    )
