"""Sort versions into the order in which the shop exported them."""

from datetime import datetime

import numpy as np

from recsys.core import columns as c
from recsys.data.store.day_partitions import DayPartitions
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.schema import STORE_ROW_ID


def sort_versions(partitions: DayPartitions) -> list[SourceVersion]:
    """Return the versions that have events, oldest first. Those without an mtime come first."""
    versions = [
        version
        for version in partitions.files.manifest.list_active_versions("events")
        if version.span
    ]
    timed_versions = [version for version in versions if version.modified_at]
    export_times = _estimate_export_times(timed_versions, partitions)
    timed_versions.sort(
        key=lambda version: (export_times[version.number], version.required_span.end)
    )
    return [version for version in versions if not version.modified_at] + timed_versions


def _estimate_export_times(
    versions: list[SourceVersion], partitions: DayPartitions
) -> dict[int, datetime]:
    """Return each version's mtime, or the export time of a continuation of it if that is earlier.

    This corrects the mtime of an old export that was copied late.
    """
    export_times: dict[int, datetime] = {}
    overlapping: list[SourceVersion] = []
    for version in sorted(versions, key=lambda version: version.required_span.end, reverse=True):
        assert version.modified_at
        export_time = version.modified_at
        overlapping = [
            other for other in overlapping if other.required_span.start <= version.required_span.end
        ]
        for other in overlapping:
            is_earlier = export_times[other.number] < export_time
            if is_earlier and _is_continuation(other, version, partitions):
                export_time = export_times[other.number]
        export_times[version.number] = export_time
        overlapping.append(version)
    return export_times


def _is_continuation(
    later: SourceVersion, earlier: SourceVersion, partitions: DayPartitions
) -> bool:
    """Return True if `later`, from another path, shares rows with `earlier` and extends it."""
    if later.path == earlier.path:
        return False
    if (
        later.required_span.start < earlier.required_span.start
        or later.required_span.end <= earlier.required_span.end
    ):
        return False
    has_shared_rows = partitions.files.manifest.count_shared_rows(later, earlier) > 0
    return has_shared_rows and not _has_gap(earlier, later, partitions)


def _has_gap(version: SourceVersion, other: SourceVersion, partitions: DayPartitions) -> bool:
    """Return True if `version` skips a minute of `other`, as a file of corrections does."""
    manifest = partitions.files.manifest
    end = np.datetime64(version.required_span.end, "m")
    first_day = other.required_span.start.date()
    last_day = version.required_span.end.date()
    common_days = (day for day in partitions.list_days() if first_day <= day <= last_day)
    for group in partitions.iter_day_groups(common_days):
        rows = partitions.read(group, [STORE_ROW_ID, c.TIMESTAMP])
        row_ids = rows[STORE_ROW_ID].to_numpy()
        minutes = rows[c.TIMESTAMP].to_numpy().astype("datetime64[m]")
        expected_minutes = minutes[manifest.get_row_set(other).contains(row_ids) & (minutes < end)]
        actual_minutes = minutes[manifest.get_row_set(version).contains(row_ids)]
        if not np.isin(expected_minutes, actual_minutes).all():
            return True
    return False
