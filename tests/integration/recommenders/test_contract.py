"""The contract that every recommender method satisfies."""

import numpy as np
import pytest

from recsys.evaluation.padded_lists import build_padded_lists
from recsys.recommenders.registry import METHODS_BY_NAME, parse_method_spec
from recsys.testing import check_recommender

CUSTOMER_INDICES = np.arange(0, 200, 2, dtype=np.int32)


METHOD_SPECS = [
    "als:confidence=linear",
    "als+hybrid",
    "best_sellers+hybrid:level=category",
    "content:level=category",
    "mf:solver=sgd:biased=false",
    "segments:components=4",
    "segments:by=rating",
    "segments:cluster=products",
    "segments:cluster=products:by=rating",
]


@pytest.fixture(
    params=[*(name for name in METHODS_BY_NAME if name != "similar_names"), *METHOD_SPECS]
)
def recommender(request, history):
    """Each method that needs no text model."""
    return parse_method_spec(request.param, history.settings)


@pytest.mark.parametrize("allow_repeats", [True, False])
def test_method_builds_valid_lists(recommender, history, allow_repeats):
    lists = build_padded_lists(recommender, history, CUSTOMER_INDICES, 10, allow_repeats)
    assert all(len(set(row)) == 10 and min(row) >= 0 for row in lists.product_indices)
    assert history.on_offer[lists.product_indices].all() and not history.on_offer.all()
    assert np.isfinite(lists.scores).all() and (np.diff(lists.scores) <= 0).all()
    if not allow_repeats:
        is_purchased = history.bought[CUSTOMER_INDICES].toarray()
        assert not np.take_along_axis(is_purchased, lists.product_indices, 1).any()


def test_method_passes_contract_checks(recommender, history):
    check_recommender(recommender, history)
