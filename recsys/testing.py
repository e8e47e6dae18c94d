"""Contract checks for methods and features, for use in a plug-in's tests."""

from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from recsys.core.arrays import AnyArray, IntArray
from recsys.data.history import History
from recsys.data.simulation.bakery import Bakery
from recsys.evaluation.padded_lists import build_padded_lists
from recsys.ranking.features.custom import CustomFeature
from recsys.recommenders.base import Recommender
from recsys.recommenders.scores import Eligibility
from recsys.scoring.model import Model, fit_model, load

__all__ = ["check_feature", "check_recommender", "example_frames"]

_MAX_CUSTOMER_COUNT = 100  # per check
_TOLERANCES: Any = {"rtol": 1e-3, "atol": 1e-4}  # float32 sums depend on the block's shape
_EDGE_CASE_EVENTS = {
    "one product": [("c", "a", "purchase")],
    "views only": [("c", "a", "view"), ("d", "b", "view")],
    "guests and a login": [(None, "a", "purchase"), ("c", None, "login")],
    "all returned": [("c", "a", "purchase"), ("c", "a", "return")],
}


def example_frames() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Simulate eight weeks of a small online bakery, up to 1 June 2026.

    Returns
    -------
    events, products, customers : pandas.DataFrame

    Examples
    --------
    >>> recsys.History.from_frames(*recsys.testing.example_frames()).as_of
    datetime.date(2026, 6, 1)
    """
    bakery = Bakery(customer_count=600, day_count=56)
    return bakery.events, bakery.products, bakery.customers


def check_recommender(recommender: Recommender, history: History | None = None) -> None:
    """Raise an error if a method breaks the contract.

    It must propose only eligible products, and give a customer the same scores in any block, under
    any indexing, when refitted, and after saving and loading. It must also handle tiny shops with
    no products file, unless `is_applicable` returns False.

    Parameters
    ----------
    recommender : Recommender
    history : History, optional
        By default, that of `example_frames`.

    Examples
    --------
    >>> recsys.testing.check_recommender(recsys.BuyAgain())
    """
    history = history or _build_example_history()
    for repeats in (True, False):
        _check_candidates(recommender, history, repeats)
    _check_list_reproducibility(recommender, history)
    for name, tiny_history in _build_edge_case_histories():
        lists = build_padded_lists(
            recommender, tiny_history, np.arange(tiny_history.shape[0]), 3, True
        )
        assert np.isfinite(lists.scores).all(), f"A score is not finite in a shop with {name}."


def check_feature(feature: CustomFeature, history: History | None = None) -> None:
    """Raise an error if a feature breaks the contract.

    It must return a number for each row, be independent of the block, and vary on a past day too.

    Parameters
    ----------
    feature : function declared with `recsys.feature`
    history : History, optional
        By default, that of `example_frames`.

    Examples
    --------
    >>> @recsys.feature(per="customer")
    ... def products_bought(customers):
    ...     return customers.bought.sum(axis=1)
    >>> recsys.testing.check_feature(products_bought)
    """
    history = history or _build_example_history()
    past_history = history.before(history.as_of - timedelta(history.settings.horizon_days))
    customer_indices = _sample_customer_indices(past_history)
    values = _compute_feature_values(feature, past_history, customer_indices)
    assert pd.Series(values.ravel()).nunique() > 1, (
        f"{feature.name} does not vary on a past day, so the ranker cannot learn from it. If it "
        "reads an attribute that does not change, name that in training.constant_attributes."
    )
    subset_values = _compute_feature_values(feature, past_history, customer_indices[::2])
    assert_allclose(
        subset_values,
        values[::2],
        **_TOLERANCES,
        err_msg="The feature depends on the block's other customers.",
    )


def _compute_feature_values(
    feature: CustomFeature, history: History, customer_indices: IntArray
) -> AnyArray:
    """Compute the values of `feature`, with a row for each of `customer_indices`."""
    block = history.of(customer_indices)
    if feature.per == "product":
        values = feature.compute_column(history.products, history)[feature.name]
        return np.tile(values, (len(customer_indices), 1))
    if feature.per == "customer":
        return feature.compute_column(block.customers, block)[feature.name]
    rows, product_indices = np.indices(block.shape).reshape(2, -1)
    columns = feature.compute_column(pd.RangeIndex(len(rows)), block, rows, product_indices)
    return columns[feature.name].reshape(block.shape)


def _check_candidates(recommender: Recommender, history: History, repeats: bool) -> None:
    block = history.of(_sample_customer_indices(history))
    scores = recommender.fit_cached(history).score_checked(block)
    eligibility = Eligibility.from_customers(history.on_offer, block, repeats)
    top = scores.select_top_k(5, eligibility)
    pairs = top.pairs
    top_scores = top.scores[top.product_indices >= 0]
    assert len(pairs) or not repeats, "The method proposes no products."
    assert history.on_offer[pairs.products].all(), "The method proposes unavailable products."
    assert not pairs.is_in(eligibility.excluded_pairs).any(), "The method proposes excluded pairs."
    assert np.isfinite(top_scores).all(), "A score is not finite."
    assert_allclose(
        scores.score_pairs(pairs),
        top_scores,
        **_TOLERANCES,
        err_msg="`select_top_k` and `score_pairs` disagree.",
    )


def _check_list_reproducibility(recommender: Recommender, history: History) -> None:
    model = fit_model(recommender, history, {})
    block = history.of(_sample_customer_indices(history))
    lists = model.recommend(block.customers)
    subset_ids = block.customers[::2]
    expected = lists.score[lists.customer_id.astype(str).isin(subset_ids)]
    with TemporaryDirectory() as directory:
        path = Path(directory, "model.npz")
        model.save(path)
        loaded_scores = Model(load(path)._context, history=history).recommend(subset_ids).score
    message = "Lists change when the model is loaded and scores other blocks of customers."
    assert_allclose(loaded_scores, expected, **_TOLERANCES, err_msg=message)
    refit_scores = fit_model(recommender, replace(history), {}).recommend(subset_ids).score
    assert_allclose(
        refit_scores, expected, **_TOLERANCES, err_msg="A second fit gives other lists."
    )


def _sample_customer_indices(history: History) -> IntArray:
    return np.arange(0, history.shape[0], 1 + history.shape[0] // _MAX_CUSTOMER_COUNT)


@cache
def _build_example_history() -> History:
    return History.from_frames(*example_frames())


@cache
def _build_edge_case_histories() -> list[tuple[str, History]]:
    def build_history(rows: Any) -> History:
        events = pd.DataFrame(rows, columns=["customer_id", "product_id", "event"])
        timestamps = pd.date_range("2024", periods=len(rows))
        return History.from_frames(events.assign(timestamp=timestamps))

    return [(name, build_history(rows)) for name, rows in _EDGE_CASE_EVENTS.items()]
