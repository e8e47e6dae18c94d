"""Sample training examples from a History."""

from typing import Any

import numpy as np

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.columns import NEUTRAL_RATING, EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs, gather_values

# Below these counts, a sample may contain only one class.
_MIN_PURCHASE_COUNT = 20
_MIN_EXPECTED_NEGATIVE_COUNT = 10


def sample_weighted_indices(weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Draw `count` sorted indices in proportion to `weights`, by stratified sampling."""
    cumulative_weights = weights.cumsum(dtype=np.float64)
    points = (np.arange(count) + rng.random(count)) * (cumulative_weights[-1] / count)
    return np.asarray(cumulative_weights[:-1].searchsorted(points, "right"))


def build_preference_matrix(history: CustomerHistory) -> Any:
    """Build a customer-by-product matrix of preferences.

    An entry is 1 if bought or liked, -1 if disliked, and an explicit 0 for any other interaction.
    """
    events = history.events.interactions
    is_bought = events.sum_by_pair(events.kind == EventKind.PURCHASE) > 0
    ratings = gather_values(
        history.ratings.data, events.pairs.find_indices_in(Pairs.from_matrix(history.ratings))
    )
    return events.pairs.to_matrix(
        np.where(np.isnan(ratings), is_bought, np.sign(ratings - NEUTRAL_RATING))
    )


def sample_labelled_pairs(
    history: History, count: int, rng: np.random.Generator
) -> tuple[IntArray, IntArray, BoolArray]:
    """Sample up to `count` positive pairs, and a random product for each one's customer.

    Return customer indices, product indices and labels.
    """
    preferences = build_preference_matrix(history).tocoo()
    positives = rng.permutation(np.flatnonzero(preferences.data > 0))[:count]
    customer_indices = np.tile(preferences.row[positives], 2)
    product_indices = np.append(
        preferences.col[positives], rng.integers(history.shape[1], size=len(positives))
    )
    return (
        customer_indices,
        product_indices,
        preferences.tocsr()[customer_indices, product_indices] > 0,
    )


def has_both_labels(history: History) -> bool:
    """Return whether a sample of pairs can be expected to contain positives and negatives."""
    bought_counts = np.diff(history.bought.indptr)
    return bool(
        len(history.purchases) >= _MIN_PURCHASE_COUNT
        and (bought_counts * (1 - bought_counts / history.shape[1])).sum()
        >= _MIN_EXPECTED_NEGATIVE_COUNT
    )
