"""Popularity scores for the non-personal lists."""

import numpy as np

from recsys.core.arrays import FloatArray
from recsys.data.history import History
from recsys.data.history.pairs import divide_or_nan
from recsys.recommenders.registry import fit_configured_method

_RECENT_HALF_LIFE_DAYS = 7
_BASELINE_HALF_LIFE_DAYS = 28
_MIN_TRENDING_BUYERS = 2
_MIN_TRENDING_RATIO = 1.2  # of recent to expected buyers


def compute_popularity_scores(history: History) -> dict[str, FloatArray]:
    """Return product scores by list source. A product that does not qualify scores 0."""
    shares = fit_configured_method("best_sellers", history).values
    recent = history.popularity(_RECENT_HALF_LIFE_DAYS)
    baseline = history.popularity(_BASELINE_HALF_LIFE_DAYS)
    expected = np.nan_to_num(divide_or_nan(baseline, baseline.sum())) * recent.sum()
    is_rising = (recent >= _MIN_TRENDING_BUYERS) & (recent > _MIN_TRENDING_RATIO * expected)
    return {
        **dict.fromkeys(["model", "viewed"], shares),  # for their fallbacks
        "best_sellers": shares * (baseline > 0),
        "trending": is_rising * (recent - expected) / np.sqrt(expected + 1),  # about a z-score
    }
