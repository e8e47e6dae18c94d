"""Batch small files with the same schema into one table, as parsing has a fixed cost per table."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.data.ingest.readers.dispatch import RawFile
from recsys.data.store.manifest import ParseOptions, SourceVersion
from recsys.data.store.schema import LINE_NUMBER, LINE_NUMBER_BITS, SOURCE_VERSION, set_column

_MAX_SMALL_FILE_BYTES = 2 << 20  # in memory
_MAX_BUFFERED_BYTES = 16 << 20  # in memory, of all the batches that are being filled


@dataclass
class OpenFile:
    path: Path
    digest: str
    known_version: SourceVersion | None  # if the store has it, parsed with other settings
    raw_file: RawFile  # if the file is small, its tables are a list
    version: SourceVersion | None = None  # once it has been registered

    @property
    def previous_parse_options(self) -> ParseOptions:
        return self.known_version.parse_options if self.known_version else ParseOptions()


def buffer_small_file(raw_file: RawFile) -> RawFile:
    """Return `raw_file` with its tables as a list if they are small, otherwise as an iterator."""
    tables = []
    remaining_tables = iter(raw_file.tables)
    byte_count = 0
    for rows in remaining_tables:
        tables.append(rows)
        byte_count += rows.get_total_buffer_size()
        if byte_count > _MAX_SMALL_FILE_BYTES:
            return replace(raw_file, tables=chain(tables, remaining_tables))
    return replace(raw_file, tables=tables)


def iter_file_batches(files: Iterable[OpenFile]) -> Iterator[list[OpenFile]]:
    """Yield each large file alone, and small files in batches with equal schemas and options."""
    batches: dict[Hashable, list[OpenFile]] = {}
    byte_count = 0
    for file in files:
        tables = file.raw_file.tables
        if isinstance(tables, list) and tables:
            batches.setdefault(_build_batch_key(file, tables[0]), []).append(file)
            byte_count += sum(rows.get_total_buffer_size() for rows in tables)
            if byte_count < _MAX_BUFFERED_BYTES:
                continue
        else:
            batches[file.path] = [file]
        yield from batches.values()
        batches = {}
        byte_count = 0
    yield from batches.values()


def _build_batch_key(file: OpenFile, rows: pa.Table) -> Hashable:
    raw_file = file.raw_file
    parse_options = file.known_version and file.known_version.parse_options.model_dump_json()
    types = tuple(rows.schema.types) if raw_file.format_name == "parquet" else None
    return (
        raw_file.format_name,
        raw_file.column_names,
        types,
        tuple(raw_file.partition_values[0]),
        parse_options,
    )


def concatenate_files(files: list[OpenFile]) -> RawFile:
    """Concatenate `files`, storing each file's index in the high bits of `LINE_NUMBER`."""
    if len(files) == 1:
        return files[0].raw_file
    tables = (table for file in files for table in file.raw_file.tables)
    rows = pa.concat_tables(tables).combine_chunks()
    row_counts = [sum(map(len, file.raw_file.tables)) for file in files]
    offsets = np.repeat(np.arange(len(files)) << LINE_NUMBER_BITS, row_counts)
    rows = set_column(rows, LINE_NUMBER, pa.array(rows[LINE_NUMBER].to_numpy() + offsets))
    partitions = [file.raw_file.partition_values[0] for file in files]
    return replace(files[0].raw_file, tables=[rows], partition_values=partitions)


def assign_versions(rows: pa.Table, versions: list[SourceVersion]) -> pa.Table:
    """Add `SOURCE_VERSION` to `rows`, and strip the file index from their `LINE_NUMBER`."""
    file_indices, line_numbers = np.divmod(rows[LINE_NUMBER].to_numpy(), 1 << LINE_NUMBER_BITS)
    version_numbers = np.array([version.number for version in versions], np.int32)
    rows = set_column(rows, LINE_NUMBER, pa.array(line_numbers))
    return rows.append_column(SOURCE_VERSION, [version_numbers[file_indices]])
