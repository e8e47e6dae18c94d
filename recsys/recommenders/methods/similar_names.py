"""Products whose names are semantically similar to those in the customer's history."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from sklearn.preprocessing import normalize

from recsys.core.arrays import FloatArray
from recsys.core.cache import cached
from recsys.data.history import CustomerHistory, History
from recsys.data.history.history import DEMAND_HALF_LIFE_DAYS
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.cold_start import estimate_attention
from recsys.recommenders.recent_products import build_recency_matrix, compute_half_life_events
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Scores
from recsys.recommenders.text_encoder import embed_texts


class SimilarNames(Recommender):
    """Products whose names are semantically similar to those in the customer's history.

    It needs the setting `catalogue.text_model`, and proposes nothing without it.

    Parameters
    ----------
    factors : int, default 128
        The number of principal components of the text embeddings to keep.
    popularity : float, default 0.05
        The weight of recent attention, which breaks ties between products with similar names.

    Examples
    --------
    >>> recsys.SimilarNames().is_applicable(history)
    False
    """

    group = "resemblance"
    needs = "the product names, or the setting catalogue.text_model,"
    space = {"factors": [32, 64, 128, 256], "popularity": (0.01, 1.0)}

    factors: PositiveInt = 128
    popularity: NonNegativeFloat = 0.05

    def is_applicable(self, history: History) -> bool:
        has_names = history.product_names[history.on_offer].notna().any()
        return bool(history.settings.catalogue.text_model and has_names and history.shape[0])

    def fit_scorer(self, history: History) -> Scorer:
        biases = self.popularity * np.log1p(estimate_attention(history, DEMAND_HALF_LIFE_DAYS))
        product_vectors = ProductVectors.from_history(
            history, compute_name_embeddings(history, self.factors), biases
        )
        return SimilarNamesScorer(
            product_vectors, compute_half_life_events(history.events.interactions)
        )


@cached
def compute_name_embeddings(history: History, factor_count: int) -> FloatArray:
    """Return centred, PCA-reduced unit vectors of the names; zero for an unnamed product."""
    has_name = history.product_names.notna().to_numpy()
    text_model = history.settings.catalogue.text_model
    embeddings = embed_texts(str(text_model), history.product_names[has_name].tolist())
    is_available = history.on_offer[has_name]  # only products on offer determine the mean and axes
    embeddings -= embeddings[is_available].mean(axis=0)
    scatter_matrix = embeddings[is_available].T @ embeddings[is_available]
    axes = np.linalg.eigh(scatter_matrix).eigenvectors[:, -factor_count:]
    vectors = np.zeros((len(has_name), axes.shape[1]), np.float32)
    vectors[has_name] = normalize(embeddings @ axes)
    return vectors


@dataclass(frozen=True)
class SimilarNamesScorer(Scorer):
    product_vectors: ProductVectors
    half_life_events: float

    def score(self, customers: CustomerHistory) -> Scores:
        return self.product_vectors.score_profiles(
            build_recency_matrix(customers.events.interactions, self.half_life_events)
        )
