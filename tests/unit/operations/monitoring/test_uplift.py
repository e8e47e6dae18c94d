"""The effects of an experiment's arms. The integration tier checks the intervals by simulation."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from recsys.core.settings.schema import Settings
from recsys.operations.monitoring.uplift import CustomerOutcomes, compute_effects, compute_uplift
from recsys.scoring.arm_assignment import assign_arms
from support.histories import HEADER, build_history

START = date(2024, 2, 1)


def build_holdout(share):
    return Settings(holdout={"share": share, "since": START}).configured_experiment


@pytest.mark.parametrize(("customer_count", "share"), [(2000, 0.2), (40, 0.5)])
def test_unreliable_sample_is_inconclusive(customer_count, share):
    arms = np.arange(customer_count) % 2
    outcomes = CustomerOutcomes(np.zeros(customer_count), 10.0 * arms, arms, 30)
    conclusions = {
        effect.conclusion for effect in compute_effects(build_holdout(share), arms, outcomes)
    }
    assert conclusions == {"inconclusive"}


def test_uplift_nets_existing_customers_purchases():
    ids = pd.Index([f"c{n}" for n in range(1000)])
    experiment = build_holdout(0.2)
    control_ids = ids[assign_arms(ids, experiment, {}) == 0]
    lines = [f"2024-01-05,{key},a,view,,,\n2024-02-02,{key},a,purchase,1,10,\n" for key in ids]
    lines += [f"2024-02-03,{key},a,return,1,10,\n" for key in control_ids]
    history = build_history(HEADER + "".join(lines) + "2024-02-05,newcomer,a,purchase,1,999,\n")
    result = compute_uplift(history, experiment, START, history.as_of)
    assert result.arm_sizes == {"holdout": len(control_ids), "champion": 1000 - len(control_ids)}
    assert result.is_sample_ratio_valid
    assert [(effect.lift, effect.conclusion) for effect in result.effects] == [
        (1, "up"),
        (10, "up"),
    ]


def test_revenue_interval_requires_enough_buyers():
    arms = (np.arange(2000) % 10 > 0).astype(int)
    spend = 22.0 * (arms & (np.arange(2000) < 18))  # 16 of the buyers paid in this currency
    outcomes = CustomerOutcomes(np.zeros(2000), spend, np.ones(2000), 30)
    conversion, revenue = compute_effects(build_holdout(0.1), arms, outcomes)
    assert conversion.low is not None
    assert (revenue.low, revenue.high, revenue.conclusion) == (None, None, "inconclusive")


@pytest.mark.parametrize(("customer_count", "sigma"), [(5000, 1.5), (800, 2.5)])
def test_intervals_cover_null_effect(customer_count, sigma):
    """Each small, skewed shop is evaluated 12 times, as its buyer share grows from 2% to 60%."""
    rng = np.random.default_rng(0)
    experiment = build_holdout(0.1)
    miss_count = 0
    interval_count = 0
    for _ in range(100):
        arms = (rng.random(customer_count) > 0.1).astype(int)
        purchase_times = rng.random(customer_count)
        amounts = rng.lognormal(3, sigma, customer_count)
        readouts = (
            CustomerOutcomes(
                np.zeros(customer_count),
                amounts * (purchase_times < share),
                purchase_times < share,
                30,
            )
            for share in np.geomspace(0.02, 0.6, 12)
        )
        estimates = [
            effect for readout in readouts for effect in compute_effects(experiment, arms, readout)
        ]
        intervals = [(effect.low, effect.high) for effect in estimates if effect.low is not None]
        miss_count += any(not low <= 0 <= high for low, high in intervals)
        interval_count += len(intervals)
    assert miss_count <= 5
    assert interval_count > 300
