"""Products that the customer viewed, carted or bought, followed by related products."""

from pydantic import PositiveFloat
from scipy import sparse

from recsys.data.history import History
from recsys.kernels.similarity import normalize_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.methods.look_alikes import LookAlikes
from recsys.recommenders.methods.similar_products import SimilarProducts
from recsys.recommenders.scorers import ItemScorer

_SELF_WEIGHT = 2  # a related product's weight is at most 1 per method


class Interests(Recommender):
    """Products that the customer viewed, carted or bought, followed by related products.

    It replaces the ranker while a shop that logs views has too little history to train one.

    Parameters
    ----------
    half_life : float, default 10
        The half-life of the weight of the customer's events, in days.

    Examples
    --------
    >>> model = recsys.Interests().fit(history)
    """

    group = "own_history"
    space = {"half_life": (1.0, 120.0)}

    half_life: PositiveFloat = 10

    def fit_scorer(self, history: History) -> Scorer:
        weights = _SELF_WEIGHT * sparse.eye_array(history.shape[1], format="csr")
        for method in (SimilarProducts(), LookAlikes()):
            if method.is_applicable(history):
                weights += normalize_rows(method.fit_cached(history).weights, 2)
        return ItemScorer(weights, self.half_life)
