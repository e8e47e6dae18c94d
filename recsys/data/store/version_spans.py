"""Compute the time span and the event kinds of each source version."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from recsys.core import columns as c
from recsys.core.arrays import AnyArray, BoolArray
from recsys.data.store.day_partitions import (
    IGNORED_KIND,
    DayPartitions,
    encode_kinds,
    mark_visit_starts,
)
from recsys.data.store.manifest import SourceVersion, TimeSpan
from recsys.data.store.outlier_dates import compute_inlier_range
from recsys.data.store.schema import STORE_ROW_ID


class _DaySummary(NamedTuple):
    min_time: datetime
    max_time: datetime
    visit_count: int


def update_version_spans(
    partitions: DayPartitions, dates: Iterable[date], versions: list[SourceVersion]
) -> None:
    """Set `span` and `event_kinds` of `versions`, all of whose rows must be on `dates`."""
    day_summaries: dict[int, list[_DaySummary]] = defaultdict(list)
    kind_codes: dict[int, set[int]] = defaultdict(set)
    for group in partitions.iter_day_groups(dates):
        rows = partitions.read(
            group, [STORE_ROW_ID, c.TIMESTAMP, c.CUSTOMER_ID, c.EVENT, c.QUANTITY]
        )
        row_ids = rows[STORE_ROW_ID].to_numpy()
        times = rows[c.TIMESTAMP].to_numpy()
        kinds = encode_kinds(rows)
        is_visit_start = mark_visit_starts(rows)
        id_order = np.flatnonzero(kinds != IGNORED_KIND)
        id_order = id_order[np.argsort(row_ids[id_order], kind="stable")]
        sorted_ids = row_ids[id_order]
        for version in versions:
            row_set = partitions.files.manifest.get_row_set(version)
            indices = id_order[row_set.find_indices(sorted_ids)]
            if len(indices):
                indices.sort(kind="stable")  # rows are in the order of their days
                day_summaries[version.number] += _summarize_days(
                    times[indices], is_visit_start[indices]
                )
                kind_codes[version.number].update(np.unique(kinds[indices]).tolist())
    for version in versions:
        version.span = _build_span(day_summaries[version.number])
        codes = sorted(kind_codes[version.number])
        version.event_kinds = [c.STORED_KINDS[code] for code in codes if code >= 0]


def _summarize_days(times: AnyArray, is_visit_start: BoolArray) -> Iterator[_DaySummary]:
    dates = times.astype("datetime64[D]")
    starts = np.append(0, np.flatnonzero(dates[1:] != dates[:-1]) + 1)
    return map(
        _DaySummary,
        np.minimum.reduceat(times, starts).tolist(),
        np.maximum.reduceat(times, starts).tolist(),
        np.add.reduceat(is_visit_start, starts).tolist(),
        strict=True,
    )


def _build_span(days: list[_DaySummary]) -> TimeSpan | None:
    if not days:
        return None
    ordinals = np.array([day.min_time.toordinal() for day in days])
    visit_counts = np.array([max(1, day.visit_count) for day in days])
    start, end = np.searchsorted(ordinals, compute_inlier_range(ordinals, visit_counts))
    return TimeSpan(
        min_time=days[0].min_time,
        start=days[start].min_time,
        end=days[end].max_time,
        max_time=days[-1].max_time,
    )
