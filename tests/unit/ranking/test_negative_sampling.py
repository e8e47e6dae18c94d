"""The negative samplers, in a window during which the best-seller is out of stock."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from recsys.evaluation.windows import build_window
from recsys.ranking import negative_sampling
from recsys.ranking.candidates import CandidateGenerator, CandidateSource
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.recommenders.scores import Eligibility
from support.histories import build_history

START = date(2026, 5, 11)


@pytest.fixture(scope="module")
def stockout(bakery):
    """Return the window, its buyers' candidates, and the index of the out-of-stock product."""
    events = bakery.events
    is_earlier = events.timestamp < pd.Timestamp(START)
    best_seller = events[is_earlier & (events.event == "view")].product_id.mode()[0]
    history = build_history(
        events[is_earlier | (events.product_id != best_seller)], bakery.products
    )
    window = build_window(history, START, allow_repeats=False)
    block = window.history.of(window.buyer_indices)
    generator = CandidateGenerator.fit((CandidateSource(BuyAgain(), 10),), window.history)
    candidates = generator.propose(
        block, Eligibility.from_customers(window.history.on_offer, block, False)
    )
    return window, candidates, history.products.get_loc(best_seller)


@pytest.mark.parametrize("sampler", ["candidates", "uniform", "hard"])
def test_negatives_are_eligible_products(stockout, sampler):
    window, candidates, stockout_index = stockout
    past = window.history.with_settings({"training": {"negatives": sampler}})
    window = replace(window, history=past)
    pairs, labels = negative_sampling.sample_labelled_pairs(
        candidates, window, np.random.default_rng(0)
    )
    customer_indices = window.buyer_indices[pairs.row_indices]
    assert (window.purchase_matrix[customer_indices, pairs.products] == (labels == 1)).all()
    assert set(labels) == {0, 1}  # with so many buyers, a view is not a label
    assert not past.bought[customer_indices, pairs.products].any()
    assert stockout_index in candidates.pairs.products
    assert not past.on_offer.all()
    assert stockout_index not in pairs.products
    assert past.on_offer[pairs.products].all()


def test_hard_negatives_come_from_customer_categories(stockout):
    window, candidates, _ = stockout
    past = window.history
    interest = (past.strength(60) @ past.category_field.matrix).toarray()[window.buyer_indices]
    pairs = negative_sampling._sample_hard_negatives(
        candidates.customers, window, 5, np.random.default_rng(0)
    )
    pairs = pairs.filter(interest.any(axis=1)[pairs.row_indices])
    category_codes = past.category_field.primary_codes[pairs.products]
    assert len(pairs)
    assert interest[pairs.row_indices, category_codes].all()
