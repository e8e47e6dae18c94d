"""Parquet files as warehouses write them."""

import uuid
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.core.errors import InputError
from support.native_rows import parse_events, select_events, write_file
from support.source_samples import ROW_COLUMNS


@pytest.mark.parametrize("event_type", ["view", "cart"])
def test_read_warehouse_types(tmp_path, event_type):
    customer_ids = pa.array([Decimal(10**30 + n) for n in range(3)], pa.decimal128(38, 0))
    product = uuid.UUID(int=7)
    rows = pa.table(
        {
            "ts": pa.array([datetime(2024, 3, 13, 10)] * 3, pa.timestamp("ns")),
            "user_id": customer_ids,
            "item_id": pa.array([product.bytes] * 3, pa.uuid()),
            "price": pa.array([Decimal("1.234000")] * 3, pa.decimal128(9, 6)),
        }
    )
    path = write_file(tmp_path / f"event={event_type}/part-0.parquet", b"")
    pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    events = parse_events(path, time_zone="Asia/Tokyo")
    assert select_events(events, *ROW_COLUMNS, "event") == [
        (datetime(2024, 3, 13, 10), str(10**30 + n), str(product), 1.234, event_type)
        for n in range(3)
    ]


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("price", ["2.5", "2.55", "2.555"])
def test_read_decimal_is_unambiguous(tmp_path, price, decimal):
    rows = {"ts": ["2024-03-13"], "user_id": ["u"], "item_id": ["a"], "price": [Decimal(price)]}
    pq.write_table(pa.table(rows), path := tmp_path / "log.parquet")
    assert select_events(parse_events(path, input={"decimal": decimal}), "price") == [
        (float(price),)
    ]


def test_read_float_ids(tmp_path):
    rows = pa.table({"ts": [1710320700], "user": [17850.0], "item": [3]})
    pq.write_table(rows, path := tmp_path / "a.parquet")
    assert select_events(parse_events(path), "customer_id", "product_id") == [("17850", "3")]


@pytest.mark.parametrize(
    ("value_bytes", "row_count", "code"),
    [(1 << 20, 1000, "expansion_limit"), (9 << 20, 1, "line_too_long")],
)
def test_read_rejects_expanding_dictionary(tmp_path, value_bytes, row_count, code):
    notes = pa.DictionaryArray.from_arrays(pa.array([0] * row_count), ["x" * value_bytes])
    options = {"compression": "zstd", "store_schema": False, "dictionary_pagesize_limit": 1 << 24}
    pq.write_table(pa.table({"note": notes}), tmp_path / "log.parquet", **options)
    with pytest.raises(InputError) as caught:
        parse_events(tmp_path / "log.parquet")
    assert caught.value.code == code
