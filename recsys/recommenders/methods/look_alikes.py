"""Products whose attributes and name tokens resemble those in the customer's history."""

from typing import Any

from pydantic import PositiveFloat, PositiveInt

from recsys.core.cache import cached
from recsys.data.history import History
from recsys.data.history.history import DEMAND_HALF_LIFE_DAYS
from recsys.kernels.similarity import find_neighbours, prune_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.cold_start import estimate_attention
from recsys.recommenders.product_terms import build_tfidf_matrix
from recsys.recommenders.scorers import ItemScorer

_MAX_PRODUCTS_PER_TERM = 100  # per term, only the products with the most attention are candidates


class LookAlikes(Recommender):
    """Products whose attributes and name tokens resemble those in the customer's history.

    Parameters
    ----------
    neighbours : int, default 30
        The number of neighbours to keep for each product.
    half_life : float, default 60
        The half-life of an event's weight, in days.

    Examples
    --------
    >>> model = recsys.LookAlikes().fit(history)
    """

    group = "resemblance"
    needs = "the product names or attributes"
    space = {"neighbours": (5, 100), "half_life": (7.0, 365.0)}

    neighbours: PositiveInt = 30
    half_life: PositiveFloat = 60

    def is_applicable(self, history: History) -> bool:
        return bool(build_tfidf_matrix(history).nnz)

    def fit_scorer(self, history: History) -> Scorer:
        similarities = compute_content_similarities(history, self.neighbours).copy()
        attention = estimate_attention(history, DEMAND_HALF_LIFE_DAYS)
        similarities.data = similarities.data**2 * attention[similarities.indices] ** 0.5
        return ItemScorer(similarities, self.half_life)


@cached
def compute_content_similarities(history: History, neighbour_count: int) -> Any:
    """Return a sparse matrix of each product's TF-IDF similarity to its nearest neighbours."""
    terms = build_tfidf_matrix(history)
    inverted_index = terms.T.tocsr()
    attention = estimate_attention(history, DEMAND_HALF_LIFE_DAYS)
    attention_by_term = inverted_index.sign().multiply(attention).tocsr()
    retained_mask = prune_rows(attention_by_term, _MAX_PRODUCTS_PER_TERM).sign()
    pruned_index = inverted_index.multiply(retained_mask).tocsr()
    return find_neighbours(terms, pruned_index, neighbour_count)
