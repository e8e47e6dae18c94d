"""Feature values and specs for a small log."""

import numpy as np
import pandas as pd
import pytest

from recsys.data.history.pairs import Pairs
from recsys.ranking.candidates import CandidateGenerator, resolve_candidate_sources
from recsys.ranking.features.builder import FeatureBuilder
from recsys.recommenders.scores import Eligibility
from support.histories import build_history

LOG = """\
timestamp,customer_id,product_id,event,quantity,price,discount,section,rating
2024-01-01 08:00,ann,,login,,,,,
2024-01-01 08:01,ann,,browse,,,,bread,
2024-01-01 08:02,ann,,browse,,,,cakes,
2024-01-01 08:00,ann,rye,view,,,,,
2024-01-01 10:00,ann,rye,purchase,2,3,CODE,,
2024-01-08 10:00,ann,rye,purchase,1,3,,,
2024-01-09 10:00,ann,rye,rating,,,,,5
2024-01-15 10:00,ann,rye,purchase,1,3,,,
2024-01-16 10:00,ann,tart,view,,,,,
2024-01-21 10:00,ann,tart,view,,,,,
2024-01-21 10:01,ann,tart,cart,,,,,
2024-01-21 19:00,bob,rye,purchase,1,3,,,
2024-01-21 19:00,bob,tart,purchase,1,12,,,
"""


def test_features_match_worked_example():
    history = build_history(
        LOG,
        as_of="2024-01-22",
        products="id,category\nrye,bread\nspelt,bread\ntart,cake\npie,cake\n",
    )
    customer_indices = np.array([0], np.int32)
    block = history.of(customer_indices)
    generator = CandidateGenerator.fit(resolve_candidate_sources(history.settings), history)
    candidates = generator.propose(block, Eligibility.from_customers(history.on_offer, block, True))
    assert candidates.pairs.products.tolist() == [0, 1, 2, 3]  # all of a small catalogue
    pairs = Pairs.from_padded(np.array([[1, 3]], np.int32), 4)
    features = FeatureBuilder.fit(history, ()).build(candidates, pairs)
    names = list(features.specs)
    rye, tart = pd.DataFrame(features.to_matrix(names), columns=names).to_dict("records")
    expected = {
        "customer.sections": 2,
        "customer.hours_to_decide": 2,
        "customer.abandoned_carts": 1,
        "customer.order_gap": 7,
        "customer.basket_value": 4,
        "customer.usual_weekday": 0,
        "customer.usual_time_of_day": 1,
        "customer.discount_share": 1 / 3,
        "pair.purchases": 3,
        "pair.rating": 5,  # a later purchase does not reset it
        "pair.days_since_purchase": 6 + 14 / 24,
        "pair.due": (6 + 14 / 24) / 7,
        "source.buy_again.rank": 0,
    }
    assert {name: rye[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert [tart[f"pair.views_{days}d"] for days in (1, 7, 30)] == [1, 2, 2]
    assert tart["pair.price_to_customer"] == pytest.approx(4)
    assert np.isnan(tart["pair.purchases"])
    assert 0 < tart["source.covisitation.peak"] <= tart["source.covisitation.score"]


def test_spec_ignores_attribute_name():
    history = build_history(
        LOG, as_of="2024-01-22", products="id,rank,orders\nrye,1,1\nspelt,2,3\ntart,3,2\n"
    )
    specs = FeatureBuilder.fit(history, ()).product_features.specs
    assert specs["product.given.rank"].direction == 0
    assert not specs["product.given.orders"].drift
    assert specs["product.orders_7d"].drift
    assert specs["product.trend_7d"].direction == 1
