"""Ranking and diversity metrics. A list is a row of product indices, best first, padded with -1."""

from dataclasses import dataclass

import numpy as np

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.data.history.pairs import Pairs

_RESAMPLE_COUNT = 1000


def compute_hit_mask(lists: IntArray, ground_truth: Pairs) -> BoolArray:
    """Return a mask, shaped like `lists`, of the products that are in `ground_truth`."""
    is_hit = np.zeros(lists.shape, bool)
    is_hit[lists >= 0] = Pairs.from_padded(lists, ground_truth.product_count).is_in(ground_truth)
    return is_hit


def compute_ranking_metrics(lists: IntArray, ground_truth: Pairs) -> dict[str, FloatArray]:
    """Return NDCG, recall, MAP and hit rate for each customer with a purchase in `ground_truth`."""
    has_purchase = ground_truth.row_lengths > 0
    is_hit = compute_hit_mask(lists, ground_truth)[has_purchase]
    purchase_counts = ground_truth.row_lengths[has_purchase]
    ranks = np.arange(1, lists.shape[1] + 1)
    discounts = 1 / np.log2(ranks + 1)
    max_hit_counts = np.minimum(purchase_counts, len(ranks))
    return {
        "ndcg": is_hit @ discounts / discounts.cumsum()[max_hit_counts - 1],
        "recall": is_hit.sum(axis=1) / purchase_counts,
        "map": (is_hit * is_hit.cumsum(axis=1) / ranks).sum(axis=1) / max_hit_counts,
        "hit_rate": is_hit.any(axis=1).astype(float),
    }


def compute_diversity_metrics(lists: IntArray, available_count: int) -> dict[str, float]:
    """Return the coverage of the available products, and the mean overlap between two lists."""
    counts = np.bincount(lists[lists >= 0]).astype(float)
    overlap = (counts * (counts - 1)).sum() / max(1, counts.sum() * (len(lists) - 1))
    return {
        "coverage": np.count_nonzero(counts) / max(1, available_count),
        "overlap": float(overlap),
    }


@dataclass(frozen=True)
class ConfidenceInterval:
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.4f} (95% interval {self.low:+.4f} to {self.high:+.4f})"


def bootstrap_mean(values: FloatArray) -> ConfidenceInterval:
    """Return the mean of `values` with a 95% bootstrap interval, paired for differences."""
    rng = np.random.default_rng(0)
    means = [
        values[rng.integers(len(values), size=len(values))].mean() for _ in range(_RESAMPLE_COUNT)
    ]
    low, high = np.quantile(means, [0.025, 0.975])
    return ConfidenceInterval(float(values.mean()), float(low), float(high))
