from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from recsys.data.history.sampling import EventCounts, select_sample
from support.histories import build_history


def test_sample_keeps_whole_customers_with_attributes(history):
    event_count = int((history.log.customer < 0).sum())
    sample = history.draw_sample(event_count)
    customer_indices = history.customers.get_indexer(sample.customers)
    assert 0 < len(customer_indices) < history.shape[0] / 4
    assert 0.4 < (sample.log.customer < 0).sum() / event_count < 0.6
    assert (sample.bought != history.bought[customer_indices]).nnz == 0
    assert (
        sample.customer_attributes.frame.age.tolist()
        == history.customer_attributes.frame.age[customer_indices].tolist()
    )
    assert sample.draw_sample(event_count // 2) is sample


def test_earlier_day_ignores_later_totals(history):
    past = history.draw_sample(5000).before(history.as_of - timedelta(9))
    without_totals = replace(past, totals=None)
    np.testing.assert_array_equal(past.popularity(7), without_totals.popularity(7))
    np.testing.assert_array_equal(past.last_seen, without_totals.last_seen)


def test_unlinked_events_sample_as_guests():
    views = [f"2024-01-01,,device-{n},a,view\n" for n in range(400)]
    logins = [f"2024-01-03,c{n},device-{n},,login\n" for n in range(400)]
    header = "timestamp,customer_id,visitor_id,product_id,event\n"
    past = build_history(header + "".join(views + logins)).before("2024-01-02")
    assert 70 < len(past.draw_sample(100).log) < 130


def test_complete_selection_returns_same_history(history):
    customer_event_count = int(history.sampling_keys.event_counts.by_customer.sum())
    assert customer_event_count < len(history.log)
    assert history.draw_sample(customer_event_count) is history


def test_selection_grows_with_size():
    ids = pd.Index([f"c{n}" for n in range(1000)])
    counts = EventCounts(np.full(1000, 5), 2000)
    small, large = (select_sample(ids, counts, event_count) for event_count in (1000, 2000))
    assert (small.customer_mask.sum(), small.guest_share) == (200, 0.25)
    assert (large.customer_mask.sum(), large.guest_share) == (400, 0.5)
    assert large.customer_mask[small.customer_mask].all()
