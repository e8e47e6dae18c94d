"""The choice of a reader, and what all formats have in common."""

import gzip
from functools import partial

import pandas as pd
import pytest

from recsys.core.errors import InputError
from recsys.data.ingest.readers.dispatch import is_data_file
from support.native_rows import (
    parse_attributes,
    parse_events,
    select_events,
    select_rows,
    write_file,
)
from support.source_samples import CSV, EXPECTED_ROWS, ROW_COLUMNS, to_json_lines


def test_read_tsv(tmp_path):
    name = "a.tsv"
    path = write_file(tmp_path / name, CSV.replace(b",", b"\t"))
    assert is_data_file(path)
    assert select_events(parse_events(path), *ROW_COLUMNS) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("orders.dat", b"%PDF-1.7\n\xe2\x81", "unsupported_format"),
        ("orders.xml", "<?xml version='1.0'?><orders><order/></orders>", "no_feed_records"),
        ("access.log", "anything\n", "missing_url_patterns"),
    ],
)
def test_read_rejects_other_format(name, content, code):
    with pytest.raises(InputError) as caught:
        parse_events(content, name)
    assert caught.value.code == code
    assert caught.value.path.name == name


@pytest.mark.parametrize("name", ["a.json", "a.xlsx", "a.parquet"])
def test_read_keeps_fractional_ids(tmp_path, name):
    rows = pd.DataFrame({"date": ["2024-01-01"], "user": [100.123], "sku": [1.5], "price": [1.234]})
    writers = {"a.json": partial(rows.to_json, orient="records"), "a.xlsx": rows.to_excel}
    writers.get(name, rows.to_parquet)(tmp_path / name)
    events = parse_events(tmp_path / name)
    assert select_events(events, "customer_id", "product_id", "price") == [
        ("100.123", "1.5", 1.234)
    ]
    customers, _ = parse_attributes(tmp_path / name, "customers")
    assert select_rows(customers, "customer_id") == [("100.123",)]


def test_read_segment_archive(tmp_path):
    message = {"type": "track", "event": "Product Viewed", "userId": "u", "messageId": "m"}
    message |= {"timestamp": "2024-03-13T10:00:00Z", "properties": {"product_id": "a"}}
    path = write_file(
        tmp_path / "1710324000000.4a1b.gz", gzip.compress(to_json_lines(message).encode())
    )
    assert is_data_file(path)
    assert select_events(parse_events(path), "customer_id", "product_id", "event") == [
        ("u", "a", "view")
    ]
