"""Each CSV dialect gives the events of the reference file, or an error that names the cause."""

from datetime import datetime

import pytest

from recsys.core.errors import InputError
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR
from support.histories import HEADER
from support.native_rows import parse_events, select_events
from support.source_samples import CSV

REFERENCE_CSV = (
    HEADER
    + "2024-03-13 09:05:00,007,crème,purchase,2,1234.5,A1\n2024-03-02 18:00:00,NA,12E3,view,,,\n"
)
VARIANTS = {
    "bom": REFERENCE_CSV.encode("utf-8-sig"),
    "windows": REFERENCE_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": REFERENCE_CSV.replace("\n", "\r"),
    "utf-16 with tabs": REFERENCE_CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": REFERENCE_CSV.replace(",", ";").replace("1234.5", "1.234,50 €"),
    "currency": REFERENCE_CSV.replace("1234.5", '"$1,234.50"'),
    "title": "Sales, March\n,,,\n\n" + REFERENCE_CSV,
    "empty rows": REFERENCE_CSV.replace("\n", "\n\n,,,,,,\n  \n"),
    "spaces": REFERENCE_CSV.replace(",", " , "),
    "trailing commas": HEADER + REFERENCE_CSV.removeprefix(HEADER).replace("\n", ",\n"),
    "repeated header": REFERENCE_CSV + HEADER,
    "total row": REFERENCE_CSV + ",,Total,,2,1234.5,\n",
    "full width": REFERENCE_CSV.replace("1234.5", "１２３４.５").replace("view", "ｖｉｅｗ"),
    "other names": REFERENCE_CSV.replace(
        HEADER, "Event Time,User ID,SKU,Action,Qty,Unit Price,Invoice No\n"
    ).replace("view", "Click"),
    "day first": REFERENCE_CSV.replace("2024-03-13", "13/03/2024").replace(
        "2024-03-02", "02/03/2024"
    ),
    "month first": REFERENCE_CSV.replace("2024-03-13 09:05:00", "3/13/24 9:05 AM").replace(
        "2024-03-02 18:00:00", "3/2/24 6:00 PM"
    ),
    "month names": REFERENCE_CSV.replace("2024-03-13", "13-Mar-2024").replace(
        "2024-03-02", "March 2nd 2024"
    ),
    "offsets": REFERENCE_CSV.replace(" 09:05:00", "T04:05:00-05:00").replace(
        "18:00:00", "18:00:00 UTC"
    ),
    "epochs": REFERENCE_CSV.replace("2024-03-13 09:05:00", "1710320700").replace(
        "2024-03-02 18:00:00", "1709402400000"
    ),
    "date and time apart": REFERENCE_CSV.replace("timestamp", "date,time").replace(" ", ","),
}

EXPECTED_EVENTS = [
    (datetime(2024, 3, 13, 9, 5), "007", "crème", "purchase", 2, 1234.5, "A1", *[None] * 5),
    (datetime(2024, 3, 2, 18), "NA", "12E3", "view", *[None] * 8),
]


def test_read_keeps_ids_as_text():
    assert select_events(parse_events(REFERENCE_CSV)) == EXPECTED_EVENTS


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_variant(variant):
    assert select_events(parse_events(VARIANTS[variant])) == EXPECTED_EVENTS


@pytest.mark.parametrize("content", [HEADER, HEADER.strip()])
def test_read_header_only(content):
    assert len(parse_events(content)) == 0


@pytest.mark.parametrize(
    ("content", "code"), [("", "empty_file"), (CSV + b"2024-03-14 10:00:00,c", "truncated_file")]
)
def test_read_rejects_incomplete_file(content, code):
    with pytest.raises(InputError) as caught:
        parse_events(content, "bad.csv")
    assert caught.value.code == code
    assert caught.value.path.name == "bad.csv"


def test_read_rejects_long_line():
    with pytest.raises(InputError) as caught:
        parse_events(CSV + b"x" * (20 << 20) + b"\n")
    assert caught.value.code == "line_too_long"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unterminated_quote_invalidates_one_row(encoding):
    rows = ["2024-01-01,a,é,view,,,\n"] * 9
    rows[1] = rows[6] = '2024-01-01,a,"b,view,,,\n'
    events = parse_events((HEADER + "".join(rows)).encode(encoding))
    assert events[LINE_NUMBER].filter(events[ROW_ERROR].is_valid()).to_pylist() == [3, 8]
    assert events["product_id"].to_pylist().count("é") == 7


def test_read_rejects_too_many_columns():
    with pytest.raises(InputError) as caught:
        parse_events("ts,user,sku," + ",".join(f"c{n}" for n in range(5000)) + "\n")
    assert caught.value.code == "too_many_columns"


def test_oversized_header_reports_column_limit():
    header = ",".join(f"column_number_{index}" for index in range(20_000))
    with pytest.raises(InputError, match="2,000"):
        parse_events(f"{header}\n")
