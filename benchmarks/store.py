"""The store's time and disk cost per ingest: `python benchmarks/store.py [ORDER LINES A DAY]`.

The orders are simulated: pending on their first day, then paid, and a few refunded weeks later.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.pipeline import ingest_sources
from recsys.data.ingest.withdrawal import withdraw_version

DAY_COUNT = 365
LARGE_SHOP_LINES_PER_DAY = 15_000


def simulate_order_lines(lines_per_day: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    order_count = DAY_COUNT * lines_per_day // 3
    seconds = np.sort(rng.integers(DAY_COUNT * 86_400, size=order_count))
    order_indices = np.arange(order_count * 3) // 3
    refund_delay_days = np.where(
        rng.random(order_count) < 0.02, rng.integers(2, 60, order_count), DAY_COUNT
    )
    return pd.DataFrame(
        {
            "timestamp": np.datetime64("2025-01-01T00:00:00")
            + seconds[order_indices].astype("m8[s]"),
            "customer_id": pd.Series(
                rng.integers(order_count // 5, size=order_count)[order_indices]
            ).astype(str),
            "product_id": pd.Series(rng.zipf(1.2, len(order_indices)) % 5000).astype(str),
            "quantity": rng.integers(1, 4, len(order_indices)),
            "price": rng.integers(50, 5000, len(order_indices)) / 100,
            "order_id": order_indices + 1000,
            "day": seconds[order_indices] // 86_400,
            "refunded_on": (seconds // 86_400 + refund_delay_days)[order_indices],
        }
    )


def write_export(lines: pd.DataFrame, day: int, path: Path, only_changes: bool = False) -> None:
    """Write the orders as of `day`. With `only_changes`, write only new and updated orders."""
    lines = lines[lines.day <= day]
    if only_changes:
        lines = lines[(lines.day >= day - 1) | (lines.refunded_on == day)]
    status_masks = [lines.day == day, lines.refunded_on <= day]
    rows = lines.assign(status=np.select(status_masks, ["pending", "refunded"], "paid"))
    csv.write_csv(pa.table(rows.drop(columns=["day", "refunded_on"]).reset_index(drop=True)), path)


def measure_ingest(workspace: Workspace, path: Path) -> float:
    start = time.perf_counter()
    ingest_sources(workspace, Settings(), {"events": [str(path)]})
    return time.perf_counter() - start


def measure_store_megabytes(workspace: Workspace) -> float:
    return sum(path.stat().st_blocks for path in workspace.store_directory.rglob("*")) * 512 / 1e6


def measure_daily_full_exports(directory: Path, lines_per_day: int) -> None:
    lines = simulate_order_lines(lines_per_day)
    path = directory / "orders.csv"
    daily_workspace = Workspace(directory / "nightly")
    single_workspace = Workspace(directory / "once")
    for day in range(DAY_COUNT):
        write_export(lines, day, path)
        last_seconds = measure_ingest(daily_workspace, path)
    single_seconds = measure_ingest(single_workspace, path)
    megabytes = measure_store_megabytes(daily_workspace)
    print(f"{DAY_COUNT} full exports, up to {len(lines):,} rows: {megabytes:.1f} MB")
    print(f"the last one alone: {measure_store_megabytes(single_workspace):.1f} MB")
    print(
        f"the last night took {last_seconds:.1f} s, "
        f"and the last export alone {single_seconds:.1f} s"
    )
    start = time.perf_counter()
    withdraw_version(daily_workspace, Settings(), str(DAY_COUNT // 2))
    print(f"withdrawing one of them took {time.perf_counter() - start:.1f} s")


def measure_incremental_ingests(directory: Path) -> None:
    lines = simulate_order_lines(LARGE_SHOP_LINES_PER_DAY)
    path = directory / "busy.csv"
    for last_day in (30, DAY_COUNT - 4):
        workspace = Workspace(directory / f"{last_day} days")
        write_export(lines, last_day, path)
        initial_seconds = measure_ingest(workspace, path)
        row_count = (lines.day <= last_day).sum()
        write_export(lines[lines.day > last_day], last_day + 1, path)
        new_day_seconds = measure_ingest(workspace, path)
        write_export(lines, last_day + 2, path, only_changes=True)
        changes_seconds = measure_ingest(workspace, path)
        write_export(lines, last_day + 2, path)
        full_seconds = measure_ingest(workspace, path)
        write_export(lines, last_day + 3, path)
        print(
            f"{row_count:,} rows stored in {initial_seconds:.1f} s. "
            f"Then a day's file {new_day_seconds:.2f} s, "
            f"a file of changes {changes_seconds:.2f} s, "
            f"and two full exports {full_seconds:.1f} and {measure_ingest(workspace, path):.1f} s"
        )


def measure_small_files(directory: Path) -> None:
    lines = simulate_order_lines(1500).drop(columns=["day", "refunded_on"])
    for file_count in (1, 2000):
        source = directory / f"{file_count} files"
        source.mkdir()
        for file_index, rows in lines.groupby(np.arange(len(lines)) * file_count // len(lines)):
            rows.to_csv(source / f"{file_index:04}.csv", index=False)
        seconds = measure_ingest(Workspace(directory / f"workspace {file_count}"), source)
        print(f"{len(lines):,} rows in {format_count(file_count, 'file')}: {seconds:.1f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        measure_incremental_ingests(Path(temporary_directory))
        measure_small_files(Path(temporary_directory))
        measure_daily_full_exports(
            Path(temporary_directory), int(sys.argv[1]) if len(sys.argv) > 1 else 600
        )
