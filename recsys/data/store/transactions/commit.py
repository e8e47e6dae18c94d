"""Commit validated sources: store their new rows, and update the merged events."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from recsys.core.columns import AttributeTableName
from recsys.data.store import attribute_snapshots, raw_rows
from recsys.data.store.day_partitions import DayPartitions
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.merge.affected_days import find_key_days, find_snapshot_days
from recsys.data.store.merge.deduplication import deduplicate_rows
from recsys.data.store.merge.engine import MergeCounts, merge_versions
from recsys.data.store.raw_row_recovery import recover_raw_rows
from recsys.data.store.row_set import RowSet
from recsys.data.store.staged_sources import StagedSources
from recsys.data.store.staging import Spool, StagedEvents
from recsys.data.store.store import Store
from recsys.data.store.transactions.commit_summary import MergeSummary, summarize_merge
from recsys.data.store.version_spans import update_version_spans

# The fields of a version that change when its file is read again with other settings.
_REREAD_FIELDS = [
    "digest",
    "digest_scope",
    "parse_options",
    "row_count",
    "quarantined_count",
    "merge_mode",
    "merge_key",
    "has_row_ids",
    "has_complete_orders",
]


@dataclass(frozen=True)
class CommitResult:
    merge_summary: MergeSummary
    changed_tables: set[AttributeTableName]  # those that differ from their previous version


def commit_staged_sources(
    store: Store, staged: StagedSources, as_of: date | None = None
) -> CommitResult:
    """Store `staged` atomically. It is consumed, and cannot be committed again.

    Its attribute tables are valid from `as_of`. The default is the day after the newest event, or
    today if that is earlier.
    """
    with store.files.begin_transaction():
        store.manifest.file_digests |= staged.file_digests
        store.manifest.settings_digest = store.settings_digest
        merge_summary = _add_events(store, staged)
        if not as_of and store.find_newest_event_time():
            as_of = min(store.get_default_as_of(), store.settings.get_local_date())
        changed_tables = _add_attribute_tables(store, staged, as_of)
    return CommitResult(merge_summary, changed_tables)


def _add_attribute_tables(
    store: Store, staged: StagedSources, as_of: date | None
) -> set[AttributeTableName]:
    for version in store.manifest.versions:  # a table ingested before any event has no date yet
        if version.table != "events" and not version.valid_from:
            version.valid_from = as_of
    changed_tables = set()
    for table, rows in staged.attribute_tables.items():
        version = next(version for version in staged.versions if version.table == table)
        version.valid_from = as_of
        if attribute_snapshots.add_snapshot(store.files, table, version, rows):
            changed_tables.add(table)
    return changed_tables


def _add_events(store: Store, staged: StagedSources) -> MergeSummary:
    incoming = [version for version in staged.versions if version.table == "events"]
    if not incoming:
        return MergeSummary()
    manifest = store.manifest
    partitions = DayPartitions(store.files, staged.events)
    incoming_days = set(staged.events.chunks_by_day)
    with store.connect() as connection:
        key_days = find_key_days(store, staged.events, connection)
        row_sets, new_ids = deduplicate_rows(store, staged.events, incoming, connection)
        recovered_count = recover_raw_rows(store, staged.events, connection)
    raw_rows.append_new_events(store.files, staged.raw_rows, new_ids)
    manifest.next_row_id = staged.next_row_id
    has_reread = _record_versions(manifest, incoming, row_sets)
    if has_reread or recovered_count is not None:
        counts = merge_all_versions(store, staged.events, incoming)
        counts.replaced_count -= recovered_count or 0
    else:
        update_version_spans(partitions, incoming_days, incoming)
        affected_days = key_days | find_snapshot_days(store, incoming)
        counts = merge_versions(store, partitions, incoming, affected_days)
    return summarize_merge(store, counts, incoming)


def merge_all_versions(
    store: Store, staged: StagedEvents | None = None, incoming: Sequence[SourceVersion] = ()
) -> MergeCounts:
    """Recompute the span of every version and merge all days. Call it in a transaction."""
    partitions = DayPartitions(store.files, staged or StagedEvents(Spool(store.directory)))
    versions = [version for version in store.manifest.versions if version.table == "events"]
    update_version_spans(partitions, partitions.list_days(), versions)
    return merge_versions(store, partitions, incoming)


def _record_versions(
    manifest: Manifest, incoming: list[SourceVersion], row_sets: dict[int, RowSet]
) -> bool:
    """Add the `incoming` versions to `manifest`. Return True if any was already in it."""
    stored_versions = {version.number: version for version in manifest.versions}
    for version in incoming:
        rows = row_sets[version.number]
        if stored_version := stored_versions.get(version.number):  # read again with other settings
            changed_rows = RowSet.xor(rows, manifest.get_row_set(stored_version))
            manifest.toggle_rows(stored_version, changed_rows)
            for name in _REREAD_FIELDS:
                setattr(stored_version, name, getattr(version, name))
        else:
            version.commit_number = manifest.commit_count
            manifest.add_event_version(version, rows)
    return any(version.number in stored_versions for version in incoming)
