"""Which files are new versions, which version is newest, and which dates are outliers."""

import gzip
import os
import time
from datetime import date

import pytest

from recsys.scoring.rules.eligibility import compute_inactive_days
from support.order_exports import (
    JANUARY_ROWS,
    build_busy_days,
    count_events,
    format_events,
    write_export,
)


@pytest.mark.parametrize("is_one_ingest", [True, False])
@pytest.mark.parametrize(
    ("older", "newer", "ages"),
    [
        (["1,failed"], ["1,paid", "2,paid"], (1, 1)),
        (["1,failed", "2,paid"], ["1,paid"], (2, 1)),
        (["1,paid", "2,failed"], ["1,paid", "2,paid", "3,paid"], (1, 2)),
    ],
    ids=["by the data", "by the file's time", "an old export that was copied later"],
)
def test_newest_version_wins(shop, older, newer, ages, is_one_ingest):
    files, now = [], time.time()
    for name, orders, age in (("a.csv", newer, ages[1]), ("b.csv", older, ages[0])):
        files.append(
            write_export(
                shop, name, [f"2024-01-0{order[0]} 10:00,ann,p,1,{order}" for order in orders]
            )
        )
        os.utime(files[-1], (now - age * 86_400,) * 2)
    for group in [files] if is_one_ingest else [[file] for file in files]:
        shop.ingest(*group)
    assert (count_events(shop), count_events(shop, "return")) == (max(len(older), len(newer)), 0)


def test_copied_exports_are_ordered_by_events(shop):
    rows = build_busy_days([1, 2, 3])
    write_export(shop, "in/wednesday.csv", rows[120:], days_ago=1)
    write_export(shop, "in/tuesday.csv", [*rows[:239], rows[239].replace("paid", "failed")])
    shop.ingest(shop.directory / "in")
    assert (count_events(shop), count_events(shop, "return")) == (360, 0)


def test_unchanged_content_creates_no_version(shop):
    old = write_export(shop, "old.csv", ["2024-01-01 10:00,ann,a,9,1,paid"], days_ago=2)
    shop.ingest(old, write_export(shop, "new.csv", ["2024-01-01 10:00,ann,a,1,1,paid"], days_ago=1))
    old.touch()
    shop.ingest(old, shop.write_file(gzip.compress(old.read_bytes()), "archive.csv.gz"))
    assert format_events(shop, "quantity") == ["1"] and len(shop.store.manifest.versions) == 2


def test_reverted_content_creates_version(shop):
    for quantity in (1, 2, 1):
        shop.ingest(write_export(shop, "orders.csv", [f"2024-01-01 10:00,ann,a,{quantity},1,paid"]))
    assert format_events(shop, "quantity") == ["1"]


def test_late_copy_supersedes_nothing(shop):
    shop.ingest(write_export(shop, "new.csv", build_busy_days(range(7, 15)), days_ago=1))
    old = build_busy_days(range(1, 9))
    summary = shop.ingest(
        write_export(shop, "old.csv", [*old[:-1], old[-1].replace("paid", "failed")])
    )
    assert count_events(shop, "return") == 0 and "older export than version 1" in summary.notes[0]


def test_corrections_supersede_rolling_window(shop):
    rows = [f"2024-01-0{day} 10:00,ann,{sku},1,{day},paid" for day in range(1, 6) for sku in "ab"]
    shop.ingest(write_export(shop, "window.csv", rows[2:], days_ago=1))
    corrections = [*rows[:2], rows[6], rows[7].replace(",b,1,", ",b,7,")]
    shop.ingest(write_export(shop, "corrections.csv", corrections))
    assert shop.read_events().quantity.sum() == 16


def test_correction_of_future_date_is_newer(shop):
    rows = build_busy_days(range(1, 6))
    shop.ingest(write_export(shop, "all.csv", [rows[0].replace("-01 ", "-16 "), *rows[1:]]))
    assert shop.load_history().as_of == date(2024, 1, 6)
    rows = build_busy_days(range(1, 7))
    shop.ingest(write_export(shop, "all.csv", rows))
    assert count_events(shop) == len(rows) and shop.read_events().timestamp.max().day == 6


def test_outlier_date_keeps_as_of(shop):
    rows = [f"2024-01-{day:02},c{day},p{day},1,," for day in range(10, 30)]
    summary = shop.ingest(write_export(shop, "log.csv", [*rows, "2024-12-15,c10,p11,1,,"]))
    [warning] = summary.warnings
    assert (warning.code, warning.values) == ("stray_dates", {"last_day": date(2024, 1, 29)})
    assert shop.load_history().as_of == date(2024, 1, 30)
    assert compute_inactive_days(shop.load_history("2024-12-20")).max() == 19
    assert shop.load_history("2024-12-16").last_day == date(2024, 1, 29)
    shop.ingest(write_export(shop, "log.csv", [*rows, "2024-01-15,c10,p11,1,,"]))
    shop.withdraw(1)
    assert len(shop.read_events()) == 21 and shop.read_events().timestamp.max().month == 1


def test_reopening_is_not_outlier(shop):
    shop.ingest(
        write_export(
            shop,
            "log.csv",
            JANUARY_ROWS + [f"2024-04-01 1{n}:00,c{n},p,1,a{n},paid" for n in range(4)],
        )
    )
    assert shop.load_history().as_of == date(2024, 4, 2)
