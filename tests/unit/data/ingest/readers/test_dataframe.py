"""A DataFrame gives the native rows that the same data gives from a file."""

import uuid
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from recsys.core.settings.schema import Settings
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.readers import dataframe
from recsys.data.store.schema import EVENT_SCHEMA, ORDER_REVERSED_AT
from support.native_rows import parse_attributes, parse_events, select_events
from support.source_samples import (
    CUSTOMERS,
    EXPORTS,
    LOG,
    PRODUCTS,
    TAG_COLUMNS,
    read_frame,
    to_json_lines,
)

TIME_ZONE = "Europe/Berlin"


def convert_times(convert):
    return lambda log: log.assign(InvoiceDate=convert(pd.to_datetime(log.InvoiceDate)))


def localize_times(times):
    return times.dt.tz_localize(TIME_ZONE)


def to_epoch(times, unit):
    return localize_times(times).dt.as_unit(unit).astype("int64")


def mix_time_types(times):
    return [
        times[0],
        localize_times(times)[1].tz_convert("UTC"),
        str(times[2]),
        times[3].date(),
        times[4],
    ]


FRAME_VARIANTS = {
    "as read": lambda log: log,
    "objects": lambda log: log.astype(object),
    "categories": lambda log: log.astype("category"),
    "nullable": lambda log: log.convert_dtypes(),
    "arrow": lambda log: log.convert_dtypes(dtype_backend="pyarrow"),
    "chunked": lambda log: pd.concat([log[:2], log[2:]]),
    "narrow": lambda log: log.astype({"CustomerID": "float32", "Quantity": "int8"}),
    "sparse": lambda log: log.astype({"CustomerID": "Sparse[float]"}),
    "mixed": lambda log: log.assign(
        StockCode=["85123A", 71053, 22633.0, np.int64(71053), "22633"],
        CustomerID=[17850, "17850", pd.NA, 17850.0, Decimal(13047)],
    ),
    "decimals": lambda log: log.assign(UnitPrice=[Decimal(f"{n:.3f}") for n in log.UnitPrice]),
    "seconds": convert_times(lambda times: times.dt.as_unit("s")),
    "nanoseconds": convert_times(lambda times: times.dt.as_unit("ns") + pd.Timedelta(1, "ns")),
    "another zone": convert_times(lambda times: localize_times(times).dt.tz_convert("Asia/Tokyo")),
    "epoch seconds": convert_times(lambda times: to_epoch(times, "s")),
    "epoch floats": convert_times(lambda times: to_epoch(times, "ms").astype(float)),
    "epoch nanoseconds": convert_times(lambda times: to_epoch(times, "ns")),
    "periods": convert_times(lambda times: times.dt.to_period("min")),
    "mixed times": convert_times(mix_time_types),
    "some with a zone": convert_times(lambda times: [localize_times(times)[0], *times[1:]]),
    "date and time": lambda log: log.drop(columns="InvoiceDate").assign(
        date=pd.to_datetime(log.InvoiceDate).dt.normalize(),
        time=pd.to_datetime(log.InvoiceDate).dt.time,
    ),
    "index": lambda log: convert_times(localize_times)(log).set_index("InvoiceDate"),
    "multi-index": lambda log: log.set_index(["CustomerID", "StockCode"], append=True),
    "index and column": lambda log: log.set_index("CustomerID", drop=False),
    "shuffled": lambda log: log.set_axis([9, 9, 4, 7, 1]).iloc[[4, 2, 0, 3, 1]],
    "irregular column names": lambda log: log.join(
        pd.DataFrame(0, log.index, [7, None, ("a", 1), "x", "x"])
    ),
    "unsupported types": lambda log: log.assign(
        a=1j, b=[{}] * 5, c=object(), d=2**70, e=pd.Timedelta(1), f=np.inf, g=b"\xff"
    ),
}


@pytest.fixture
def write_frame(tmp_path):
    """Return a function that writes a frame as Parquet, and asserts that it is not modified."""

    def write_parquet_file(frame, table="events"):
        original = frame.copy()
        path = tmp_path / f"{table}.parquet"
        dataframe.write_parquet(frame, path, HeaderMatcher(table, Settings().input))
        pd.testing.assert_frame_equal(frame, original)
        return path

    return write_parquet_file


def parse_sorted_events(source, name="source.csv"):
    events = parse_events(source, name, time_zone=TIME_ZONE)
    return sorted(
        select_events(events, *EVENT_SCHEMA.names, "currency", ORDER_REVERSED_AT), key=str
    )


@pytest.fixture(scope="module")
def expected_events():
    return parse_sorted_events(LOG)


@pytest.mark.parametrize("variant", FRAME_VARIANTS)
def test_write_frame_variants(write_frame, expected_events, variant):
    frame = FRAME_VARIANTS[variant](read_frame(LOG))
    assert parse_sorted_events(write_frame(frame)) == expected_events


def test_write_python_objects(write_frame):
    events = pd.DataFrame(
        {
            "day": [date(2024, 3, 1), date(2024, 3, 2), date(2024, 3, 2)],
            "user": [uuid.UUID(int=1), None, uuid.UUID(int=2)],
            "item": [2**63 + 1, 2**63 + 2, 3],
            "discount": [True, False, None],
        }
    )
    assert parse_sorted_events(write_frame(events)) == parse_sorted_events(
        events.to_csv(index=False)
    )


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.endswith(".csv")])
def test_write_vendor_export(write_frame, name):
    text, _ = EXPORTS[name]
    frame = read_frame(text, sep=";" if ";" in text.splitlines()[0] else ",")
    assert parse_sorted_events(write_frame(frame)) == parse_sorted_events(text)


@pytest.mark.parametrize("second_id", ["8", 8])
def test_write_nested_values(write_frame, second_id):
    message = {"type": "track", "event": "Product Viewed", "anonymousId": "d", "userId": "u"}
    messages = [
        message | {"timestamp": "2024-03-13T10:00:00Z", "properties": {"product_id": product}}
        for product in ("A", second_id)
    ]
    expected = parse_sorted_events(to_json_lines(*messages), "segment.jsonl")
    assert parse_sorted_events(write_frame(pd.DataFrame(messages))) == expected


@pytest.mark.parametrize("tags", TAG_COLUMNS)
def test_write_list_values(write_frame, tags):
    path = write_frame(read_frame(PRODUCTS).assign(tags=tags), "products")
    products, _ = parse_attributes(path, "products")
    assert products["tags"].to_pylist() == ["home|gift", "home", None]


def test_write_intervals_as_labels(write_frame):
    frame = read_frame(CUSTOMERS).assign(age=lambda table: pd.cut(table.age, [0, 40, 99]))
    customers, _ = parse_attributes(write_frame(frame, "customers"), "customers")
    expected, _ = parse_attributes(frame.to_csv(index=False), "customers")
    assert customers["age"].to_pylist() == expected["age"].to_pylist()
