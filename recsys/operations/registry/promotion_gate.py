"""Decide whether a challenger replaces the champion."""

from dataclasses import dataclass

from recsys.core.arrays import FloatArray
from recsys.evaluation.backtest import BacktestResult
from recsys.evaluation.metrics import bootstrap_mean
from recsys.ranking.model_selection import select_best_baseline
from recsys.ranking.trained_ranker import RANKER_NAME

STALE_CHAMPION_DAYS = 28
_MIN_COVERAGE_RATIO = 0.5  # relative to the champion's coverage
_MAX_NDCG_LOSS_RATIO = 0.05  # relative to the champion's NDCG on a named list
_MAX_OVERLAP = 0.98  # the overlap at which lists are no longer personal


@dataclass(frozen=True)
class PromotionDecision:
    should_promote: bool
    reason: str


AD_HOC_RUN_DECISION = PromotionDecision(
    False,
    "The champion stays: this version is for another horizon or repeat policy than the shop's. "
    "To change those, set them in recsys.toml.",
)
PAST_DAY_DECISION = PromotionDecision(
    True, "The champion stays, as it is of a later day. This version serves only earlier days."
)


def apply_main_list_gate(
    challenger_name: str,
    results: dict[str, BacktestResult],
    champion: BacktestResult,
    age_days: int,
) -> PromotionDecision:
    """Compare the challenger with `champion`, which is `age_days` old, on the main list.

    All results must be for the same customers, in a window whose labels no method trained on.
    """
    ndcg_difference = bootstrap_mean(results[challenger_name].ndcg - champion.ndcg)
    comparison = f"its NDCG differs from the champion's by {ndcg_difference}"
    if problem := _find_diversity_problem(challenger_name, results[challenger_name], champion):
        return PromotionDecision(False, f"The champion stays: {problem}, though {comparison}.")
    if ndcg_difference.low > 0:
        return PromotionDecision(True, f"Promoted: {comparison}.")
    if champion.ndcg.mean() < results[select_best_baseline(results)].ndcg.mean():
        return PromotionDecision(
            True, f"Promoted: the champion has fallen below a baseline, and {comparison}."
        )
    if ndcg_difference.mean > 0 and age_days >= STALE_CHAMPION_DAYS:
        return PromotionDecision(
            True, f"Promoted: the champion is {age_days} days old, and {comparison}."
        )
    return PromotionDecision(
        False, f"The champion stays: this version is not clearly better, as {comparison}."
    )


def apply_named_list_gate(
    decision: PromotionDecision,
    challenger_ndcg: dict[str, FloatArray],
    champion_ndcg: dict[str, FloatArray],
) -> PromotionDecision:
    """Overrule `decision` if the challenger is significantly worse on any named list.

    The NDCG arguments map list names to per-customer values.
    """
    for name, reference_ndcg in champion_ndcg.items():
        ndcg_difference = bootstrap_mean(challenger_ndcg[name] - reference_ndcg)
        if (
            ndcg_difference.high < 0
            and ndcg_difference.mean < -_MAX_NDCG_LOSS_RATIO * reference_ndcg.mean()
        ):
            return PromotionDecision(
                False, f"The champion stays: the NDCG of {name} would change by {ndcg_difference}."
            )
    if not champion_ndcg:
        return decision
    return PromotionDecision(
        True, f"{decision.reason} It is not clearly worse on {', '.join(champion_ndcg)}."
    )


def _find_diversity_problem(
    challenger_name: str, challenger: BacktestResult, champion: BacktestResult
) -> str | None:
    """Return a rejection reason if the ranker's lists have collapsed. Baselines are exempt.

    They have collapsed if coverage is below `_MIN_COVERAGE_RATIO` of the champion's, or if overlap
    exceeds `_MAX_OVERLAP` and the champion's does not.
    """
    if challenger_name != RANKER_NAME:
        return None
    coverage = challenger.metrics["coverage"]
    champion_coverage = champion.metrics["coverage"]
    if coverage < _MIN_COVERAGE_RATIO * champion_coverage:
        return (
            f"this version's lists hold {coverage:.1%} of the products, "
            f"down from {champion_coverage:.1%}"
        )
    if challenger.metrics["overlap"] > _MAX_OVERLAP > champion.metrics["overlap"]:
        return "this version gives nearly everyone the same list"
    return None
