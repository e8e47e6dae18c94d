"""Products that the customer recently viewed, or added to the wishlist or cart."""

from dataclasses import dataclass

from pydantic import PositiveFloat

from recsys.core.columns import EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import INTEREST_WEIGHTS
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scores import MatrixScores, Scores


class RecentlyViewed(Recommender):
    """Products that the customer recently viewed, or added to the wishlist or cart.

    Parameters
    ----------
    half_life : float, default 10
        The half-life of an event's weight, in days.

    Examples
    --------
    >>> model = recsys.RecentlyViewed().fit(history)
    """

    group = "own_history"
    needs = "the views, wishes or carts"
    own_products_only = True
    space = {"half_life": (1.0, 120.0)}

    half_life: PositiveFloat = 10

    def is_applicable(self, history: History) -> bool:
        return bool((history.events.interactions.kind < EventKind.PURCHASE).any())

    def fit_scorer(self, history: History) -> Scorer:
        return RecentlyViewedScorer(self.half_life)


@dataclass(frozen=True)
class RecentlyViewedScorer(Scorer):
    half_life: float

    def score(self, customers: CustomerHistory) -> Scores:
        event_weights = {
            kind: weight for kind, weight in INTEREST_WEIGHTS.items() if kind < EventKind.PURCHASE
        }
        return MatrixScores(
            customers.events.interactions.compute_strength(self.half_life, event_weights)
        )
