"""Ingest throughput (read, validate, store): `python benchmarks/ingest.py [ROWS]`.

Native CSV gets ROWS simulated events (5 million by default), and the other formats fewer. With
`--large`, each other format but XLSX gets at least a million. With `--csv-only` the other formats
are skipped, and the peak memory is printed.
"""

import json
import resource
import sqlite3
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest import pipeline

CHUNK_ROW_COUNT = 500_000


def simulate_events(event_count: int, chunk_index: int = 0, chunk_count: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(chunk_index)
    chunk_seconds = 180 * 86_400 // chunk_count
    seconds = np.sort(rng.integers(chunk_seconds, size=event_count)) + chunk_index * chunk_seconds
    return pd.DataFrame(
        {
            "timestamp": np.datetime64("2025-01-01T00:00:00") + seconds.astype("m8[s]"),
            "customer_id": "c" + pd.Series(rng.integers(100_000, size=event_count)).astype(str),
            "product_id": "p" + pd.Series(rng.zipf(1.2, event_count) % 10_000).astype(str),
            "event": rng.choice(["view", "cart", "purchase"], event_count, p=[0.7, 0.1, 0.2]),
            "price": rng.integers(50, 5000, event_count) / 100,
        }
    )


def write_native_csv(path: Path, event_count: int) -> None:
    chunk_count = max(1, event_count // CHUNK_ROW_COUNT)
    with path.open("wb") as file:
        for chunk_index in range(chunk_count):
            options = csv.WriteOptions(include_header=not chunk_index, quoting_style="none")
            csv.write_csv(
                pa.table(simulate_events(event_count // chunk_count, chunk_index, chunk_count)),
                file,
                options,
            )


def create_line_writer(format_row):
    return lambda rows, path: path.write_text(
        "".join(format_row(row) + "\n" for row in rows.itertuples())
    )


def format_segment_event(row) -> str:
    message = {
        "type": "track",
        "event": "Product Viewed",
        "messageId": str(row.Index),
        "userId": row.customer_id,
    }
    return json.dumps(
        message | {"timestamp": f"{row.timestamp}Z", "properties": {"product_id": row.product_id}}
    )


def format_ga4_event(row) -> str:
    event = {"event_name": "view_item", "event_timestamp": str(row.timestamp.value // 1000)}
    return json.dumps(
        event | {"user_pseudo_id": row.customer_id, "items": [{"item_id": row.product_id}]}
    )


def format_access_log_line(row) -> str:
    request = f'[{row.timestamp:%d/%b/%Y:%H:%M:%S} +0000] "GET /p/{row.product_id} HTTP/1.1"'
    return f'192.0.2.1 - {row.customer_id} {request} 200 512 "-" "Mozilla/5.0"'


def write_shopify_csv(rows: pd.DataFrame, path: Path) -> None:
    names = {"timestamp": "Created at", "customer_id": "Email", "product_id": "Lineitem name"}
    rows.rename(columns=names).to_csv(path, index_label="Name")


def write_woocommerce_csv(rows: pd.DataFrame, path: Path) -> None:
    items = "name:x|product_id:" + rows.product_id + "|quantity:1"
    rows.assign(order_date=rows.timestamp, line_item_1=items).to_csv(path, index_label="order_id")


FORMATS = {  # file name: (row count, writer)
    "events.parquet": (2_000_000, lambda rows, path: rows.to_parquet(path)),
    "events.csv.gz": (
        500_000,
        lambda rows, path: rows.to_csv(
            path, index=False, compression={"method": "gzip", "compresslevel": 1}
        ),
    ),
    "european.csv": (
        300_000,
        lambda rows, path: rows.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    ),
    "events.jsonl": (
        200_000,
        lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
    ),
    "events.xlsx": (50_000, lambda rows, path: rows.to_excel(path, index=False)),
    "events.sqlite": (200_000, lambda rows, path: rows.to_sql("log", sqlite3.connect(path))),
    "shopify.csv": (100_000, write_shopify_csv),
    "woocommerce.csv": (100_000, write_woocommerce_csv),
    "segment.jsonl": (100_000, create_line_writer(format_segment_event)),
    "ga4.jsonl": (100_000, create_line_writer(format_ga4_event)),
    "access.log": (100_000, create_line_writer(format_access_log_line)),
}


def measure_ingest(path: Path) -> str:
    """Ingest `path` into a new workspace, and return a line with the throughput."""
    is_sql = path.suffix == ".sqlite"
    sql = {"url": f"sqlite:///{path}", "query": "SELECT * FROM log"} if is_sql else None
    settings = Settings(input={"sql": sql, "urls": {"view": "^/p/(?P<product_id>.+)"}})
    workspace = Workspace(path.with_name(f"{path.name}.workspace"))
    start = time.perf_counter()
    summary = pipeline.ingest_sources(
        workspace, settings, {"events": [] if is_sql else [str(path)]}
    )
    row_count = summary.counts["events"].stored
    rows_per_second = row_count / (time.perf_counter() - start)
    return f"{path.name:16} {row_count:11,} rows {rows_per_second:11,.0f} a second"


def main() -> None:
    event_count = int(
        next((argument for argument in sys.argv[1:] if argument.isdigit()), 5_000_000)
    )
    with TemporaryDirectory() as temporary_directory:
        for name, row_count in (("warm-up.csv", 1000), ("native.csv", event_count)):
            write_native_csv(Path(temporary_directory, name), row_count)
            report = measure_ingest(Path(temporary_directory, name))
        print(report, flush=True)
        if "--csv-only" in sys.argv:
            print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
            return
        for name, (row_count, write_file) in FORMATS.items():
            is_large = "--large" in sys.argv and not name.endswith(".xlsx")
            write_file(
                simulate_events(max(row_count, 1_000_000) if is_large else row_count),
                Path(temporary_directory, name),
            )
            print(measure_ingest(Path(temporary_directory, name)), flush=True)


if __name__ == "__main__":
    main()
