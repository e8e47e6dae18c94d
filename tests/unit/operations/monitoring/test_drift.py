from datetime import timedelta

import pandas as pd

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.operations.monitoring import drift
from support.histories import build_history


def test_drift_detects_only_changed_shop(history, bakery, workspace):
    events = bakery.events
    training_date = DEFAULT_END_DATE - timedelta(7)
    is_recent = events.timestamp >= str(training_date)
    purchases = events[is_recent & (events.event == "purchase")]
    sale = purchases.assign(price=0.5, discount="ALL", quantity=9)
    changed = build_history(
        pd.concat([events[~is_recent], sale]), bakery.products, as_of=DEFAULT_END_DATE
    )
    drift.save_feature_profile(history.before(training_date), workspace)

    def measure_drift(current):
        drift.save_feature_profile(current, workspace)
        distances = drift.compute_drift(workspace, training_date, DEFAULT_END_DATE)
        return drift.summarize_drift(distances)[drift.OVERALL_DRIFT_METRIC]

    assert measure_drift(history) < history.settings.training.max_drift < measure_drift(changed)


def test_drift_summary_groups_features():
    assert drift.summarize_drift({}) == {}
    assert drift.summarize_drift({"customer_a": 0.25, "customer_b": 0.75, "custom": 0.125}) == {
        "drift/features": 0.375,
        "drift/customer_features": 0.5,
    }
