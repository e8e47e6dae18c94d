"""Products that the same customers choose, by cosine similarity."""

from pydantic import PositiveFloat, PositiveInt

from recsys.data.history import History
from recsys.kernels.similarity import find_neighbours, normalize_rows, prune_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scorers import ItemScorer

_MAX_PRODUCTS_PER_CUSTOMER = 200  # the cost is quadratic in this


class SimilarProducts(Recommender):
    """Products that the same customers choose, by cosine similarity.

    Parameters
    ----------
    neighbours : int, default 50
        The number of neighbours to keep for each product.
    half_life : float, default 60
        The half-life of an event's weight in the similarity, in days.
    recent_half_life : float, default 21
        The half-life of the weight of the customer's own events, in days.

    Examples
    --------
    >>> model = recsys.SimilarProducts().fit(history)
    """

    group = "other_customers"
    space = {"neighbours": (10, 300), "half_life": (7.0, 365.0), "recent_half_life": (3.0, 180.0)}

    neighbours: PositiveInt = 50
    half_life: PositiveFloat = 60
    recent_half_life: PositiveFloat = 21

    def fit_scorer(self, history: History) -> Scorer:
        interest = prune_rows(history.strength(self.half_life).log1p(), _MAX_PRODUCTS_PER_CUSTOMER)
        product_profiles = normalize_rows(interest.T.tocsr(), 2)
        similarities = find_neighbours(
            product_profiles, product_profiles.T.tocsr(), self.neighbours
        )
        return ItemScorer(similarities, self.recent_half_life)
