"""Open a file as bytes or as text, decompressing it within limits."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import IntArray
from recsys.core.errors import InputError
from recsys.core.io.object_storage import open_binary, open_if_remote
from recsys.core.text import format_count
from recsys.data.ingest.readers.limits import (
    MAX_DOCUMENT_BYTES,
    MAX_LINE_BYTES,
    LineTooLongError,
    check_expansion_ratio,
)

_CHUNK_CHARACTERS = 8 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 1 << 18


def _open_single_zip_member(file: Path) -> Any:
    archive = zipfile.ZipFile(file)
    members = [
        name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"
    ]
    if len(members) != 1:
        raise InputError(
            f"the archive holds {format_count(len(members), 'file')}. "
            "Extract it, and pass the directory.",
            code="archive_member_count",
            member_count=len(members),
        )
    return archive.open(members[0])


_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _open_single_zip_member,
}


def get_uncompressed_name(file: Path) -> str:
    """Return the lowercase name of `file` without its compression suffix, or of its zip member."""
    if file.suffix.lower() == ".zip" and zipfile.is_zipfile(open_if_remote(file)):
        member_names = zipfile.ZipFile(open_if_remote(file)).namelist()
        return max(member_names, key=lambda name: "__MACOSX" not in name, default="").lower()
    return (file.stem if file.suffix.lower() in _DECOMPRESSORS else file.name).lower()


class _DecompressedStream(io.RawIOBase):
    def __init__(self, file: Path, stream: Any) -> None:
        self._file = file
        self._stream = stream
        self._decompressed_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        byte_count: int = self._stream.readinto(buffer)
        self._decompressed_bytes += byte_count
        check_expansion_ratio(self._file, self._decompressed_bytes)
        return byte_count

    def close(self) -> None:
        self._stream.close()
        super().close()


def open_byte_stream(file: Path) -> io.BufferedReader:
    decompress = _DECOMPRESSORS.get(file.suffix.lower())
    if not decompress:
        return open_binary(file)
    return io.BufferedReader(_DecompressedStream(file, decompress(open_if_remote(file))), 1 << 20)


def open_text(file: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_byte_stream(file), encoding)


def detect_encoding(file: Path) -> str:
    """Return the first of `_ENCODINGS` that decodes a sample of `file`. UTF-16 needs a BOM."""
    if not (sample := _read_sample(file)):
        return _ENCODINGS[0]
    # chunk_size=0 turns off the statistical scores, which can rank cp1252 above valid UTF-8.
    # preemptive_behaviour would obey a "charset=" in a value.
    match = charset_normalizer.from_bytes(
        sample,
        steps=1,
        chunk_size=0,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(
            "the file is not text in a known encoding. Set input.encoding if it is text.",
            code="unknown_encoding",
            setting="input.encoding",
        )
    return match.encoding


def _read_sample(file: Path) -> bytes:
    """Return the first chunk of lines that is not ASCII, padded to whole UTF-16 code units.

    charset-normalizer holds its whole input in memory, and rejects a truncated character.
    """
    with open_byte_stream(file) as stream:
        chunks = iter(lambda: stream.read(_SAMPLE_BYTES) + stream.readline(MAX_DOCUMENT_BYTES), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    return sample + b" " * (len(sample) % 2)


def read_head(file: Path) -> bytes:
    with open_byte_stream(file) as stream:
        return stream.read(512)


def iter_line_chunks(file: Path, encoding: str) -> Iterator[tuple[pa.Array, IntArray, bool]]:
    """Yield each chunk's non-blank lines, their numbers, and whether the last ends in a newline."""
    line_count = 0
    with open_text(file, encoding) as text:
        while chunk := text.read(_CHUNK_CHARACTERS):
            line_remainder = text.readline(MAX_LINE_BYTES)
            if len(line_remainder) + len(chunk) - chunk.rfind("\n") > MAX_LINE_BYTES:
                raise LineTooLongError
            lines = pc.split_pattern(pa.array([chunk + line_remainder]), "\n").flatten()
            lines = pc.utf8_trim(lines, " \t\ufeff")
            indices = np.flatnonzero(pc.binary_length(lines).to_numpy())
            if len(indices):
                yield lines.take(indices), line_count + indices + 1, indices[-1] < len(lines) - 1
            line_count += len(lines) - 1
