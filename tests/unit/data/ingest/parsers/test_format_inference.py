"""The order of day and month, and the decimal mark."""

from datetime import datetime

import pyarrow as pa
import pytest

from recsys.core.errors import InputError
from recsys.core.settings.schema import Settings
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.parsers.format_inference import FormatResolver
from recsys.data.store.manifest import ParseOptions
from support.histories import HEADER
from support.native_rows import parse_events, select_events


@pytest.mark.parametrize(
    ("rows", "setting"),
    [
        ("01/02/2024,a,b,view,,,\n", "input.day_first"),
        (
            "13/02/2024,a,b,view,,,\n02/13/2024,a,b,view,,,\n01/02/2024,a,b,view,,,\n",
            "input.day_first",
        ),
        ('2024-01-01,a,b,purchase,1,"1,234",\n', "input.decimal"),
    ],
)
def test_inference_rejects_ambiguous_value(rows, setting):
    with pytest.raises(InputError) as caught:
        parse_events(HEADER + rows)
    assert caught.value.code == "ambiguous_format"
    assert caught.value.setting == setting


def test_inference_uses_setting():
    events = parse_events(HEADER + "03/04/2024,a,b,view,,,\n", input={"day_first": False})
    assert select_events(events, "timestamp") == [(datetime(2024, 3, 4),)]


def test_inference_uses_other_files():
    tables = {"a": [pa.table({"date": ["01/02/2024"]})], "b": [pa.table({"date": ["13/02/2024"]})]}
    resolver = FormatResolver(HeaderMatcher("events", Settings().input), list(tables), tables.get)
    parse_options = ParseOptions()
    assert resolver.infer_format("a", parse_options, "day_first", "01/02/2024") is True
    assert parse_options.group_formats == {"day_first": True}
