"""Splitting a History into a past and the purchases that follow it."""

from datetime import date, timedelta

import numpy as np
import pytest

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.evaluation.windows import (
    build_latest_windows,
    build_window,
    compute_ground_truth,
    list_window_starts,
)
from support.histories import build_history

START = date(2024, 1, 8)
LOG = """\
timestamp,customer_id,product_id,event
2024-01-01,ann,rye,purchase
2024-01-01,bob,rye,view
2024-01-08,ann,rye,purchase
2024-01-14,bob,pie,purchase
2024-01-14,cy,pie,purchase
2024-01-15,ann,pie,purchase
"""


@pytest.mark.parametrize(("allow_repeats", "expected"), [(True, ["ann", "bob"]), (False, ["bob"])])
def test_window_buyers_follow_repeat_policy(allow_repeats, expected):
    history = build_history(LOG)
    customer_indices = np.arange(3)
    window = build_window(history, START, allow_repeats)
    assert (window.start, window.end, len(window.history.log)) == (START, date(2024, 1, 15), 2)
    assert history.customers[window.buyer_indices].tolist() == expected
    for ground_truth in (
        window.get_ground_truth(customer_indices),
        compute_ground_truth(history, START, allow_repeats, customer_indices),
    ):
        assert ground_truth.row_lengths.tolist() == [int(allow_repeats), 1, 1]


@pytest.mark.parametrize(("as_of_day", "expected_days"), [(14, []), (15, [8]), (21, [14, 11, 8])])
def test_window_starts_require_prior_week(as_of_day, expected_days):
    history = build_history(LOG, as_of=date(2024, 1, as_of_day))
    assert [start.day for start in list_window_starts(history, 3)] == expected_days


def test_latest_windows_do_not_overlap(history):
    assert [window.end for window in build_latest_windows(history, 2)] == [
        DEFAULT_END_DATE,
        DEFAULT_END_DATE - timedelta(7),
    ]


def test_latest_windows_skip_too_few_buyers():
    assert build_latest_windows(build_history(LOG), 2) == []
