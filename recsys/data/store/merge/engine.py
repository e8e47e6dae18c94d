"""Mark as live the rows that a version contains and that no newer version replaces or removes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.data.store.day_partitions import IGNORED_KIND, DayPartitions, encode_kinds
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.merge import matching
from recsys.data.store.merge.merge_rule import MergeRule
from recsys.data.store.merge.overlap import (
    AmbiguousOverlapError,
    Overlap,
    OverlapEvidence,
    classify_overlap,
)
from recsys.data.store.merge.row_owners import NO_OWNER, RowOwners
from recsys.data.store.merge.version_order import sort_versions
from recsys.data.store.premerged_rows import PremergedRows
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import IS_LIVE, STORE_ROW_ID
from recsys.data.store.store import Store

_STATE_COLUMNS = [STORE_ROW_ID, c.TIMESTAMP, c.EVENT, c.QUANTITY, IS_LIVE]


@dataclass
class MergeCounts:
    """The numbers of rows whose state a merge changed."""

    stored_count: int = 0  # incoming rows that became live
    superseded_count: int = 0  # new incoming rows that did not become live
    replaced_count: int = 0  # rows that were live and are replaced
    removed_counts: Counter[int] = field(default_factory=Counter)  # by snapshot version number


def merge_versions(
    store: Store,
    partitions: DayPartitions,
    incoming: Iterable[SourceVersion] = (),
    dates: set[date] | None = None,
) -> MergeCounts:
    """Merge all active versions. Call it in a transaction, after their spans are computed.

    If the `incoming` versions are the newest and affect only `dates`, only those days are merged.
    An ambiguous overlap raises AmbiguousOverlapError if it involves an incoming version. Otherwise
    the rows of both versions are kept.
    """
    manifest = store.manifest
    versions = sort_versions(partitions)
    version_numbers = [version.number for version in versions]
    if dates is None or version_numbers[: len(manifest.merged_numbers)] != manifest.merged_numbers:
        dates = set(partitions.list_days())
        manifest.merged_numbers = []
        for version in manifest.versions:
            version.live_row_count = 0
    merger = _VersionMerger(store, versions, {version.number for version in incoming})
    groups = list(partitions.iter_day_groups(dates))
    replaced_ids = merger.find_replaced_ids(partitions, groups)
    for group in groups:
        is_live = merger.compute_live_mask(partitions.read(group, _STATE_COLUMNS), replaced_ids)
        partitions.write_live_mask(group, is_live)
    manifest.merged_numbers = version_numbers
    return merger.counts


class _VersionMerger:
    """One merge. Versions are indexed by rank, oldest first; earlier merge results are reused."""

    def __init__(
        self, store: Store, versions: list[SourceVersion], incoming_numbers: set[int]
    ) -> None:
        self.counts = MergeCounts()
        self._store = store
        self._versions = versions
        self._merged_count = len(store.manifest.merged_numbers)
        self._rules = [
            MergeRule.from_version(version, store.settings.input) for version in versions
        ]
        self._is_incoming = np.array(
            [version.number in incoming_numbers for version in versions] + [False]
        )
        self._row_sets = [
            store.manifest.get_row_set(version)
            if version.live_row_count or rank >= self._merged_count
            else RowSet.xor()
            for rank, version in enumerate(versions)
        ]
        self._owners = RowOwners(self._row_sets)
        self._previous_owners = RowOwners(self._row_sets[: self._merged_count])
        self._premerged = PremergedRows(store.manifest, versions)
        self._snapshot_ranks = [
            rank
            for rank in range(self._merged_count, len(versions))
            if self._rules[rank].mode == "snapshot" and not store.settings.input.keep_removed
        ]
        self._disjoint_pairs: set[tuple[int, int]] = set()

    def find_replaced_ids(self, partitions: DayPartitions, groups: list[list[date]]) -> IntArray:
        """Return the ids of the rows in the day `groups` that a newer version replaces."""
        if len(self._versions) < 2 or not groups:
            return np.zeros(0, np.int64)
        with self._store.connect() as connection:
            matcher = matching.LineMatcher(connection, self._store.time_zone)
            older_order_ids = self._list_older_orders(partitions, groups)
            for group in groups:
                rows = partitions.read(group, _STATE_COLUMNS + matching.MATCH_COLUMNS)
                ranks = self._find_owner_ranks(rows)
                kinds = encode_kinds(rows)
                is_candidate = (ranks != NO_OWNER) & (kinds != IGNORED_KIND)
                if older_order_ids is not None:
                    is_older = is_candidate & self._is_older_rank(ranks)
                    is_candidate &= matching.mark_related_rows(rows, is_older, older_order_ids)
                if not is_candidate.all():
                    rows = rows.filter(is_candidate)
                first_ranks = self._owners.find_oldest_ranks(rows)
                matcher.add(rows, kinds[is_candidate], ranks[is_candidate], first_ranks)
            may_remove = not self._store.settings.input.keep_removed
            pairs, restated = matcher.compare_versions(
                self._versions, self._rules, self._row_sets, may_remove
            )
        self._record_disjoint_pairs(pairs)
        restated = restated[restated.newer >= self._merged_count]
        is_exempt = restated.set_index(["older", "newer"]).index.isin(self._disjoint_pairs)
        is_exempt |= self._premerged.mark_resolved_pairs(restated)
        return np.asarray(restated.row[~is_exempt])

    def _record_disjoint_pairs(self, pairs: list[OverlapEvidence]) -> None:
        """Record the `pairs` of versions that keep the rows of both, or raise if ambiguous."""
        for pair in pairs:
            if pair.newer_rank < self._merged_count:
                continue
            overlap = classify_overlap(pair, self._versions, self._rules, self._store.manifest)
            has_incoming = self._is_incoming[[pair.older_rank, pair.newer_rank]].any()
            if overlap == Overlap.UNKNOWN and has_incoming:
                older = self._versions[pair.older_rank]
                newer = self._versions[pair.newer_rank]
                raise AmbiguousOverlapError(older, newer, pair.example_time)
            if overlap != Overlap.OVERLAPPING:
                self._disjoint_pairs.add((pair.older_rank, pair.newer_rank))

    def _list_older_orders(
        self, partitions: DayPartitions, groups: list[list[date]]
    ) -> pa.Array | None:
        """Return the older versions' order ids, or None if the newest has under half the rows."""
        total_row_count = sum(partitions.count_rows(day) for day in chain(*groups))
        if 2 * self._row_sets[-1].row_count < total_row_count:
            return None
        order_ids = []
        for group in groups:
            rows = partitions.read(group, [*_STATE_COLUMNS, c.ORDER_ID])
            is_older = self._is_older_rank(self._find_owner_ranks(rows))
            order_ids.append(pc.unique(rows[c.ORDER_ID].filter(is_older)))
        return pa.concat_arrays(order_ids)

    def _is_older_rank(self, ranks: IntArray) -> BoolArray:
        """Return a mask of the `ranks` that belong to any version but the newest."""
        return np.asarray((ranks != NO_OWNER) & (ranks < len(self._versions) - 1))

    def compute_live_mask(self, rows: pa.Table, replaced_ids: IntArray) -> BoolArray:
        """Return a mask of the live `rows`; update `counts` and each version's `live_row_count`."""
        ranks = self._find_owner_ranks(rows)
        was_live = rows[IS_LIVE].to_numpy()
        is_event = (ranks != NO_OWNER) & (encode_kinds(rows) >= 0)
        is_live = is_event & ~np.isin(rows[STORE_ROW_ID].to_numpy(), replaced_ids)
        is_new = is_event & self._is_incoming[ranks] & ~was_live
        self.counts.replaced_count += int((was_live & ~is_live).sum())
        for rank in self._snapshot_ranks:
            indices = np.flatnonzero(is_live & (ranks < rank))
            is_removed = self._mark_removed_rows(rank, rows.take(indices), ranks[indices])
            removed_indices = indices[is_removed]
            is_live[removed_indices] = False
            removed_count = (was_live | is_new)[removed_indices].sum()
            self.counts.removed_counts[self._versions[rank].number] += removed_count
        self.counts.stored_count += int((is_new & is_live).sum())
        self.counts.superseded_count += int((is_new & ~is_live).sum())
        previous_ranks = self._previous_owners.find_newest_ranks(rows)[was_live]
        count_changes = np.bincount(ranks[is_live], minlength=len(self._versions))
        count_changes -= np.bincount(
            previous_ranks[previous_ranks != NO_OWNER], minlength=len(count_changes)
        )
        for version, count_change in zip(self._versions, count_changes.tolist(), strict=True):
            version.live_row_count += count_change
        return np.asarray(is_live)

    def _find_owner_ranks(self, rows: pa.Table) -> IntArray:
        """Return the rank of each row's owner, or NO_OWNER if an earlier merge has dropped it."""
        ranks = self._owners.find_newest_ranks(rows)
        is_dropped = (ranks < self._merged_count) & ~rows[IS_LIVE].to_numpy()
        return np.where(
            is_dropped | self._premerged.mark_dropped_rows(rows, ranks), NO_OWNER, ranks
        )

    def _mark_removed_rows(self, snapshot_rank: int, rows: pa.Table, ranks: IntArray) -> BoolArray:
        """Return a mask of the older `rows` that the snapshot at `snapshot_rank` removes."""
        snapshot = self._versions[snapshot_rank]
        span = snapshot.required_span
        times = rows[c.TIMESTAMP].to_numpy()
        is_absent = (times >= span.start) & (times <= span.end)
        is_absent &= pc.is_in(rows[c.EVENT], pa.array(snapshot.event_kinds, pa.string())).to_numpy()
        for older_rank in np.unique(ranks[is_absent]).tolist():
            if not self._can_remove_rows(older_rank, snapshot_rank):
                is_absent &= ranks != older_rank
            elif self._versions[older_rank].required_span.start < span.start:
                # The snapshot's window may have cut off some rows at its first timestamp.
                is_absent &= (ranks != older_rank) | (times > span.start)
        return np.asarray(is_absent)

    def _can_remove_rows(self, older_rank: int, snapshot_rank: int) -> bool:
        older = self._versions[older_rank]
        snapshot = self._versions[snapshot_rank]
        rule = self._rules[snapshot_rank]
        has_more_bad_rows = snapshot.quarantined_count > older.quarantined_count
        if has_more_bad_rows or not rule.scope.matches_path(older.path):
            return False
        if older.path == snapshot.path:
            return True
        if rule.disjoint_files or (older_rank, snapshot_rank) in self._disjoint_pairs:
            return False
        # Files of one ingest that share no row may be parts of one export.
        return (
            older.commit_number != snapshot.commit_number
            or self._store.manifest.count_shared_rows(older, snapshot) > 0
        )
