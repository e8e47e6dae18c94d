"""Describe the effect of a commit on the incoming and the stored events."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from recsys.core.text import format_count
from recsys.data.store.ingest_warning import OUTLIER_DATES_CODE, IngestWarning
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.merge.engine import MergeCounts
from recsys.data.store.store import Store


@dataclass(frozen=True)
class MergeSummary:
    stored_count: int = 0  # incoming rows that became live
    superseded_count: int = 0  # incoming rows that a newer version overrides
    notes: list[str] = field(default_factory=list)
    warnings: list[IngestWarning] = field(default_factory=list)


def summarize_merge(
    store: Store, counts: MergeCounts, incoming: list[SourceVersion]
) -> MergeSummary:
    """Return the counts, notes and warnings that the ingest summary shows for a merge."""
    notes = []
    if counts.replaced_count > 0:
        replaced_rows = format_count(counts.replaced_count, "earlier row")
        notes.append(f"Replaced by a newer version: {replaced_rows}")
    notes += _describe_removals(counts.removed_counts, store.manifest)
    if counts.superseded_count:
        notes += _describe_out_of_order_versions(store.manifest, incoming)
    warnings = list(_iter_outlier_date_warnings(store, incoming))
    return MergeSummary(counts.stored_count, counts.superseded_count, notes, warnings)


def _describe_removals(counts: Counter[int], manifest: Manifest) -> Iterator[str]:
    for version in manifest.versions:
        if count := counts[version.number]:
            yield (
                f"Removed: {format_count(count, 'earlier row')} that the snapshot {version.path} "
                f"lacks. To undo that, run `recsys withdraw {version.number}` or change its mode "
                "under [[input.merge]]."
            )


def _describe_out_of_order_versions(
    manifest: Manifest, incoming: list[SourceVersion]
) -> Iterator[str]:
    """Yield a note for each `incoming` version that is ranked before an already stored one."""
    new_numbers = {version.number for version in incoming}
    newer_stored: list[SourceVersion] = []
    for version in reversed(manifest.list_merged_versions()):
        newer_versions = (
            other for other in newer_stored if _is_newer_by_event_time(other, version)
        )
        if version.number not in new_numbers:
            newer_stored.append(version)
        elif newer := next(newer_versions, None):
            yield (
                f"{version.path} is treated as an older export than version {newer.number}, as its "
                "events end earlier. Where they differ, that version takes precedence unless it is "
                "withdrawn. To correct that version, give this file the same name."
            )


def _is_newer_by_event_time(newer: SourceVersion, version: SourceVersion) -> bool:
    """Return True if the spans overlap and `newer`, despite its rank, has the earlier mtime."""
    if not (newer.modified_at and version.modified_at and newer.span and version.span):
        return False
    return newer.modified_at < version.modified_at and newer.span.min_time <= version.span.max_time


def _iter_outlier_date_warnings(
    store: Store, incoming: list[SourceVersion]
) -> Iterator[IngestWarning]:
    newest_time = store.find_newest_event_time()
    live_partitions = store.get_live_partitions()
    for version in incoming:
        last_day = version.span.max_time.date() if version.span else None
        if (
            newest_time
            and last_day
            and last_day > newest_time.date()
            and last_day in live_partitions
        ):
            yield IngestWarning(
                "has a few events dated long after all the others, which end on "
                f"{newest_time.date()}. They are stored, but do not move the as-of date.",
                version.path,
                OUTLIER_DATES_CODE,
                values={"last_day": newest_time.date()},
                separator=" ",
            )
