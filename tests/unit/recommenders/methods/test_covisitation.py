"""The covisitation weights."""

import pandas as pd

from recsys.recommenders.methods.covisitation import Covisitation
from support.histories import build_history
from support.sparse_shop import END, build_purchase


def test_weights_favour_recent_follow_up_purchases():
    ages = {"printer": 200, "cable": 190, "ink": 2}
    events = pd.concat(
        build_purchase(product_id, age_days, customer_id)
        for customer_id in "abc"
        for product_id, age_days in ages.items()
    )
    history = build_history(events, as_of=END.date())
    weights = Covisitation().fit_scorer(history).transition_weights.toarray()
    transition_weights = pd.DataFrame(weights, history.products, history.products)
    assert (
        transition_weights.loc["printer", "ink"]
        > 10 * transition_weights.loc["printer", "cable"]
        > 0
    )
    assert transition_weights.loc["printer", "printer"] == 0
