import numpy as np
import pytest

from recsys.evaluation.backtest import BacktestResult
from recsys.operations.registry.promotion_gate import (
    PromotionDecision,
    apply_main_list_gate,
    apply_named_list_gate,
)

DIVERSE_METRICS = {"coverage": 0.4, "overlap": 0.2}
BASELINES = ["buy_again", "best_sellers"]


@pytest.mark.parametrize(
    ("ndcg_gain", "champion_over_baseline", "age_days", "expected"),
    [
        (0.05, 0.1, 7, True),
        (0.001, 0.1, 7, False),
        (0.001, 0.1, 28, True),
        (-0.001, 0.1, 99, False),
        (0.002, -0.001, 7, True),
    ],
)
def test_gate_compares_with_champion(ndcg_gain, champion_over_baseline, age_days, expected):
    noise = np.tile([0.1, -0.1], 200)
    champion = BacktestResult(np.full(400, 0.3), DIVERSE_METRICS)
    results = dict.fromkeys(BASELINES, BacktestResult(champion.ndcg - champion_over_baseline, {}))
    results["ranker"] = BacktestResult(champion.ndcg + ndcg_gain + noise, DIVERSE_METRICS)
    assert apply_main_list_gate("ranker", results, champion, age_days).should_promote == expected


@pytest.mark.parametrize("metrics", [{"coverage": 0.1}, {"overlap": 1}])
def test_gate_rejects_collapsed_lists(metrics):
    champion = BacktestResult(np.full(50, 0.3), DIVERSE_METRICS)
    results = dict.fromkeys(BASELINES, champion)
    results["ranker"] = BacktestResult(np.full(50, 0.5), DIVERSE_METRICS | metrics)
    assert not apply_main_list_gate("ranker", results, champion, 7).should_promote


@pytest.mark.parametrize(("ratio", "expected"), [(1.1, True), (0.97, True), (0.5, False)])
def test_gate_checks_named_lists(ratio, expected):
    champion = dict.fromkeys(["buy_again", "discover"], np.linspace(0, 1, 100))
    challenger = champion | {"discover": ratio * champion["discover"]}
    decision = apply_named_list_gate(PromotionDecision(True, "Promoted."), challenger, champion)
    assert decision.should_promote == expected
    assert "discover" in decision.reason
