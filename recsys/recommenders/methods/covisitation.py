"""Products recently adopted by customers who interacted with the same products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from recsys.core.arrays import FloatArray
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import EventArrays
from recsys.kernels import top_k
from recsys.kernels.similarity import find_neighbours, prune_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scores import Scores, SparseScores

_MAX_PRODUCTS_PER_CUSTOMER = 50  # the cost is quadratic in this
_MIN_RECENCY_WEIGHT = 0.2  # lower bound on the weight of an old product in a history
# Applied to a source product's total weight, so that best-sellers do not dominate the transitions.
_POPULARITY_DAMPING_EXPONENT = 0.75


class Covisitation(Recommender):
    """Products recently adopted by customers who interacted with the same products.

    Unlike `SimilarProducts`, it is asymmetric: it links a product, however old the interaction,
    to the products that its customers have recently interacted with for the first time.

    Parameters
    ----------
    neighbours : int, default 100
        The number of neighbours to keep for each product.
    half_life : float, default 45
        The half-life of the weight of a customer's first event with a product, in days.
    memory : float, default 50
        The days before the customer's last visit at which a product's weight has half decayed.

    Examples
    --------
    >>> model = recsys.Covisitation(half_life=14).fit(history)
    """

    group = "other_customers"
    space = {"neighbours": (10, 300), "half_life": (3.0, 180.0), "memory": (3.0, 365.0)}

    neighbours: PositiveInt = 100
    half_life: PositiveFloat = 45
    memory: PositiveFloat = 50

    def fit_scorer(self, history: History) -> Scorer:
        events = history.events.interactions
        histories = _build_history_matrix(events, self.memory)
        adoptions = _build_top_interest_matrix(
            events, events.compute_decay(self.half_life)[events.pair_first_indices]
        )
        # Down-weight very active customers, whose individual interactions are less informative.
        adoptions = sparse.diags_array(np.diff(histories.indptr).clip(1) ** -0.5) @ adoptions
        customers_by_product = histories.T.tocsr()
        popularity = customers_by_product @ adoptions.sum(axis=1)
        damping = (popularity + 1) ** -_POPULARITY_DAMPING_EXPONENT
        customers_by_product = sparse.diags_array(damping) @ customers_by_product
        return CovisitationScorer(
            self.memory, find_neighbours(customers_by_product, adoptions, self.neighbours)
        )


@dataclass(frozen=True)
class CovisitationScorer(Scorer):
    half_life: float
    transition_weights: Any  # sparse, shape (product_count, product_count)

    def score(self, customers: CustomerHistory) -> Scores:
        histories = _build_history_matrix(customers.events.interactions, self.half_life)
        return SparseScores(
            top_k.to_csr_arrays(histories), top_k.to_csr_arrays(self.transition_weights)
        )


def _build_history_matrix(events: EventArrays, memory: float) -> Any:
    """Build customer-by-product weights that decay with time before the customer's last visit."""
    age_days = events.age_days[events.pair_last_indices]
    days_before_last_visit = age_days + events.pairs.compute_row_max(-age_days)
    return _build_top_interest_matrix(
        events,
        _MIN_RECENCY_WEIGHT + (1 - _MIN_RECENCY_WEIGHT) / (1 + days_before_last_visit / memory),
    )


def _build_top_interest_matrix(events: EventArrays, weights: FloatArray) -> Any:
    """Build a customer-by-product matrix of interest (capped at 1) times `weights`, pruned."""
    interest = events.sum_by_pair(events.compute_interest()).clip(max=1)
    return prune_rows(events.pairs.to_matrix(interest * weights), _MAX_PRODUCTS_PER_CUSTOMER)
