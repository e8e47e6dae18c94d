"""JSON Lines and JSON documents."""

import gzip
import json

import pytest

from recsys.core.errors import InputError
from recsys.data.ingest.readers.dispatch import is_data_file
from support.native_rows import parse_events, select_events, write_file
from support.source_samples import EXPECTED_ROWS, ROW_COLUMNS, ROWS, to_json_lines

FILES = {
    "a.jsonl.gz": gzip.compress(to_json_lines(*ROWS).encode()),
    "lines.json": to_json_lines(*ROWS),
    "list.json": json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-16"),
    "bom.json": json.dumps(ROWS, ensure_ascii=False).encode("utf-8-sig"),
    "list.jsonl": json.dumps(ROWS),
    "wrapped.json": json.dumps({"count": 2, "events": ROWS}),
}


@pytest.mark.parametrize("name", FILES)
def test_read_json(tmp_path, name):
    path = write_file(tmp_path / name, FILES[name])
    assert is_data_file(path)
    assert select_events(parse_events(path), *ROW_COLUMNS) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("name", "build_content", "code"),
    [
        ("cut.jsonl", lambda: to_json_lines(*ROWS) + '{"timest', "truncated_file"),
        ("long.jsonl", lambda: b"x" * (9 << 20), "line_too_long"),
        ("deep.jsonl", lambda: '{"a":' * 40 + "1" + "}" * 40 + "\n", "nesting_too_deep"),
        ("deeper.json", lambda: "[" * 100_000, "nesting_too_deep"),
    ],
)
def test_read_rejects_invalid_file(name, build_content, code):
    with pytest.raises(InputError) as caught:
        parse_events(build_content(), name)
    assert caught.value.code == code
    assert caught.value.path.name == name


def test_read_infers_decimal_mark_of_strings():
    content = to_json_lines(ROWS[0] | {"quantity": "1.200", "price": "2,5"})
    assert select_events(parse_events(content, "a.jsonl"), "quantity", "price") == [(1200, 2.5)]


def test_read_keeps_long_fraction_as_id():
    line = '{"ts": 1710320700, "user": 1359861.1338029420, "item": {"id": "a"}, "tags": ["x"]}\n'
    events = parse_events(line * 2, "a.jsonl")
    assert select_events(events, "customer_id", "product_id") == [("1359861.1338029420", "a")] * 2
