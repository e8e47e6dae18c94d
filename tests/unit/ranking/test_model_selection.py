"""The selection reasons that state how much history a ranker requires. No model is fitted."""

from datetime import date, timedelta

import numpy as np
import pytest

from recsys.core.columns import BASELINES
from recsys.evaluation.backtest import BacktestResult
from recsys.evaluation.windows import list_window_starts
from recsys.ranking import model_selection
from recsys.ranking.training import MIN_WINDOW_COUNT, Holdout, RankerTrainer, split_window_starts
from support.histories import HEADER, build_history

FIRST_DAY = date(2024, 1, 1)
TOO_LITTLE_HISTORY = "There is too little history to evaluate a model, so lists come from "
TOO_FEW_PURCHASES = "There are too few purchases to train the ranker, so lists come from buy_again."


def build_trainer(history_days, purchases=(), **settings):
    """Return a trainer on `history_days` days, on the first of which c0, c1 and c2 buy rye.

    `purchases` adds rows of (days after `FIRST_DAY`, customer id, product id).
    """
    rows = [(0, "c0", "rye"), (0, "c1", "rye"), (0, "c2", "rye"), *purchases]
    log = HEADER + "".join(
        f"{FIRST_DAY + timedelta(day_offset)},{customer_id},{product_id},purchase,,,\n"
        for day_offset, customer_id, product_id in rows
    )
    settings = {"repeats": "allow"} | settings
    return RankerTrainer(build_history(log, as_of=FIRST_DAY + timedelta(history_days), **settings))


def get_reason_without_holdout(trainer):
    return model_selection.evaluate_ranker(trainer, None, None).selection_reason


def get_reason_without_ranker(trainer, window_count, purchase_count):
    """Return the reason for a Holdout with these counts, on which buy_again scores best."""
    results = dict.fromkeys(BASELINES, BacktestResult(np.zeros(10), {}))
    results["buy_again"] = BacktestResult(np.ones(10), {})
    holdout = Holdout(None, {}, window_count, purchase_count)
    _, reason = model_selection._select_challenger(results, trainer, holdout, has_views=False)
    return reason


def count_disjoint_windows(trainer):
    """Count how many of the test, validation and first training window fit in the history."""
    starts = list_window_starts(trainer.sampled_history, trainer._step_days)
    if not starts:
        return 0
    splits = split_window_starts(starts, starts[0], trainer.settings.horizon_days)
    return 1 + sum(map(bool, splits))


@pytest.mark.parametrize("horizon_days", [1, 3, 7, 10, 15, 30])
@pytest.mark.parametrize("window_count", [1, MIN_WINDOW_COUNT])
def test_required_days_match_window_starts(horizon_days, window_count):
    required_days = build_trainer(1, horizon_days=horizon_days).compute_required_days(window_count)
    sufficient = build_trainer(required_days, horizon_days=horizon_days)
    insufficient = build_trainer(required_days - 1, horizon_days=horizon_days)
    assert sufficient.history_days == required_days
    assert count_disjoint_windows(sufficient) == window_count
    assert count_disjoint_windows(insufficient) == window_count - 1


@pytest.mark.parametrize(("history_days", "expected_span"), [(1, "1 day"), (13, "13 days")])
def test_missing_holdout_reports_required_days(history_days, expected_span):
    assert get_reason_without_holdout(build_trainer(history_days)) == (
        f"{TOO_LITTLE_HISTORY}buy_again. The history covers {expected_span}; "
        "evaluation needs at least 14, and training the ranker at least 28."
    )


@pytest.mark.parametrize("history_days", [14, 21])  # the best window is the latest, or earlier
@pytest.mark.parametrize(
    ("repeats", "method_name", "requirement", "buyer_count"),
    [
        ("allow", "buy_again", "make a purchase", 2),
        ("exclude", "best_sellers", "buy a product that is new to them", 1),
    ],
)
def test_missing_holdout_reports_required_buyers(
    history_days, repeats, method_name, requirement, buyer_count
):
    purchases = [(8, "c0", "rye"), (8, "c1", "pie"), (8, "new_customer", "pie")]
    trainer = build_trainer(history_days, purchases, repeats=repeats)
    assert get_reason_without_holdout(trainer) == (
        f"{TOO_LITTLE_HISTORY}{method_name}. Evaluation needs a 7-day window in which at least "
        f"10 existing customers {requirement}; the best window has {buyer_count}."
    )


def test_missing_ranker_reports_required_days():
    assert get_reason_without_ranker(build_trainer(27), window_count=2, purchase_count=0) == (
        f"{TOO_FEW_PURCHASES} The history covers 27 days; training needs at least 28, "
        "with 100 purchases in its training windows."
    )


def test_missing_ranker_reports_required_windows():
    assert get_reason_without_ranker(build_trainer(28), window_count=2, purchase_count=0) == (
        f"{TOO_FEW_PURCHASES} Training needs 3 separate 7-day windows in which at least "
        "10 existing customers make a purchase; the history has 2."
    )


@pytest.mark.parametrize(
    ("purchase_count", "expected"), [(1, "1 usable purchase"), (99.8, "99 usable purchases")]
)
def test_missing_ranker_reports_required_purchases(purchase_count, expected):
    reason = get_reason_without_ranker(build_trainer(28), MIN_WINDOW_COUNT, purchase_count)
    assert reason.startswith(TOO_FEW_PURCHASES)
    assert reason.endswith(f"have {expected}; it needs 100.")


def test_missing_ranker_reports_unusable_features():
    reason = get_reason_without_ranker(build_trainer(28), MIN_WINDOW_COUNT, purchase_count=100)
    assert reason.startswith("The ranker has no usable feature")
    assert reason.endswith("so lists come from buy_again.")
