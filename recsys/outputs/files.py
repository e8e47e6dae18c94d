"""Write lists as CSV, Parquet or JSON Lines files."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from itertools import batched, chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.core.errors import RecsysError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.io.csv_escaping import FORMULA_PATTERN, IMPORTER_FORMULA_PATTERN, escape_formulas
from recsys.core.io.object_storage import is_remote
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.core.workspace.paths import Workspace
from recsys.data.history.id_lookup import canonicalize_customer_ids
from recsys.kernels.threads import get_thread_count, map_parallel, split_rows
from recsys.outputs.database import to_arrow_table
from recsys.scoring.tables.recommendation_set import RecommendationSet

_CHUNK_ROWS = 100_000
_DATABASE_ONLY_TABLES = ("lists", "spellings", "customer_keys")


type TableChunks = Iterable[pd.DataFrame]  # one or more chunks of one table


def write_csv(chunks: TableChunks, file: Path, formula_pattern: str = FORMULA_PATTERN) -> None:
    """Write `chunks` to `file` in order, encoding one chunk per thread at a time."""
    with file.open("wb") as target:
        chunk_groups = batched(_split_chunks(chunks), get_thread_count(), strict=False)
        for group_index, group in enumerate(chunk_groups):
            tasks = [(chunk, group_index == 0 and index == 0) for index, chunk in enumerate(group)]
            target.writelines(map_parallel(lambda task: _encode_csv(*task, formula_pattern), tasks))


def _encode_csv(chunk: pd.DataFrame, has_header: bool, formula_pattern: str) -> pa.Buffer:
    stream = pa.BufferOutputStream()
    rows = escape_formulas(to_arrow_table(chunk), formula_pattern)
    csv.write_csv(rows, stream, csv.WriteOptions(include_header=has_header))
    return stream.getvalue()


def _write_parquet(chunks: TableChunks, file: Path) -> None:
    _write_parquet_tables(map(to_arrow_table, _split_chunks(chunks)), file)


def _write_parquet_tables(tables: Iterator[pa.Table], file: Path) -> None:
    first_table = next(tables)
    with pq.ParquetWriter(file, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _write_json_lines(chunks: TableChunks, file: Path) -> None:
    with file.open("w", encoding="utf-8") as target:
        for chunk in filter(len, _split_chunks(chunks)):
            chunk.to_json(target, orient="records", lines=True, force_ascii=False)


def _split_chunks(chunks: TableChunks) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        yield from split_rows(chunk, _CHUNK_ROWS) or [chunk]


_WRITERS_BY_SUFFIX: dict[str, Callable[[TableChunks, Path], None]] = {
    ".csv": write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}


def check_output_path(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS_BY_SUFFIX or (not is_remote(path) and path.is_dir()):
        raise RecsysError(
            f"{path}: the output must be a file of type {', '.join(_WRITERS_BY_SUFFIX)}.",
            code="invalid_output_path",
            path=path,
        )


def get_sidecar_path(path: Path, table: str) -> Path:
    """Return the file for `table`: `path` for the main list, and else a sidecar file."""
    if table == c.MAIN_LIST:
        return path
    return path.with_suffix(f".{table.replace('_', '-')}{path.suffix}")


def write_list_files(
    recommendations: RecommendationSet, path: Path, manifest: OutputManifest | None = None
) -> list[Path]:
    """Write each table to a sidecar file, then the main list to `path`. Return all paths."""
    names = [
        name
        for name in recommendations.columns_by_table
        if name not in (c.MAIN_LIST, *_DATABASE_ONLY_TABLES)
    ]
    table_by_sidecar = {
        get_sidecar_path(path, name): name for name in names if recommendations.has_table(name)
    }
    if manifest:
        stored_as_of = manifest.get_day(path)
        if recommendations.is_superseded_by(stored_as_of):
            raise RecsysError(
                f"{path} holds the later lists of {stored_as_of}. Name another file.",
                code="output_is_newer",
                path=path,
                as_of=stored_as_of,
            )
        manifest.record_files(recommendations.as_of, path, list(table_by_sidecar))
    upload_directory = recommendations.temporary_store.directory
    for file, name in (table_by_sidecar | {path: c.MAIN_LIST}).items():
        with write_atomically(file, path, upload_directory) as temporary_path:
            write_table = _WRITERS_BY_SUFFIX[path.suffix.lower()]
            write_table(recommendations.iter_chunks(name), temporary_path)
    return [path, *table_by_sidecar]


def write_split_csv(
    chunks: TableChunks,
    file: Path,
    max_bytes: float,
    recommendations: RecommendationSet,
    manifest: OutputManifest,
) -> list[Path]:
    """Write CSV files of at most `max_bytes` each: `file`, then `name.2.csv`, and so on."""
    temporary_store = recommendations.temporary_store.create_child()
    row_byte_counts = []
    for rows in chunks:  # spill to disk until the file count is known
        temporary_store.append("rows", rows)
        row_byte_counts.append(
            sum(_compute_max_csv_bytes(column.astype("category")) for _, column in rows.items())
        )
    header_bytes = len('","'.join(rows.columns).encode()) + 3
    file_indices = _assign_file_indices(np.concatenate(row_byte_counts), max_bytes - header_bytes)
    overflow_paths = [
        get_sidecar_path(file, str(file_index + 1)) for file_index in np.unique(file_indices)[1:]
    ]
    manifest.record_files(recommendations.as_of, file, overflow_paths)
    stored_chunks = temporary_store.iter_appended("rows")
    file_groups = groupby(_split_by_file_index(stored_chunks, file_indices), itemgetter(0))
    for path, (_, indexed_chunks) in zip([file, *overflow_paths], file_groups, strict=True):
        with write_atomically(path, file, temporary_store.directory) as temporary_path:
            file_chunks = (chunk for _, chunk in indexed_chunks)
            write_csv(file_chunks, temporary_path, IMPORTER_FORMULA_PATTERN)
    return [file, *overflow_paths]


def _assign_file_indices(row_byte_counts: IntArray, max_bytes: float) -> IntArray:
    """Return each row's zero-based file index, so that no file exceeds `max_bytes`."""
    capacity_bytes = min(
        max_bytes - np.max(row_byte_counts, initial=0), np.sum(row_byte_counts) + 1
    )
    _, file_indices = np.unique(np.cumsum(row_byte_counts) // capacity_bytes, return_inverse=True)
    return np.asarray(file_indices)


def _split_by_file_index(
    chunks: TableChunks, file_indices: IntArray
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Split `chunks` by `file_indices`. An empty table is still yielded, for its header."""
    start = 0
    for rows in chunks:
        chunk_file_indices = file_indices[start : start + len(rows)]
        start += len(rows)
        yield from rows.groupby(chunk_file_indices) if len(file_indices) else [(0, rows)]


def _compute_max_csv_bytes(column: pd.Series) -> IntArray:
    """Return each value's maximum CSV size, including quotes, a comma and an apostrophe."""
    categories = column.cat.categories.astype("str")
    byte_counts = [len(text.encode()) + text.count('"') for text in categories]
    return np.asarray(np.array([*byte_counts, 0])[column.cat.codes] + 4)


def write_rotation_history(
    recommendations: RecommendationSet, workspace: Workspace, day: date
) -> None:
    """Save the rotating lists of `day` under canonical ids, so later days can suppress them."""
    for name, definition in recommendations.list_definitions.items():
        if definition.not_again_for_days:
            columns = [c.CUSTOMER_ID, c.PRODUCT_ID, c.FOR_VALUE]
            chunks = (
                canonicalize_customer_ids(chunk.filter(columns))
                for chunk in recommendations.iter_chunks(name)
            )
            with write_atomically(workspace.get_rotation_file(name, day)) as temporary_path:
                _write_parquet(chunks, temporary_path)


def write_explanations(recommendations: RecommendationSet, workspace: Workspace) -> None:
    """Write one explanations file for each experiment arm, and delete obsolete files."""
    files = []
    for arm_index, tables in enumerate(recommendations.iter_explanations()):
        files.append(
            workspace.arm_explanations_directory / f"{arm_index}.arrow"
            if arm_index
            else workspace.explanations_file
        )
        save_arrow(tables, files[-1])
    for file in set(workspace.list_explanation_files()) - set(files):
        file.unlink()


def save_parquet(tables: Iterator[pa.Table], file: Path, upload_directory: Path) -> None:
    with write_atomically(file, upload_directory=upload_directory) as temporary_path:
        _write_parquet_tables(tables, temporary_path)


def save_arrow(tables: Iterator[pa.Table], file: Path) -> None:
    first_table = next(tables)
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with (
        write_atomically(file) as temporary_path,
        pa.ipc.new_file(temporary_path, first_table.schema, options=options) as writer,
    ):
        for table in chain([first_table], tables):
            writer.write_table(table, max_chunksize=4096)
