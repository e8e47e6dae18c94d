"""Rebuild the events from the stored raw rows, after a settings change or file corruption."""

import logging
from collections.abc import Generator
from contextlib import closing
from functools import partial

import pyarrow as pa

from recsys.core.errors import CorruptFileError, SettingsError
from recsys.core.logs import warn_once
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.errors import add_source_to_errors
from recsys.data.ingest.event_parser import EventParser
from recsys.data.ingest.parsers.format_inference import FormatResolver
from recsys.data.ingest.stored_columns import group_by_parse_options
from recsys.data.ingest.version_detection import get_source_paths
from recsys.data.store import raw_rows
from recsys.data.store.manifest import RawFileRecord, SourceVersion
from recsys.data.store.premerged_rows import record_dropped_rows
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import (
    EXTRA_VALUES_HASH,
    IS_LIVE,
    OPTIONAL_SCHEMA,
    ROW_ERROR,
    STORE_ROW_ID,
)
from recsys.data.store.staging import open_spool
from recsys.data.store.store import Store
from recsys.data.store.tombstones import TombstoneSet
from recsys.data.store.transactions.commit import merge_all_versions
from recsys.data.validation.input_rows import SuiteValidator
from recsys.data.validation.quarantine import QuarantineReport, has_too_many_bad_rows
from recsys.data.validation.screening import ParsedBatch, screen_batches

logger = logging.getLogger(__name__)


def rebuild_store(store: Store, workspace: Workspace) -> None:
    """Parse and merge all raw event rows again.

    If the current settings cannot parse the raw rows, this raises and leaves `store` unchanged.
    """
    manifest = store.manifest
    for file in manifest.partitions.values():
        if not store.files.has_valid_checksum(file):
            error = CorruptFileError(
                store.directory / file.name, "It will be rebuilt from the stored sources."
            )
            warn_once(logger, str(error))
    logger.info("Rebuilding the events from the sources in the store")
    with store.files.begin_transaction(), open_spool(workspace.staging_directory) as spool:
        record_dropped_rows(store.files)
        _recover_corrupt_raw_files(store)
        with closing(_parse_raw_rows(store)) as batches:
            screened = screen_batches(
                batches, SuiteValidator(workspace), spool, workspace.quarantine_directory
            )
        _check_new_bad_rows(store, screened.quarantine)
        manifest.partitions = {}
        manifest.settings_digest = store.settings_digest
        merge_all_versions(store, screened.events)


def _list_raw_event_files(store: Store) -> list[RawFileRecord]:
    return [file for file in store.manifest.raw_files if file.table == "events"]


def _parse_raw_rows(store: Store) -> Generator[ParsedBatch]:
    settings = store.settings
    versions = store.manifest.versions
    with store.connect() as connection:
        parser = EventParser(settings, TombstoneSet(store.manifest), connection)
        for file in _list_raw_event_files(store):
            rows = store.files.read(file)
            if EXTRA_VALUES_HASH in rows.column_names:  # the raw rows are already parsed events
                rows = _add_missing_event_columns(rows)
                yield ParsedBatch("events", rows, get_source_paths(versions), is_validated=True)
                continue
            rows = rows.append_column(ROW_ERROR, pa.nulls(len(rows), pa.string()))
            for version, mask in group_by_parse_options(rows, store.manifest):
                group_rows = rows if mask.all() else rows.filter(mask)
                _parse_row_group(parser, group_rows, version, settings)
                if parser.is_full:
                    yield from parser.flush(versions)
        yield from parser.flush(versions)


def _parse_row_group(
    parser: EventParser, rows: pa.Table, version: SourceVersion, settings: Settings
) -> None:
    """Parse `rows`, which share the parse options of `version`, into the buffer of `parser`."""
    options = version.parse_options
    headers = HeaderMatcher("events", settings.input, options.column_mapping)
    format_resolver = FormatResolver(headers, [], lambda _: [rows])
    resolve_format = partial(format_resolver.infer_format, None, options)
    with add_source_to_errors(f"Version {version.number} in the store, {version.path}"):
        parser.parse_batch(parser.normalize_batch(rows, options), options, resolve_format)


def _add_missing_event_columns(rows: pa.Table) -> pa.Table:
    """Add the partition columns that are missing from events stored without their raw values."""
    for field in OPTIONAL_SCHEMA:
        if field.name not in rows.column_names:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return rows.append_column(IS_LIVE, pa.repeat(False, len(rows)))


def _check_new_bad_rows(store: Store, quarantine: QuarantineReport) -> None:
    max_bad_share = store.settings.input.max_bad_share
    for version in store.manifest.list_active_versions("events"):
        bad_row_count = quarantine.count_bad_rows(version.number)
        is_worse = bad_row_count > version.quarantined_count
        if is_worse and has_too_many_bad_rows(bad_row_count, version.row_count, max_bad_share):
            raise SettingsError(
                f"With these settings, {version.path} has "
                f"{format_count(bad_row_count, 'invalid stored row')}; "
                f"see {quarantine.path}. "
                f"Revert the settings, or run `recsys withdraw {version.number}`.",
                code="settings_break_stored_rows",
                path=version.path,
                bad_row_count=bad_row_count,
                version_number=version.number,
                quarantine_path=quarantine.path,
            )


def _recover_corrupt_raw_files(store: Store) -> None:
    """Replace the rows of corrupt raw files with the events that were parsed from them."""
    manifest = store.manifest
    files = store.files
    corrupt_files = [
        file for file in _list_raw_event_files(store) if not files.has_valid_checksum(file)
    ]
    if not corrupt_files:
        return
    path = store.directory / corrupt_files[0].name
    partition_files = manifest.partitions.values()
    if not manifest.partitions or not all(map(files.has_valid_checksum, partition_files)):
        raise CorruptFileError(path, "Restore the store from a backup.")
    hint = "Its events are kept, without the columns that were not read."
    warn_once(logger, str(CorruptFileError(path, hint)))
    manifest.raw_files = [file for file in manifest.raw_files if file not in corrupt_files]
    intact_row_sets = (
        RowSet.from_ids(files.read(file, [STORE_ROW_ID])[STORE_ROW_ID].to_numpy())
        for file in _list_raw_event_files(store)
    )
    intact_ids = RowSet.xor(*intact_row_sets)
    partitions = (files.read(file) for file in manifest.partitions.values())
    orphan_rows = (
        rows.filter(~intact_ids.contains(rows[STORE_ROW_ID].to_numpy())) for rows in partitions
    )
    raw_rows.append_rows(files, "events", map(raw_rows.build_placeholder_rows, orphan_rows))
    manifest.parsed_time_zone = manifest.parsed_time_zone or store.time_zone.key
