"""Decompression, its limits, and text encodings."""

import bz2
import gzip
import hashlib
import io
import lzma
import zipfile
from functools import partial

import pyarrow as pa
import pytest

from recsys.core.errors import InputError
from recsys.data.ingest.readers import streams
from recsys.data.ingest.readers.dispatch import is_data_file
from support.native_rows import parse_events, select_events, write_file
from support.source_samples import CSV, EXPECTED_ROWS, ROW_COLUMNS

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def build_zip(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.csv", content)
    return file.getvalue()


def decode_file(file):
    with streams.open_text(file, streams.detect_encoding(file)) as text:
        return text.read().removeprefix("\ufeff")


COMPRESSORS = {
    "a.csv.gz": gzip.compress,
    "a.csv.bz2": bz2.compress,
    "a.csv.xz": lzma.compress,
    "a.csv.zst": partial(pa.compress, codec="zstd", asbytes=True),
    "a.zip": lambda content: build_zip(log=content),
}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_read_compressed_file(tmp_path, name):
    file = write_file(tmp_path / name, COMPRESSORS[name](CSV))
    assert is_data_file(file)
    assert select_events(parse_events(file), *ROW_COLUMNS) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("name", "build_content", "code"),
    [
        ("cut.csv.gz", lambda: gzip.compress(CSV * 50)[:-30], "truncated_file"),
        ("two.zip", lambda: build_zip(a=CSV, b=CSV), "archive_member_count"),
        ("binary.csv", lambda: b"\x81\x8d\x8f\x90", "unknown_encoding"),
    ],
)
def test_read_rejects_corrupt_file(name, build_content, code):
    with pytest.raises(InputError) as caught:
        parse_events(build_content(), name)
    assert caught.value.code == code
    assert caught.value.path.name == name


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "value", ["plain", "crème", "€", "½ kg", "é\0\0\0\0\0\0", "<meta charset=windows-1252>é"]
)
def test_detect_encoding_short_file(tmp_path, encoding, value):
    text = f"id\n{value}"
    assert decode_file(write_file(tmp_path / "a.csv", text.encode(encoding))) == text


@pytest.mark.parametrize("encoding", [*ENCODINGS[:3], "utf-16-be"])
def test_detect_encoding_mixed_scripts(tmp_path, encoding):
    text = "sku,name\n1,aБcД\n"
    bom = "\ufeff" if encoding == "utf-16-be" else ""
    assert decode_file(write_file(tmp_path / "a.csv", (bom + text).encode(encoding))) == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_detect_encoding_late_accent(tmp_path, encoding):
    text = "rye,1\n" * 200_000 + "crème,2\n"
    assert decode_file(write_file(tmp_path / "a.csv", text.encode(encoding))) == text


def test_detect_encoding_long_line(tmp_path):
    text = "[" + "é" * 400_000  # every even offset is inside a character
    assert decode_file(write_file(tmp_path / "a.json", text.encode())) == text


def test_byte_stream_limits_expansion(tmp_path):
    file = write_file(tmp_path / "a.csv.gz", gzip.compress(b"\n" * (1 << 20)) * 80)
    with pytest.raises(InputError) as caught, streams.open_byte_stream(file) as data:
        hashlib.file_digest(data, "sha256")
    assert caught.value.code == "expansion_limit"


def test_encoding_setting_overrides_detection():
    content = "date,user,sku\n2024-01-01,a,хлеб\n".encode("cp1251")
    events = parse_events(content, input={"encoding": "cp1251"})
    assert select_events(events, "product_id") == [("хлеб",)]
