"""The best-rated products."""

from recsys.data.history import History
from recsys.models.segments import compute_smoothed_mean_ratings
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scorers import ProductScorer


class MeanRating(Recommender):
    """The best-rated products. It needs ratings.

    Examples
    --------
    >>> model = recsys.MeanRating().fit(history)
    """

    group = "product"
    needs = "the ratings"

    def is_applicable(self, history: History) -> bool:
        return bool(history.ratings.nnz)

    def fit_scorer(self, history: History) -> Scorer:
        return ProductScorer(compute_smoothed_mean_ratings(history.ratings))
