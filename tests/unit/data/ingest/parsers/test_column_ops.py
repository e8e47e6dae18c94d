"""Parsing of ids from text values."""

import pyarrow as pa
import pytest

from recsys.data.ingest.parsers import column_ops


@pytest.mark.parametrize(
    ("value", "expected"),
    [("17850.0", "17850"), ("17850,0", "17850"), ("17850", "17850"), ("3.10", "3.10")],
)
def test_ids_drop_only_point_zero(value, expected):
    assert column_ops.parse_ids(pa.chunked_array([[value]])).to_pylist() == [expected]
