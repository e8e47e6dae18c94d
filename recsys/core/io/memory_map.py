"""Tables and arrays mapped from temporary files, which use memory only while they are read."""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any
from weakref import WeakSet

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_ROWS = 250_000
_PAGE_RELEASE_THRESHOLD_BYTES = 1_000_000
_IS_POSIX = os.name == "posix"
_memory_maps: WeakSet[mmap.mmap] = WeakSet()
_lock = Lock()


def spill_table(rows: pa.Table, directory: Path) -> pa.Table:
    """Return `rows` mapped from a file in `directory`, which is freed with the result."""
    with TemporaryFile(dir=directory) as file:
        with pa.ipc.new_stream(file, rows.schema) as writer:
            writer.write_table(rows)
        memory_map = _map_file(file)
        mapped_rows = pa.ipc.open_stream(pa.py_buffer(memory_map)).read_all()
    if len(memory_map) > _PAGE_RELEASE_THRESHOLD_BYTES:
        release_pages()
    return mapped_rows


def spill_column(column: pa.ChunkedArray, directory: Path) -> pa.ChunkedArray:
    return spill_table(pa.table({"": column}), directory).column(0)


def spill_array(array: NDArray[Any], directory: Path) -> NDArray[Any]:
    """Return a read-only copy of `array`, mapped from a temporary file in `directory`."""
    if not array.size:
        return array
    with TemporaryFile(dir=directory) as file:
        array.tofile(file)
        return np.frombuffer(_map_file(file), array.dtype).reshape(array.shape)


def iter_batches(rows: pa.Table) -> Iterator[tuple[slice, pa.Table]]:
    """Yield the slice and the rows of each batch. Only one batch is resident at a time."""
    for start in range(0, max(1, len(rows)), BATCH_ROWS):
        yield slice(start, start + BATCH_ROWS), rows.slice(start, BATCH_ROWS)
        if len(rows) > BATCH_ROWS:
            release_pages()


def release_pages() -> None:
    """Release the resident pages of all memory maps, and the allocators' free memory."""
    with _lock:
        for memory_map in _memory_maps if _IS_POSIX else []:
            memory_map.madvise(mmap.MADV_DONTNEED)
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def _map_file(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    options = {"trackfd": False} if _IS_POSIX else {}  # avoids one open descriptor per map
    memory_map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **options)
    with _lock:
        _memory_maps.add(memory_map)
    return memory_map
