"""Time two nightly runs by stage: `python benchmarks/scale.py [--customers N] [--products N]`.

With `--impressions`, each day's visitors also get impressions of ten random products, and click on
some.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
from running import SOURCE_ARGUMENTS, measure_recsys, write_shop

TASK_DURATIONS_SQL = """
    SELECT flow_run.name AS run, task_run.name,
        (julianday(task_run.end_time) - julianday(task_run.start_time)) * 86400 AS seconds
    FROM task_run JOIN flow_run ON flow_run.id = flow_run_id ORDER BY task_run.start_time
"""
IMPRESSIONS_SQL = """
    WITH visits AS (
        SELECT customer_id, min(timestamp) AS timestamp FROM '{events_path}'
        GROUP BY customer_id, timestamp::DATE
    ), impressions AS (
        SELECT timestamp, customer_id, 'p' || hash(visits, rank) % {product_count} AS product_id,
            'recommendations.' || rank AS trace_id, hash(rank, visits) % 50 = 0 AS is_clicked
        FROM visits, range(1, 11) AS ranks(rank)
    )
    SELECT * EXCLUDE is_clicked, 'impression' AS event FROM impressions
    UNION ALL SELECT * EXCLUDE is_clicked, 'click' FROM impressions WHERE is_clicked
"""


def write_impressions(events_path: Path, product_count: int) -> str:
    output_path = events_path.with_stem(f"{events_path.stem}-impressions")
    with duckdb.connect() as connection:
        connection.sql(
            IMPRESSIONS_SQL.format(events_path=events_path, product_count=product_count)
        ).write_csv(str(output_path))
    return output_path.name


def read_stage_durations(workspace: Path) -> pd.DataFrame:
    """Read the seconds of each task type and run from Prefect's database."""
    tasks = pd.read_sql(TASK_DURATIONS_SQL, f"sqlite:///{workspace}/prefect/prefect.db")
    tasks["stage"] = tasks.name.str.replace(r"( for)? \d.*", "", regex=True)
    return tasks.pivot_table("seconds", "stage", "run", "sum", sort=False).round(1)


def measure_nightly_run(directory: Path, title: str, *arguments: str) -> None:
    seconds, gigabytes = measure_recsys(directory, "run", *arguments, "--output", f"{title}.csv")
    print(f"{title:16} {seconds:6.1f} s, {gigabytes:.2f} GB", flush=True)


def main(directory: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000)
    parser.add_argument("--products", type=int, default=10_000)
    parser.add_argument("--impressions", action="store_true")
    options = parser.parse_args()
    write_shop(directory, options.customers, options.products)
    first_sources = []
    next_sources = ["last-day.csv"]
    if options.impressions:
        first_sources.append(write_impressions(directory / "events.csv", options.products))
        # A file with an older modification time would trigger a full merge.
        (directory / "last-day.csv").touch()
        next_sources.append(write_impressions(directory / "last-day.csv", options.products))
    measure_nightly_run(
        directory, "first run", *first_sources, *SOURCE_ARGUMENTS, "--as-of", "2026-06-30"
    )
    measure_nightly_run(directory, "next night", *next_sources, "--as-of", "2026-07-01")
    print(read_stage_durations(directory / "workspace"))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
