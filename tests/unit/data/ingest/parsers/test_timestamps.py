"""Parsing of timestamps in the formats of shop exports."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.ingest.parsers import timestamps

DAY_FIRST_BY_FORMAT = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%d.%m.%Y %H:%M:%S": None,
    "%d/%m/%Y %H:%M:%S": True,
    "%m/%d/%y %I:%M:%S %p": False,
    "%a, %d %b %Y %H:%M:%S": None,
}


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(list(DAY_FIRST_BY_FORMAT)),
)
def test_parse_round_trip(timestamp, time_format):
    column = pa.chunked_array([[timestamp.strftime(time_format), "nonsense", None]])
    parsed = timestamps.parse_timestamps(
        column, ZoneInfo("UTC"), lambda text: DAY_FIRST_BY_FORMAT[time_format]
    )
    assert parsed.to_pylist() == [timestamp.replace(microsecond=0), None, None]


@pytest.mark.parametrize(
    ("text", "second"),
    [("202401011230", 0), ("20240101123007", 7), ("20240101T123007Z", 7), ("20240101 1230", 0)],
)
def test_parse_compact_time(text, second):
    for column in [[text], [float(text)]] if text.isdigit() else [[text]]:
        parsed = timestamps.parse_timestamps(pa.chunked_array([column]), ZoneInfo("UTC"), None)
        assert parsed.to_pylist() == [datetime(2024, 1, 1, 12, 30, second)]


@given(
    st.lists(st.text("0123456789-/.,:+ TZAPMe", min_size=1, max_size=24), min_size=1, max_size=5)
)
def test_parse_arbitrary_text(texts):
    column = pa.chunked_array([texts])
    parsed = timestamps.parse_timestamps(column, ZoneInfo("Europe/Paris"), lambda text: True)
    assert len(parsed) == len(texts)
