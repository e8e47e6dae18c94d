"""EASE: a linear model of each product from the customer's others."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from recsys import models
from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.kernels import top_k
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scores import Eligibility, Scores, TopK


class EASE(Recommender):
    """A ridge regression of each product on the customer's other products.

    Parameters
    ----------
    l2 : float, default 60
        The L2 penalty.
    half_life : float, default 60
        The half-life of an event's weight, in days.
    max_products : int, default 3000
        The number of most popular products to model. The cost is cubic in this number.

    Examples
    --------
    >>> model = recsys.EASE(l2=100).fit(history)
    """

    group = "other_customers"
    needs = "the events of known customers"
    space = {"l2": (5.0, 2000.0), "half_life": (7.0, 365.0)}

    l2: PositiveFloat = 60
    half_life: PositiveFloat = 60
    max_products: PositiveInt = 3000

    def is_applicable(self, history: History) -> bool:
        return len(history.events.interactions) > 0

    def fit_scorer(self, history: History) -> Scorer:
        interest = history.strength(self.half_life).log1p()
        model = models.EASE(l2=self.l2, max_products=self.max_products).fit(interest)
        return EASEScorer(model.kept_.astype(np.int32), model.weights_, self.half_life)


@dataclass(frozen=True)
class EASEScorer(Scorer):
    product_indices: IntArray  # the modelled products, which index both axes of `weights`
    weights: FloatArray
    half_life: float

    def score(self, customers: CustomerHistory) -> Scores:
        interest = customers.strength(self.half_life).log1p()[:, self.product_indices]
        column_by_product = np.full(customers.shape[1], -1)
        column_by_product[self.product_indices] = np.arange(len(self.product_indices))
        return _EASEScores(interest @ self.weights, self.product_indices, column_by_product)


@dataclass(frozen=True)
class _EASEScores(Scores):
    scores: FloatArray  # shape (customer_count, len(product_indices))
    product_indices: IntArray
    column_by_product: IntArray  # each product's column in `scores`, or -1

    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        is_candidate = (self.scores > 0) & eligibility.product_mask[self.product_indices]
        scores = np.where(is_candidate, self.scores, -np.inf)
        top_products, top_scores = top_k.select_from_scores(
            scores, self.product_indices, eligibility.excluded_pairs.sparsity_pattern, k
        )
        return TopK(top_products, top_scores, len(self.column_by_product))

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        columns = self.column_by_product[pairs.products]
        return np.where(columns >= 0, self.scores[pairs.row_indices, columns], 0)
