"""A commit stores each row once, and is atomic."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recsys.core.errors import RecsysError
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.source_versions import format_version_rows
from support.order_exports import (
    EXPORT_HEADER,
    JANUARY_ROWS,
    LAST_DAY_ROW,
    MONDAY,
    TUESDAY,
    build_log,
    get_quantities,
    write_export,
)
from support.shop import Shop


def test_commit_is_idempotent(shop):
    file = shop.write_file(build_log(*MONDAY))
    assert shop.ingest(file).counts["events"].stored == 3
    for duplicate_source in (file, build_log(*MONDAY), build_log(*MONDAY[::-1])):
        counts = shop.ingest(duplicate_source).counts["events"]
        assert (counts.read, counts.stored, counts.skipped) == (3, 0, 3)
    assert get_quantities(shop) == [("a", 1), ("a", 1), ("b", 2)]


def test_overlapping_files_count_once(shop):
    counts = shop.ingest(
        build_log(*MONDAY, *TUESDAY), build_log(*TUESDAY, (3, 9, "d", 1, ""))
    ).counts["events"]
    assert (counts.read, counts.stored, counts.skipped) == (6, 5, 1)
    assert [product for product, _ in get_quantities(shop)] == list("aabcd")


def test_full_exports_are_stored_once(tmp_path):
    def ingest_full_export(shop, day_count):
        rows = [
            f"2024-01-{1 + n // 300:02} {n % 300 // 15:02}:{n % 60:02},c{n * 7919 % 1000},p{n % 97},1,{n},paid,{day_count}"
            for n in range(day_count * 300)
        ]
        customers = "id,visits\n" + "".join(f"c{n},{min(n, day_count)}\n" for n in range(day_count))
        shop.ingest(
            write_export(shop, "all.csv", rows, header=EXPORT_HEADER[:-1] + ",exported\n"),
            customers=customers,
        )
        return sum(file.row_count for file in shop.store.manifest.raw_files)

    row_counts = [
        ingest_full_export(Shop(tmp_path / "nightly"), day_count) for day_count in range(10, 15)
    ]
    assert row_counts[-1] == ingest_full_export(Shop(tmp_path / "once"), 14) == 14 * 301


def test_small_files_are_parsed_separately(shop):
    header = "date,customer_id,product_id,quantity\n"
    shop.write_file(header + "13/02/2024,a,p,1\n01/03/2024,a,p,1\n", "in/day-first.csv")
    shop.write_file(header + "02/14/2024,b,p,1\n01/03/2024,b,p,1\n", "in/month-first.csv")
    shop.write_file(
        header + "02/15/2024,c,p,1\n02/16/2024,c,p,1\n02/16/2024,c,p,x\n", "in/third.csv"
    )
    summary = shop.ingest(shop.directory / "in")
    assert shop.read_events().timestamp.dt.month.tolist() == [1, 2, 2, 2, 2, 3]
    assert [version.row_count for version in summary.versions] == [2, 2, 3]
    [row] = pd.read_csv(summary.quarantine.path).itertuples()
    assert (Path(row.source).name, row.line) == ("third.csv", 4)


def test_small_files_equal_separate_ingests(tmp_path):
    combined_shop, separate_shop = Shop(tmp_path / "together"), Shop(tmp_path / "apart")
    for index, rows in enumerate([JANUARY_ROWS[:12], [*JANUARY_ROWS[10:], "x"], [LAST_DAY_ROW]]):
        separate_shop.ingest(write_export(combined_shop, f"in/{index}.csv", rows, 3 - index))
    summary = combined_shop.ingest(combined_shop.directory / "in")
    assert pd.read_csv(summary.quarantine.path).line.tolist() == [22]
    assert combined_shop.read_events().equals(separate_shop.read_events())
    assert [row[3:8] for row in format_version_rows(combined_shop.store)] == [
        row[3:8] for row in format_version_rows(separate_shop.store)
    ]


def test_workspace_has_one_writer(tmp_path):
    with Workspace(tmp_path).acquire_lock():
        assert Workspace(tmp_path).is_locked()
        with pytest.raises(RecsysError), Workspace(tmp_path).acquire_lock():
            pass


def test_killed_commit_changes_nothing(shop):
    shop.ingest(build_log(*MONDAY))
    file = shop.write_file(build_log((1, 20, "late", 1, ""), *TUESDAY))
    script = f"""
import os, pathlib, signal
from support.shop import Shop
from recsys.data.store.manifest import Manifest
Manifest.save = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Shop(pathlib.Path({str(shop.directory)!r})).ingest(pathlib.Path({str(file)!r}))
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3])
    assert process.returncode == -9
    assert len(get_quantities(shop)) == 3
    assert shop.ingest(file).counts["events"].stored == 2
