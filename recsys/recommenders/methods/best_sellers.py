"""Products ranked by their time-decayed number of buyers."""

from pydantic import PositiveFloat

from recsys.data.history import History
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scorers import ProductScorer

_TIE_BREAK_WEIGHT = 1e-4  # of attention, relative to one buyer


class BestSellers(Recommender):
    """Products ranked by their time-decayed number of buyers.

    Parameters
    ----------
    half_life : float, default 7
        The half-life of a purchase's weight, in days.

    Examples
    --------
    >>> model = recsys.BestSellers(half_life=14).fit(history)
    """

    group = "product"
    space = {"half_life": (1.0, 120.0)}

    half_life: PositiveFloat = 7

    def fit_scorer(self, history: History) -> Scorer:
        # Views and carts only break ties, which are common in a new shop.
        scores = history.popularity(self.half_life)
        scores = scores + _TIE_BREAK_WEIGHT * history.attention(self.half_life)
        return ProductScorer(scores / (scores.sum() or 1))
