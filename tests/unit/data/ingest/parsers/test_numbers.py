"""Parsing of numbers with locale-specific separators."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.ingest.parsers import numbers


@given(st.integers(-(10**10), 10**10), st.sampled_from([",.", ".,", " ,", "'."]))
def test_parse_round_trip(cents, separators):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", separators))
    parsed = numbers.parse_numbers(pa.chunked_array([[text, "1-2"]]), None)
    assert parsed.to_pylist() == [cents / 100, None]


@given(
    st.lists(st.text("0123456789-/.,:+ TZAPMe", min_size=1, max_size=24), min_size=1, max_size=5)
)
def test_parse_arbitrary_text(texts):
    assert len(numbers.parse_numbers(pa.chunked_array([texts]), lambda text: ".")) == len(texts)
