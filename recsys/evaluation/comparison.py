"""Backtest several methods on the same windows, with confidence intervals on their differences."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.core.arrays import IntArray
from recsys.core.errors import RecsysError
from recsys.data.history import History
from recsys.evaluation.metrics import (
    bootstrap_mean,
    compute_diversity_metrics,
    compute_hit_mask,
    compute_ranking_metrics,
)
from recsys.evaluation.windows import LabelWindow, build_latest_windows
from recsys.recommenders.base import Recommender

# (recommender, history, customer indices, list length) -> product indices, padded with -1.
type ListBuilder = Callable[[Recommender, History, IntArray, int], IntArray]

HIT_CURVE_MAX_K = 30  # the longest list in the plot of hit rate against list length
BUYER_GROUPS = ("all", "cold", "returning")


@dataclass(frozen=True)
class MethodResult:
    """One method's results over all windows."""

    buyer_metrics: pd.DataFrame  # a row for each buyer in each window
    seconds_per_window: float  # to fit and to build the lists
    diversity: dict[str, float]
    hyperparameters: dict[str, Any]
    reports: dict[str, pd.DataFrame] = field(default_factory=dict)  # method-specific tables

    def aggregate_by_customer(self, group: str) -> pd.DataFrame:
        """Average the metrics of `group` by customer, whose windows are not independent samples."""
        rows = self.buyer_metrics
        if group != "all":
            rows = rows[rows.cold == (group == "cold")]
        return rows.drop(columns=["cold", "first_hit"]).groupby("customer").mean()

    @property
    def hit_rate_curve(self) -> list[float]:
        """The share of buyers with a hit in the top k, for k from 1 to `HIT_CURVE_MAX_K`."""
        return [
            float((self.buyer_metrics.first_hit <= k).mean()) for k in range(1, HIT_CURVE_MAX_K + 1)
        ]


def build_comparison_windows(history: History, count: int) -> list[LabelWindow]:
    """Return up to `count` of the latest windows, or raise a RecsysError if there is none."""
    if not (windows := build_latest_windows(history, count)):
        raise RecsysError(
            "There is too little history to compare methods on.", code="too_little_history"
        )
    return windows


def filter_applicable_methods(
    methods: dict[str, Recommender], windows: list[LabelWindow], warn: Callable[[str], object]
) -> dict[str, Recommender]:
    """Return the `methods` that apply to the earliest window, and `warn` about the others."""
    applicable = {
        name: method
        for name, method in methods.items()
        if method.is_applicable(windows[-1].history)
    }
    if skipped_names := [name for name in methods if name not in applicable]:
        warn(f"Skipped methods whose required data is missing: {', '.join(skipped_names)}")
    if not applicable:
        raise RecsysError(
            "No method is left to compare.", code="no_applicable_method", methods=skipped_names
        )
    return applicable


def evaluate_method(
    recommender: Recommender, windows: list[LabelWindow], build_lists: ListBuilder
) -> MethodResult:
    """Fit `recommender` on the history before each window, and evaluate its lists on the window."""
    buyer_metrics = []
    diversity_metrics = []
    seconds = 0.0
    for window in windows:
        # A copy has an empty cache, so that the timing does not benefit from earlier methods.
        history = replace(window.history)
        customer_indices = window.sampled_buyers
        top_k = window.history.settings.top_k
        start = time.perf_counter()
        lists = build_lists(recommender, history, customer_indices, max(top_k, HIT_CURVE_MAX_K))
        seconds += time.perf_counter() - start
        ground_truth = window.get_ground_truth(customer_indices)
        top_lists = lists[:, :top_k]
        is_hit = compute_hit_mask(lists, ground_truth)
        columns = {
            "customer": customer_indices,
            "cold": np.diff(history.bought.indptr)[customer_indices] == 0,
            "first_hit": np.where(is_hit.any(axis=1), is_hit.argmax(axis=1) + 1, np.inf),
        }
        ranking_metrics = compute_ranking_metrics(top_lists, ground_truth)
        buyer_metrics.append(pd.DataFrame({**columns, **ranking_metrics}))
        diversity_metrics.append(compute_diversity_metrics(top_lists, int(history.on_offer.sum())))
    return MethodResult(
        pd.concat(buyer_metrics),
        seconds / len(windows),
        pd.DataFrame(diversity_metrics).mean().to_dict(),
        recommender.model_dump(exclude={"sources", "features"}),
    )


def select_best_method(leaderboard: pd.DataFrame) -> tuple[str, str]:
    """Return the best method for all buyers, and a sentence on whether its lead is significant."""
    best, *others = leaderboard[leaderboard.group == "all"].itertuples()
    summary = f"The winner is {best.method}, with an NDCG of {best.ndcg:.4f}"
    if tied_methods := [other.method for other in others if other.gap_high >= 0]:
        return best.method, f"{summary}. Its lead over {', '.join(tied_methods)} may be chance."
    if others:
        return (
            best.method,
            f"{summary}, clearly ahead of {others[0].method}'s {others[0].ndcg:.4f}.",
        )
    return best.method, f"{summary}. No other method was tried."


def build_leaderboard(results: dict[str, MethodResult]) -> pd.DataFrame:
    """Return a row per group and method, best first, with its paired NDCG gap to the best."""
    rows = []
    for group in BUYER_GROUPS:
        metrics = {name: result.aggregate_by_customer(group) for name, result in results.items()}
        ranked_names = sorted(metrics, key=lambda name: -metrics[name].ndcg.sum())
        best_metrics = metrics[ranked_names[0]]
        if not len(best_metrics):
            continue
        for name in ranked_names:
            gap = bootstrap_mean((metrics[name].ndcg - best_metrics.ndcg).to_numpy())
            rows.append(
                {
                    "group": group,
                    "method": name,
                    "customers": len(metrics[name]),
                    **metrics[name].mean().to_dict(),
                    "gap_low": gap.low,
                    "gap_high": gap.high,
                    "seconds": results[name].seconds_per_window,
                }
            )
    return pd.DataFrame(rows)
