"""Spool rows to disk between the steps of an ingest, so that memory use stays bounded."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core.columns import TIMESTAMP
from recsys.core.memory import release_memory
from recsys.data.store.schema import PARTITION_SCHEMA, SOURCE_VERSION

_MAX_IN_MEMORY_ROWS = 300_000  # per spool; further rows are written to disk
_MEMORY_RELEASE_INTERVAL_ROWS = 5_000_000


@dataclass(frozen=True)
class InMemoryChunk:
    table: pa.Table
    row_count: int

    def read(self, columns: list[str] | None = None) -> pa.Table:
        return self.table.select(columns) if columns else self.table


@dataclass(frozen=True)
class SpooledChunk:
    path: Path
    batch_indices: range
    row_count: int
    schema: pa.Schema  # the original types; in the file, all-null columns have the null type

    def read(self, columns: list[str] | None = None) -> pa.Table:
        with pa.memory_map(str(self.path)) as source:
            reader = pa.ipc.open_file(source)
            rows = pa.Table.from_batches(map(reader.get_batch, self.batch_indices), reader.schema)
        names = columns or self.schema.names
        arrays = [
            pa.nulls(len(rows), self.schema.field(name).type)
            if column.type == pa.null()
            else column
            for name, column in zip(names, rows.select(names).columns, strict=True)
        ]
        return pa.Table.from_arrays(arrays, names)


StagedChunk = InMemoryChunk | SpooledChunk


class Spool:
    """Temporary storage for chunks of rows: in memory up to a limit, then in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._file_counter = count()
        self._in_memory_row_count = 0
        self._rows_since_release = 0  # rows spooled since the last `release_memory`

    def allocate_path(self) -> Path:
        return self.directory / str(next(self._file_counter))

    def write_chunks(self, rows: pa.Table, bounds: list[int]) -> list[StagedChunk]:
        """Split `rows` at the offsets `bounds` into chunks that can be read separately."""
        if self._in_memory_row_count + len(rows) <= _MAX_IN_MEMORY_ROWS:
            self._in_memory_row_count += len(rows)
            rows = rows.combine_chunks()
            return [InMemoryChunk(rows[start:end], end - start) for start, end in pairwise(bounds)]
        self._rows_since_release += len(rows)
        if self._rows_since_release > _MEMORY_RELEASE_INTERVAL_ROWS:
            # The small surviving chunk records prevent glibc from trimming the heap by itself.
            release_memory(self._rows_since_release)
            self._rows_since_release = 0
        path = self.allocate_path()
        compact_rows = _convert_null_columns(rows)
        chunks: list[StagedChunk] = []
        schema = rows.schema
        with pa.ipc.new_file(str(path), compact_rows.schema) as writer:
            for start, end in pairwise(bounds):
                first_batch_index = writer.stats.num_record_batches
                writer.write_table(compact_rows[start:end])
                batch_indices = range(first_batch_index, writer.stats.num_record_batches)
                chunks.append(SpooledChunk(path, batch_indices, end - start, schema))
        return chunks


@contextmanager
def open_spool(directory: Path) -> Iterator[Spool]:
    """Yield a spool in `directory`, which is emptied first and deleted at the end."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(0o700, parents=True)
    try:
        yield Spool(directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _convert_null_columns(rows: pa.Table) -> pa.Table:
    """Give all-null columns, which are most in most logs, Arrow's null type. It takes no space."""
    columns = [
        pa.nulls(len(rows)) if column.null_count == len(rows) else column for column in rows.columns
    ]
    return pa.table(columns, rows.column_names)


class StagedEvents:
    """Validated events by UTC day, in input order within each day."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.chunks_by_day: dict[date, list[StagedChunk]] = defaultdict(list)

    def add(self, rows: pa.Table) -> None:
        """Split `rows` by day and write them to the spool."""
        if not len(rows):
            return
        rows = rows.select([*PARTITION_SCHEMA.names, SOURCE_VERSION])
        days = rows[TIMESTAMP].cast(pa.date32()).cast(pa.int32()).to_numpy()
        if (days[1:] < days[:-1]).any():
            order = np.argsort(days, kind="stable")
            rows = rows.take(order)
            days = days[order]
        starts = [0, *(np.flatnonzero(days[1:] != days[:-1]) + 1).tolist()]
        chunks = self._spool.write_chunks(rows, [*starts, len(rows)])
        for start, chunk in zip(starts, chunks, strict=True):
            self.chunks_by_day[np.datetime64(int(days[start]), "D").item()].append(chunk)

    def replace_days(self, days: list[date], rows: pa.Table) -> None:
        for day in days:
            self.chunks_by_day.pop(day, None)
        self.add(rows)

    def read(self, day: date, columns: list[str] | None = None) -> list[pa.Table]:
        return [chunk.read(columns) for chunk in self.chunks_by_day.get(day, [])]

    def open_batch_reader(self, days: list[date], columns: list[str]) -> pa.RecordBatchReader:
        """Return a reader that streams the rows of `days`, which must not be empty."""
        chunks = (chunk for day in days for chunk in self.read(day, columns))
        batches = (batch for chunk in chunks for batch in chunk.to_batches())
        return pa.RecordBatchReader.from_batches(self.read(days[0], columns)[0].schema, batches)

    def count_rows(self, day: date) -> int:
        return sum(chunk.row_count for chunk in self.chunks_by_day.get(day, []))
