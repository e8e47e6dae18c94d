"""The customer's past purchases, ranked by frequency and recency."""

from dataclasses import dataclass

from pydantic import PositiveFloat

from recsys.core.arrays import FloatArray
from recsys.data.history import CustomerHistory, History
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.recommenders.scores import MatrixScores, Scores


class BuyAgain(Recommender):
    """The customer's past purchases, ranked by frequency and recency.

    Parameters
    ----------
    half_life : float, default 60
        The half-life of a purchase's weight, in days.

    Examples
    --------
    >>> model = recsys.BuyAgain().fit(history)
    """

    group = "own_history"
    own_products_only = True
    space = {"half_life": (3.0, 730.0)}

    half_life: PositiveFloat = 60

    def fit_scorer(self, history: History) -> Scorer:
        return BuyAgainScorer(self.half_life, 1 + BestSellers().fit_cached(history).values)


@dataclass(frozen=True)
class BuyAgainScorer(Scorer):
    half_life: float
    tie_break_weights: FloatArray  # per product: 1 plus its best-seller share

    def score(self, customers: CustomerHistory) -> Scores:
        purchases = customers.purchases
        weights = (
            purchases.compute_decay(self.half_life) * self.tie_break_weights[purchases.product]
        )
        return MatrixScores(purchases.to_matrix(weights))
