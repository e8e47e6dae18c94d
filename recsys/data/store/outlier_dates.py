"""Detect outlier dates: mistyped dates far from the days on which a shop traded."""

import numpy as np

from recsys.core.arrays import AnyArray, IntArray

_OUTLIER_GAP_DAYS = 14
_BUSY_OUTLIER_GAP_DAYS = 3
_OUTLIER_GAP_FACTOR = 10  # times the median gap between days, for a shop with infrequent sales
_MAX_OUTLIER_VISITS = 3


def compute_inlier_range(days: IntArray, visit_counts: AnyArray) -> tuple[int, int]:
    """Return the first and last of the sorted day numbers `days`, without outliers at either end.

    Days are outliers if a long gap separates them from the rest and they have few visits. A visit
    is one customer's events at one timestamp, so a mistyped order counts once whatever its size.
    """
    if len(days) > 1:
        median_gap = int(np.quantile(np.diff(days), 0.5, method="lower"))
        visit_threshold = float(np.quantile(visit_counts, 0.5, method="higher")) / 4
        inliers = _compute_inlier_slice(
            days,
            visit_counts,
            max(_OUTLIER_GAP_DAYS, _OUTLIER_GAP_FACTOR * median_gap),
            max(_MAX_OUTLIER_VISITS, visit_threshold),
        )
        days = days[inliers]
        visit_counts = visit_counts[inliers]
        if visit_threshold >= _MAX_OUTLIER_VISITS:  # in a busy shop, a shorter gap is enough
            inliers = _compute_inlier_slice(
                days, visit_counts, _BUSY_OUTLIER_GAP_DAYS * median_gap, _MAX_OUTLIER_VISITS
            )
            days = days[inliers]
    return int(days[0]), int(days[-1])


def _compute_inlier_slice(
    days: IntArray, visit_counts: AnyArray, max_gap_days: int, max_outlier_visits: float
) -> slice:
    """Return the slice from the first to the last cluster of `days` that is not an outlier.

    A gap above `max_gap_days` starts a cluster. An outlier has at most `max_outlier_visits`
    visits, and at most a third of the largest cluster's.
    """
    cluster_indices = np.append(0, np.cumsum(np.diff(days) > max_gap_days))
    cluster_visit_counts = np.bincount(cluster_indices, visit_counts)
    threshold = min(max_outlier_visits, cluster_visit_counts.max() / 3)
    inlier_indices = np.flatnonzero(cluster_visit_counts[cluster_indices] > threshold)
    return slice(inlier_indices[0], inlier_indices[-1] + 1)
