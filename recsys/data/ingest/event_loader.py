"""Read a shop's event files and its SQL query as a stream of parsed rows."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys.core.errors import InputError
from recsys.core.settings.merge import SQL_SOURCE
from recsys.data.ingest.column_checks import iter_checked_tables
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.errors import add_source_to_errors
from recsys.data.ingest.event_parser import EventParser
from recsys.data.ingest.file_batches import (
    OpenFile,
    assign_versions,
    buffer_small_file,
    concatenate_files,
    iter_file_batches,
)
from recsys.data.ingest.order_fields import fill_order_fields
from recsys.data.ingest.order_joins import OrderJoiner
from recsys.data.ingest.parsers.format_inference import FormatResolver
from recsys.data.ingest.readers import dispatch, sql
from recsys.data.ingest.source_profile import SourceProfile, map_cursor_as_row_id
from recsys.data.ingest.summary import ReadReport, RowCounts
from recsys.data.ingest.vendors.mapping import VendorMapping
from recsys.data.ingest.version_detection import SourceVersionDetector, build_withdrawal_warning
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.manifest import ParseOptions, SourceVersion
from recsys.data.store.raw_rows import StagedRawRows, stage_raw_rows
from recsys.data.store.schema import STORE_ROW_ID
from recsys.data.store.staging import Spool
from recsys.data.store.store import Store
from recsys.data.store.tombstones import TombstoneSet
from recsys.data.validation.screening import ParsedBatch
from recsys.kernels.threads import prefetch_items


class EventLoader:
    """A reader of the files in `paths` that the store lacks, and of the SQL query's new rows.

    `staged_raw_rows`, `next_row_id` and `build_report` are complete once `iter_batches` ends.
    """

    def __init__(
        self,
        store: Store,
        version_detector: SourceVersionDetector,
        spool: Spool,
        connection: DuckDBPyConnection,
        paths: list[Path],
    ) -> None:
        self.store = store
        self.version_detector = version_detector
        self.spool = spool
        self.connection = connection
        self.paths = paths
        self.settings = store.settings.input
        self.parser = EventParser(store.settings, TombstoneSet(store.manifest), connection.cursor())
        self.staged_raw_rows: list[StagedRawRows] = []
        self.next_row_id = store.manifest.next_row_id
        self._already_stored_count = 0  # in the files that are not read again
        self._warnings: list[IngestWarning] = []
        self.headers = HeaderMatcher("events", self.settings)
        self.format_resolver = FormatResolver(self.headers, paths, self._read_file)
        self.order_joiner = OrderJoiner(self.headers, connection)
        self.deferred_files: dict[Path, list[str]] = {}  # headers of order and order line files

    def iter_batches(self) -> Iterator[ParsedBatch]:
        """Yield the parsed events of the files, then those of the `input.sql` query."""
        yield from self._load_files(self.paths, can_defer=len(self.paths) > 1)
        yield from self._load_deferred_files()
        if self.settings.sql:
            with add_source_to_errors("input.sql"):
                yield from self._load_query()
        yield from self.parser.flush(self.version_detector.registered_versions)

    def build_report(self) -> ReadReport:
        stored_counts = RowCounts(
            read=self._already_stored_count, duplicate=self._already_stored_count
        )
        return ReadReport(
            self.parser.counts + stored_counts, self.parser.column_mapping, self._warnings
        )

    def _load_files(self, paths: list[Path], can_defer: bool) -> Iterator[ParsedBatch]:
        for files in iter_file_batches(filter(None, map(self._open_file, paths))):
            try:
                yield from self._load_batch(files, can_defer)
            except InputError:
                if len(files) == 1:
                    raise
                # Retry individually, so that formats are inferred and errors reported per file.
                for file in files:
                    yield from self._load_batch([file], can_defer)

    def _open_file(self, path: Path) -> OpenFile | None:
        """Open `path`, buffering it if it is small. Return None if it need not be read."""
        with add_source_to_errors(path):
            digest = self.version_detector.compute_digest(path)
            known_version = self.version_detector.find_known_version("events", path, digest)
            if known_version and self._skip_known_version(path, known_version):
                return None
            headers = (
                replace(self.headers, previous_mapping=known_version.parse_options.column_mapping)
                if known_version
                else self.headers
            )
            raw_file = buffer_small_file(dispatch.open_file(path, headers, self.connection))
            if isinstance(raw_file.tables, list):
                self.version_detector.check_unchanged(path)
        return OpenFile(path, digest, known_version, raw_file)

    def _skip_known_version(self, path: Path, known_version: SourceVersion) -> bool:
        if known_version.is_withdrawn:
            self._warnings.append(build_withdrawal_warning(path, known_version))
        elif (
            known_version.parse_options.settings_digest
            == self.version_detector.parse_settings_digest
        ):
            self._already_stored_count += known_version.row_count
        else:
            return False
        return True

    def _load_batch(self, files: list[OpenFile], can_defer: bool) -> Iterator[ParsedBatch]:
        """Parse `files` as one table, so that a failure loads none of them.

        If `can_defer`, order files and order line files are deferred to `_load_deferred_files`.
        """
        headers = replace(
            self.headers, previous_mapping=files[0].previous_parse_options.column_mapping
        )
        with add_source_to_errors(files[0].path):
            tables = dispatch.derive_columns(concatenate_files(files), headers, self.connection)
            first_tables = list(islice(tables, 1))
            names = first_tables[0].column_names if first_tables else []
            if can_defer and self._needs_join(files[0].path, names):
                self.deferred_files |= {file.path: names for file in files}
                return
            for file in files:
                file.version = file.version or self._register_version(
                    file.path, file.digest, file.known_version
                )
            versions = [file.version for file in files if file.version]
            if len(files) == 1:
                resolve_format = partial(self.format_resolver.infer_format, files[0].path)
                yield from self._parse_tables(
                    versions,
                    chain(first_tables, tables),
                    resolve_format,
                    files[0].raw_file.vendor_mapping,
                )
            elif first_tables:
                rows = pa.concat_tables([*first_tables, *tables])
                resolve_format = partial(self.format_resolver.infer_batch_format, rows)
                yield from self._parse_tables(
                    versions, [rows], resolve_format, files[0].raw_file.vendor_mapping
                )
            if not isinstance(files[0].raw_file.tables, list):
                self.version_detector.check_unchanged(files[0].path)

    def _needs_join(self, path: Path, names: list[str]) -> bool:
        joiner = self.order_joiner
        return joiner.is_order_file(path, names) or joiner.is_order_line_file(names)

    def _register_version(
        self, path: Path, digest: str, known_version: SourceVersion | None
    ) -> SourceVersion:
        return (
            self.version_detector.register_reparsed_version(known_version, digest)
            if known_version
            else self.version_detector.register_new_version("events", path, digest)
        )

    def _load_deferred_files(self) -> Iterator[ParsedBatch]:
        """Join and load the deferred files. A line file and its order files form one version."""
        line_files = {
            file
            for file, names in self.deferred_files.items()
            if self.order_joiner.is_order_line_file(names)
        }
        order_files = [
            file for file in self.deferred_files if line_files and file not in line_files
        ]
        if not order_files:
            yield from self._load_files(list(self.deferred_files), can_defer=False)
            return
        for file in sorted(order_files, key=lambda file: file.stat().st_mtime):
            with add_source_to_errors(file):
                self.order_joiner.add_order_file(file, self._read_file(file))
        for file in filter(line_files.__contains__, self.deferred_files):
            with add_source_to_errors(file):
                lines = pa.concat_tables(self._read_file(file), promote_options="default")
                joined_rows, joined_files = self.order_joiner.join_lines(lines)
                digest = self.version_detector.compute_digest(file, *sorted(joined_files))
                yield from self._load_joined_rows(file, digest, joined_rows)
        for file in order_files:
            returns = self.order_joiner.build_unmatched_returns(file)
            if len(returns):
                # Use a digest other than the file's own, or the next ingest would skip the file.
                digest = self.version_detector.compute_digest(file, file)
                yield from self._load_joined_rows(file, digest, returns)

    def _load_joined_rows(self, path: Path, digest: str, rows: pa.Table) -> Iterator[ParsedBatch]:
        known_version = self.version_detector.find_known_version("events", path, digest)
        if not (known_version and self._skip_known_version(path, known_version)):
            version = self._register_version(path, digest, known_version)
            yield from self._parse_tables(
                [version], [rows], partial(self.format_resolver.infer_format, path)
            )
            self.version_detector.check_unchanged(path)

    def _load_query(self) -> Iterator[ParsedBatch]:
        """Load the SQL query's rows, resuming from the cursor of its previous versions."""
        assert self.settings.sql
        query = self.settings.sql
        query_identity = f"{query.query}{query.cursor}{self.settings.columns}"
        digest = hashlib.sha256(query_identity.encode()).hexdigest()[:16]
        previous_versions = [
            version
            for version in self.store.manifest.list_active_versions("events")
            if version.digest == digest
        ]
        version = self.version_detector.register_new_version("events", SQL_SOURCE, digest)
        version.is_query = True
        version.start_cursor = _find_resume_cursor(previous_versions)
        version.parse_options.column_mapping = (
            map_cursor_as_row_id(query) | version.parse_options.column_mapping
        )
        reader = sql.QueryReader(query, self.headers, version.start_cursor)
        tables = fill_order_fields(reader.read(), self.headers)
        yield from self._parse_tables(
            [version], tables, partial(self.format_resolver.infer_format, None)
        )
        version.next_cursor = reader.next_cursor

    def _parse_tables(
        self,
        versions: list[SourceVersion],
        tables: Iterable[pa.Table],
        resolve_format: Callable[[ParseOptions, str, str], Any],
        vendor_mapping: VendorMapping | None = None,
    ) -> Iterator[ParsedBatch]:
        """Parse `tables` for `versions`, which share parse options, and update their metadata."""
        parse_options = versions[0].parse_options.model_copy(deep=True)
        headers = replace(self.headers, previous_mapping=parse_options.column_mapping)
        profile = SourceProfile(headers)
        numbered_tables = (
            profile.add_rows(self._assign_row_ids(assign_versions(rows, versions)))
            for rows in prefetch_items(iter_checked_tables(tables, headers))
        )
        batches = (self.parser.normalize_batch(rows, parse_options) for rows in numbered_tables)
        for batch in prefetch_items(batches):
            events = self.parser.parse_batch(
                batch, parse_options, partial(resolve_format, parse_options)
            )
            profile.add_events(events)
            if self.parser.is_full:
                yield from self.parser.flush(self.version_detector.registered_versions)
            raw_rows = self.parser.select_raw_rows(batch, events)
            self.staged_raw_rows.append(stage_raw_rows(raw_rows, self.spool.allocate_path()))
        for version in versions:
            version.parse_options = parse_options
            self._warnings += profile.update_version(version, vendor_mapping)

    def _assign_row_ids(self, rows: pa.Table) -> pa.Table:
        first_row_id = self.next_row_id
        self.next_row_id += len(rows)
        return rows.append_column(STORE_ROW_ID, [np.arange(first_row_id, self.next_row_id)])

    def _read_file(self, file: Path | None) -> Iterable[pa.Table]:
        return dispatch.read_file(file, self.headers, self.connection) if file else []


def _find_resume_cursor(versions: list[SourceVersion]) -> Any:
    """Return the cursor after `versions`, or at the first gap that a withdrawn version left."""
    cursor: Any = None
    for version in versions:
        if version.start_cursor is None or (cursor is not None and version.start_cursor <= cursor):
            cursor = version.next_cursor
    return cursor
