"""Content-based recommendation from product attributes and names."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from recsys.core.arrays import FloatArray
from recsys.data.history import CustomerHistory, History
from recsys.data.history.history import DEMAND_HALF_LIFE_DAYS
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.cold_start import estimate_attention
from recsys.recommenders.product_terms import build_tfidf_matrix
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Scores

EmbeddingLevel = Literal["product", "category"]


class Content(Recommender):
    """Content-based matching of product attributes and names to the customer's history.

    Parameters
    ----------
    factors : int, default 64
        The number of latent factors.
    level : {"product", "category"}, default "product"
        Whether a product has its own content embedding, or its category's.
    half_life : float, default 60
        The half-life of an event's weight, in days.
    popularity : float, default 0.1
        The weight of recent attention, which breaks ties between products with similar content.

    Examples
    --------
    >>> model = recsys.Content(factors=16).fit(history)
    """

    group = "resemblance"
    needs = "the product names, attributes or categories"
    space = {"factors": [16, 32, 64, 128], "half_life": (7.0, 365.0), "popularity": (0.01, 1.0)}

    factors: PositiveInt = 64
    level: EmbeddingLevel = "product"
    half_life: PositiveFloat = 60
    popularity: NonNegativeFloat = 0.1

    def is_applicable(self, history: History) -> bool:
        has_level = self.level == "product" or history.category_field is not None
        return has_level and build_tfidf_matrix(history).nnz > 0 and history.shape[0] > 0

    def fit_scorer(self, history: History) -> Scorer:
        embeddings = compute_content_embeddings(history, self.factors, self.level)
        biases = self.popularity * np.log1p(estimate_attention(history, DEMAND_HALF_LIFE_DAYS))
        return ContentScorer(
            ProductVectors.from_history(history, embeddings, biases), self.half_life
        )


@dataclass(frozen=True)
class ContentScorer(Scorer):
    product_vectors: ProductVectors
    half_life: float

    def score(self, customers: CustomerHistory) -> Scores:
        return self.product_vectors.score_profiles(customers.strength(self.half_life).log1p())


def compute_content_embeddings(
    history: History, factor_count: int, level: EmbeddingLevel = "product"
) -> FloatArray:
    """Return a unit vector per product, by truncated SVD of the TF-IDF matrix.

    With `level="category"`, each product gets its category's vector.
    """
    terms = build_tfidf_matrix(history)
    available_terms = terms[history.on_offer]
    if not available_terms.nnz:
        return np.zeros((history.shape[1], 1), np.float32)
    component_count = min(factor_count, *available_terms.shape)
    components = randomized_svd(available_terms, component_count, n_iter=3, random_state=0)[2]
    vectors = normalize(terms @ components.T)
    if level == "category" and history.category_field:
        membership = history.category_field.matrix
        vectors = membership @ normalize(membership.T @ (vectors * history.on_offer[:, None]))
    return np.asarray(vectors, np.float32)
