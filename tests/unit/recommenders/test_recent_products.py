"""The sampled history that the FM trains on, against the full one."""

import numpy as np
import pytest

from recsys.recommenders.recent_products import build_recency_matrix, sample_previous_products


def test_previous_product_sample_is_unbiased(history):
    busiest_customer = history.events.interactions.sum_by_customer().argmax()
    events = history.of([busiest_customer]).events.interactions
    rng = np.random.default_rng(0)
    last_index = events.time.argmax()
    earlier = events.select_rows(np.arange(len(events)) != last_index)
    products, weights = sample_previous_products(events, np.full(3000, last_index), 5.0, rng)
    mean = np.bincount(products.ravel(), weights.ravel(), events.shape[1]) / 3000
    assert len(events) > 2 * products.shape[1]
    assert mean == pytest.approx(
        build_recency_matrix(earlier, 5.0).toarray()[0], abs=0.1 * mean.max()
    )
    _, first_event_weights = sample_previous_products(events, events.time.argmin()[None], 5.0, rng)
    assert not first_event_weights[0, 3:].any()
