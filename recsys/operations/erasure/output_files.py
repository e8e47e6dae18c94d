"""Erase tombstoned customers from the files that hold lists or quarantined rows."""

import csv
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core.columns import CUSTOMER_ID, VISITOR_ID
from recsys.core.errors import CorruptFileError, translate_decode_errors
from recsys.core.io.atomic_write import get_temporary_path, write_atomically
from recsys.core.io.object_storage import check_bucket, is_remote, open_if_remote, resolve_path
from recsys.core.logs import warn_once
from recsys.core.settings.schema import Settings
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.core.workspace.paths import Workspace
from recsys.data.store.manifest import Manifest
from recsys.data.store.tombstones import TombstoneScope, TombstoneSet
from recsys.outputs import files
from recsys.outputs.target_checks import list_configured_outputs

logger = logging.getLogger(__name__)

type TextRecord = tuple[str, list[str]]  # the raw text, and the selected columns' values

_CORRUPT_FILE_HINT = "Delete it."


def delete_temporary_files(workspace: Workspace) -> int:
    """Delete what a killed run or `init` left in `workspace`. Return 0, as no rows are counted."""
    directories = [workspace.staging_directory, *workspace.root.glob(".init-*")]
    for directory in filter(Path.exists, directories):
        shutil.rmtree(directory)
    for temporary_path in workspace.root.rglob(".*.draft*"):  # with SQLite's -wal and -shm
        temporary_path.unlink()
    return 0


def list_output_files(workspace: Workspace, settings: Settings, manifest: Manifest) -> list[Path]:
    """Return the recorded and configured output files, except those ingested as sources."""
    output_paths = [
        *OutputManifest(workspace).list_files(),
        *list_configured_outputs(workspace, settings),
    ]
    source_paths = set(map(resolve_path, manifest.file_digests))
    return [
        file
        for file in dict.fromkeys(file.resolve() for file in output_paths)
        if file not in source_paths
    ]


def list_derived_files(workspace: Workspace) -> list[Path]:
    """Return the workspace's own files that have a column of customer ids."""
    return [
        *workspace.comparison_directory.glob("*.members.csv"),
        *workspace.backfill_directory.glob("*/[!.]*.parquet"),
        *workspace.rotation_directory.glob("*/[!.]*.parquet"),
        *workspace.monitoring_directory.glob("[!.]*.parquet"),
        *workspace.list_explanation_files(),
        *filter(Path.exists, [workspace.arm_pins_file]),
    ]


def erase_from_output_file(file: Path, tombstones: TombstoneSet, workspace: Workspace) -> int:
    """Erase matching rows from `file`, and delete any temporary file left by a killed run."""
    if is_remote(file):
        check_bucket(file)  # an unreachable bucket must not be mistaken for a deleted file
    else:
        get_temporary_path(file).unlink(missing_ok=True)
    try:
        file.stat()  # `is_file` would suppress a PermissionError
    except FileNotFoundError:
        return 0
    return _erase_from_file(file, tombstones, workspace.staging_directory)


def erase_from_derived_file(file: Path, tombstones: TombstoneSet) -> int:
    """Erase matching rows from `file` and return their count. Delete `file` if it is corrupt."""
    try:
        return _erase_from_file(file, tombstones, file.parent)
    except CorruptFileError:
        warn_once(logger, str(CorruptFileError(file, "It was deleted.")))
        file.unlink()
        return 0


def erase_from_quarantine(file: Path, tombstones: TombstoneSet) -> int:
    """Erase the quarantined rows that mention a tombstoned customer, and return their count."""

    def should_erase(row: str, reason: str) -> bool:
        """Search every value: an invalid row may be misaligned, and `reason` may quote a value."""
        values = {name: value for name, value in json.loads(row).items() if isinstance(value, str)}
        if customer_id := values.get(CUSTOMER_ID):
            if tombstones.has_customer_id(customer_id) or tombstones.has_file_id(customer_id):
                return True
        elif VISITOR_ID in values and tombstones.has_key(TombstoneScope.DEVICE, values[VISITOR_ID]):
            return True
        quoted_value = reason.partition(": ")[2]
        texts = [*values.values(), quoted_value]
        return tombstones.has_customer_id(quoted_value) or any(
            map(tombstones.is_mentioned_in, texts)
        )

    with translate_decode_errors(file, _CORRUPT_FILE_HINT):
        return _erase_from_text_file(file, ["row", "reason"], should_erase, file.parent)


def _erase_from_file(file: Path, tombstones: TombstoneSet, upload_directory: Path) -> int:
    """Erase matching rows and return their count. Formula-escaped ids (`'=...`) also match."""
    with translate_decode_errors(file, _CORRUPT_FILE_HINT):
        if file.suffix.lower() not in (".arrow", ".parquet"):
            should_erase = lru_cache(1)(tombstones.has_customer_id)  # rows are grouped by customer
            return _erase_from_text_file(file, [CUSTOMER_ID], should_erase, upload_directory)
        row_count = sum(
            tombstones.match_events(ids).sum() for ids in _iter_batches(file, [CUSTOMER_ID])
        )
        if row_count:
            save_parquet = partial(files.save_parquet, upload_directory=upload_directory)
            save = files.save_arrow if file.suffix == ".arrow" else save_parquet
            save(map(tombstones.remove_events, _iter_batches(file)), file)
    return int(row_count)


def _iter_batches(file: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Yield the batches of an Arrow or Parquet `file`. `columns` applies only to Parquet."""
    if file.suffix == ".arrow":
        with pa.OSFile(str(file)) as source:
            reader = pa.ipc.open_file(source)
            for batch_index in range(reader.num_record_batches):
                yield pa.table(reader.get_batch(batch_index))
    else:
        with pq.ParquetFile(open_if_remote(file), pre_buffer=False) as parquet_file:
            yield from map(pa.table, parquet_file.iter_batches(columns=columns))


def _erase_from_text_file(
    file: Path, columns: list[str], should_erase: Callable[..., bool], upload_directory: Path
) -> int:
    """Erase rows from a CSV or JSON Lines `file`, and return their count.

    `should_erase` receives a row's values in `columns`. Other rows are copied verbatim.
    """
    erased_count = 0
    iter_rows = _iter_json_rows if file.suffix.lower() == ".jsonl" else _iter_csv_rows
    with (
        write_atomically(file, upload_directory=upload_directory) as temporary_path,
        file.open(encoding="utf-8", newline="") as input_file,
        temporary_path.open("w", encoding="utf-8", newline="") as output_file,
    ):
        for text, values in iter_rows(input_file, columns):
            if values and should_erase(*values):
                erased_count += 1
            else:
                output_file.write(text)
    return erased_count


def _iter_json_rows(file: TextIO, columns: list[str]) -> Iterator[TextRecord]:
    for line in file:
        row = json.loads(line)
        yield line, [row[name] for name in columns if row.get(name)]


def _iter_csv_rows(file: TextIO, columns: list[str]) -> Iterator[TextRecord]:
    """Yield each record's text and its values in `columns`. The header has no values.

    If only the first column is requested, consecutive records that start with the same quoted
    value are parsed once. A customer's rows are consecutive, so this skips most parsing.
    """
    csv.field_size_limit(1 << 30)
    records = _iter_csv_records(file)
    header = next(records, "")
    yield header, []
    column_names = next(csv.reader([header]))
    column_indices = [column_names.index(name) for name in columns if name in column_names]
    prefix = None
    values = []
    for text in records:
        if not (prefix and text.startswith(prefix)):
            row = next(csv.reader([text]))
            values = [row[index] for index in column_indices if index < len(row)]
            is_first_column = column_indices == [0] and values
            prefix = '"' + values[0].replace('"', '""') + '",' if is_first_column else None
        yield text, values


def _iter_csv_records(file: TextIO) -> Iterator[str]:
    """Yield the text of each CSV record, joining lines inside a quoted field."""
    for line in file:
        lines = [line]
        quote_count = line.count('"')
        while quote_count % 2 and (next_line := next(file, "")):
            lines.append(next_line)
            quote_count += next_line.count('"')
        yield "".join(lines)
