"""The stages of an ingest: read -> ParsedSources -> validate -> ValidatedSources -> commit.

Rows are validated as they are read, so that no source is ever in memory whole. The validate
stage then checks each source as a whole.
"""

import logging
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from recsys.core.columns import KEY_COLUMNS, TableName
from recsys.core.errors import InputError
from recsys.core.io.object_storage import resolve_path
from recsys.core.logs import TERMINAL_ONLY
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.attribute_loader import read_attribute_table
from recsys.data.ingest.discovery import find_sources
from recsys.data.ingest.event_loader import EventLoader
from recsys.data.ingest.summary import ColumnMapping, IngestSummary, ReadReport, RowCounts
from recsys.data.ingest.version_detection import SourceVersionDetector
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.raw_rows import StagedRawRows
from recsys.data.store.schema import connect_duckdb
from recsys.data.store.staged_sources import StagedSources
from recsys.data.store.staging import Spool, open_spool
from recsys.data.store.store import Store
from recsys.data.store.transactions.commit import CommitResult, commit_staged_sources
from recsys.data.validation.anomalies import check_anomalies
from recsys.data.validation.quarantine import QuarantineReport, check_bad_shares
from recsys.data.validation.screening import ParsedBatch, RowValidator, ScreenedRows, screen_batches

logger = logging.getLogger(__name__)

_UNKNOWN_EVENTS_WARNING = (
    "Rows with an unknown kind of event were quarantined. Map it under [input.event_names]."
)


@dataclass(frozen=True)
class ParsedSources:
    """Parsed and screened sources, valid only while the spool that holds their rows is open."""

    staged: StagedSources
    counts: dict[TableName, RowCounts]
    column_mappings: dict[TableName, ColumnMapping]
    quarantine: QuarantineReport
    warnings: list[IngestWarning]


@dataclass(frozen=True)
class ValidatedSources:
    """Sources that may be committed, with the `warnings` of validation."""

    parsed: ParsedSources
    warnings: list[IngestWarning]


def run_stages(
    store: Store,
    workspace: Workspace,
    sources: dict[TableName, list[str]],
    validate_rows: RowValidator,
    as_of: date | None = None,
    staging_directory: Path | None = None,
) -> IngestSummary:
    """Ingest `sources` into `store`. Flows run the same stages as tasks."""
    with open_spool(staging_directory or workspace.staging_directory) as spool:
        parsed = read_sources(store, workspace, sources, validate_rows, spool)
        return commit_sources(store, validate_sources(store, parsed), as_of)


def read_sources(
    store: Store,
    workspace: Workspace,
    sources: dict[TableName, list[str]],
    validate_rows: RowValidator,
    spool: Spool,
) -> ParsedSources:
    """Read the `sources` that `store` lacks, and quarantine bad rows in `workspace`."""
    # Exclude previously ingested attribute files from directories and globs of event files.
    attribute_paths = {
        resolve_path(version.path)
        for table in KEY_COLUMNS
        for version in store.manifest.list_active_versions(table)
    }
    reader = _SourceReader(store, spool)
    with closing(reader.iter_batches(find_sources(sources, workspace, attribute_paths))) as batches:
        screened = screen_batches(batches, validate_rows, spool, workspace.quarantine_directory)
    parsed = reader.build_result(screened)
    logger.debug("Read %s", {table: counts.read for table, counts in parsed.counts.items()})
    return parsed


def validate_sources(store: Store, parsed: ParsedSources) -> ValidatedSources:
    """Raise RejectedSourceError if a source has too many bad rows, or has changed its format."""
    check_bad_shares(parsed.quarantine, store.settings.input.max_bad_share)
    if unknown_events := parsed.quarantine.describe_unknown_events():
        logger.warning(_UNKNOWN_EVENTS_WARNING)
        logger.info(unknown_events, extra=TERMINAL_ONLY)
    try:
        return ValidatedSources(parsed, check_anomalies(store, parsed.staged))
    except InputError as error:
        error.values["quarantine_path"] = parsed.quarantine.path
        raise


def commit_sources(
    store: Store, validated: ValidatedSources, as_of: date | None = None
) -> IngestSummary:
    """Commit `validated` atomically. Its attribute tables take effect from `as_of`."""
    parsed = validated.parsed
    result = commit_staged_sources(store, parsed.staged, as_of)
    logger.debug("Committed %d new events", result.merge_summary.stored_count)
    return IngestSummary(
        versions=parsed.staged.versions,
        counts={table: _complete_counts(table, parsed, result) for table in parsed.counts},
        column_mappings=parsed.column_mappings,
        quarantine=parsed.quarantine,
        notes=result.merge_summary.notes,
        warnings=[*parsed.warnings, *validated.warnings, *result.merge_summary.warnings],
        has_events=bool(store.get_live_partitions()),
    )


def _complete_counts(table: TableName, parsed: ParsedSources, result: CommitResult) -> RowCounts:
    """Add the stored and superseded row counts of the commit. The remaining rows are duplicates."""
    counts = parsed.counts[table]
    if table == "events":
        counts += RowCounts(
            stored=result.merge_summary.stored_count,
            superseded=result.merge_summary.superseded_count,
        )
    elif table in result.changed_tables:
        counts += RowCounts(stored=len(parsed.staged.attribute_tables[table]) - counts.quarantined)
    remainder = counts.read - counts.stored - counts.quarantined - counts.skipped
    return counts + RowCounts(duplicate=remainder)


class _SourceReader:
    """A stream of the rows of all tables. Call `build_result` when it is exhausted."""

    def __init__(self, store: Store, spool: Spool) -> None:
        self._store = store
        self._spool = spool
        self._version_detector = SourceVersionDetector(store.manifest, store.settings)
        self._reports: dict[TableName, ReadReport] = {}
        self._staged_raw_rows: list[StagedRawRows] = []
        self._next_row_id = store.manifest.next_row_id

    def iter_batches(self, paths: dict[TableName, list[Path]]) -> Generator[ParsedBatch]:
        store = self._store
        version_detector = self._version_detector
        directory = self._spool.directory
        with connect_duckdb(directory / "spill") as connection:
            if paths.get("events") or store.settings.input.sql:
                loader = EventLoader(
                    store, version_detector, self._spool, connection, paths.get("events", [])
                )
                yield from loader.iter_batches()
                self._reports["events"] = loader.build_report()
                self._staged_raw_rows = loader.staged_raw_rows
                self._next_row_id = loader.next_row_id
                del loader  # release its memory: it may hold entire order files
            for table, table_paths in paths.items():
                if table_paths and table != "events":
                    self._reports[table] = yield from read_attribute_table(
                        store, version_detector, directory, connection, table, table_paths
                    )

    def build_result(self, screened: ScreenedRows) -> ParsedSources:
        count_bad_rows = screened.quarantine.count_bad_rows
        reports = self._reports
        versions = [
            version.model_copy(update={"quarantined_count": count_bad_rows(version.number)})
            for version in self._version_detector.registered_versions
        ]
        staged = StagedSources(
            versions,
            screened.events,
            self._staged_raw_rows,
            screened.attribute_tables,
            self._next_row_id,
            self._version_detector.digest_cache,
        )
        return ParsedSources(
            staged,
            counts={
                table: report.counts + _count_screened_rows(screened, table)
                for table, report in reports.items()
                if report.counts
            },
            column_mappings={
                table: report.column_mapping
                for table, report in reports.items()
                if report.column_mapping
            },
            quarantine=screened.quarantine,
            warnings=[warning for report in reports.values() for warning in report.warnings],
        )


def _count_screened_rows(screened: ScreenedRows, table: TableName) -> RowCounts:
    return RowCounts(
        quarantined=screened.quarantined_counts[table], duplicate=screened.duplicate_counts[table]
    )
