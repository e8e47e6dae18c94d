"""Cluster customers, or products, and recommend by the cluster."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.preprocessing import normalize

from recsys import models
from recsys.core import columns as c
from recsys.core.arrays import FloatArray, IntArray
from recsys.core.serializable import Serializable
from recsys.data.history import CustomerHistory, History
from recsys.data.history.attributes import EntityAttributes
from recsys.kernels import top_k
from recsys.kernels.similarity import normalize_rows, prune_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.methods.als import ALS, ALSScorer
from recsys.recommenders.methods.category_favourites import CategoryFavourites, ProductGroupScorer
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Scores, SparseScores

_MAX_PRODUCTS_PER_SEGMENT = 1000
_MAX_ATTRIBUTE_CARDINALITY = 50  # attributes with more values are not used for clustering
_FACTOR_COUNT = 16  # of the ALS embeddings used for clustering
_ACTIVITY_HALF_LIFE_DAYS = 60
_PRIOR_RATING_COUNT = 10  # pseudo-count that shrinks a mean rating towards its prior


class Segments(Recommender):
    """Recommendations by k-means cluster of customers or products.

    Parameters
    ----------
    count : int, default 20
        The number of clusters.
    components : int, default 0
        If not 0, PCA first reduces attributes and behaviour to this many dimensions.
    cluster : {"customers", "products"}, default "customers"
        The entities to cluster.
    by : {"purchases", "rating"}, default "purchases"
        The signal that ranks products within a cluster.
    half_life : float, default 21
        The half-life of a purchase's weight, in days.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.Segments(count=5).fit(history)
    """

    group = "other_customers"
    needs = "the purchases or ratings"
    space = {"count": (2, 100), "components": [0, 4, 8, 16], "half_life": (3.0, 180.0)}

    count: PositiveInt = 20
    components: NonNegativeInt = 0
    cluster: Literal["customers", "products"] = "customers"
    by: Literal["purchases", "rating"] = "purchases"
    half_life: PositiveFloat = 21
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return bool(history.ratings.nnz if self.by == "rating" else len(history.purchases))

    def fit_scorer(self, history: History) -> Scorer:
        clustering = self._fit_clustering(history)
        if self.cluster == "products":
            membership = _encode_one_hot(clustering.model.labels_, clustering.model)
            if self.by == "purchases":
                return ProductGroupScorer.from_history(history, membership, CategoryFavourites())
            global_mean = float(history.ratings.data.mean())
            return SegmentRatingScorer(
                ProductVectors.from_history(history, membership.toarray()), global_mean
            )
        if self.by == "rating":
            return SegmentScorer(clustering, clustering.model.mean_ratings(history.ratings))
        purchases = history.purchases
        segment_purchases = clustering.model.totals(
            purchases.to_matrix(purchases.compute_decay(self.half_life)).log1p()
        )
        return SegmentScorer(
            clustering, prune_rows(normalize_rows(segment_purchases, 1), _MAX_PRODUCTS_PER_SEGMENT)
        )

    def report(self, history: History) -> dict[str, pd.DataFrame]:
        ids = history.customers if self.cluster == "customers" else history.products
        segments = self._fit_clustering(history).model.labels_
        return {"members": pd.DataFrame({c.KEY_COLUMNS[self.cluster]: ids, "segment": segments})}

    def _fit_clustering(self, history: History) -> Clustering:
        als_scorer = ALS(factors=_FACTOR_COUNT, seed=self.seed).fit_cached(history)
        axis = int(self.cluster == "customers")
        activity = np.log1p(history.strength(_ACTIVITY_HALF_LIFE_DAYS).sum(axis=axis), dtype=float)
        model = models.Segments(
            n_segments=self.count, n_components=self.components, random_state=self.seed
        )
        clustering = Clustering(model, als_scorer, activity.mean(), activity.std() or 1)
        if self.cluster == "customers":
            model.fit(clustering.build_customer_features(history))
        else:
            embeddings = als_scorer.product_vectors.vectors
            model.fit(
                clustering.build_features(embeddings, activity, history.catalogue, slice(None))
            )
        return clustering


@dataclass(frozen=True)
class Clustering(Serializable):
    """k-means on embeddings, activity and attributes, scaled so that embeddings count most."""

    model: models.Segments
    als_scorer: ALSScorer
    activity_mean: float
    activity_std: float

    def build_customer_features(self, customers: CustomerHistory) -> FloatArray:
        activity = np.log1p(customers.strength(_ACTIVITY_HALF_LIFE_DAYS).sum(axis=1))
        return self.build_features(
            self.als_scorer.embed(customers),
            activity,
            customers.customer_attributes,
            customers.attribute_rows,
        )

    def build_features(
        self,
        embeddings: FloatArray,
        activity: FloatArray,
        attributes: EntityAttributes,
        row_indices: Any,
    ) -> FloatArray:
        """Concatenate unit embeddings, standardized activity and low-cardinality attributes."""
        fields = [
            field
            for field in attributes.fields.values()
            if len(field.values) <= _MAX_ATTRIBUTE_CARDINALITY
        ]
        weight = 0.5 / max(1, len(fields)) ** 0.5
        attribute_features = [weight * field.matrix[row_indices].toarray() for field in fields]
        standardized_activity = (activity - self.activity_mean) / self.activity_std
        return np.column_stack(
            [normalize(embeddings), standardized_activity / 4, *attribute_features]
        )


class SegmentScorer(Scorer):
    """A scorer that gives each customer the scores of their nearest segment."""

    clustering: Clustering
    segment_scores: Any

    def __init__(self, clustering: Clustering, scores: Any) -> None:
        self.clustering = replace(clustering, model=copy(clustering.model))
        del self.clustering.model.labels_  # its size grows with the number of customers
        self.segment_scores = sparse.csr_array(scores)

    def score(self, customers: CustomerHistory) -> Scores:
        model = self.clustering.model
        membership = _encode_one_hot(
            model.predict(self.clustering.build_customer_features(customers)), model
        )
        return SparseScores(
            top_k.to_csr_arrays(membership), top_k.to_csr_arrays(self.segment_scores)
        )


@dataclass(frozen=True)
class SegmentRatingScorer(Scorer):
    """A scorer that gives each product the customer's smoothed mean rating of its segment."""

    membership_vectors: ProductVectors
    global_mean_rating: float

    def score(self, customers: CustomerHistory) -> Scores:
        ratings = customers.ratings
        membership = self.membership_vectors.vectors
        sums = ratings @ membership
        counts = ratings.astype(bool) @ membership
        smoothed_sums = sums.sum(axis=1) + _PRIOR_RATING_COUNT * self.global_mean_rating
        customer_means = smoothed_sums / (counts.sum(axis=1) + _PRIOR_RATING_COUNT)
        return self.membership_vectors.score_vectors(
            (sums + _PRIOR_RATING_COUNT * customer_means[:, None]) / (counts + _PRIOR_RATING_COUNT)
        )


def _encode_one_hot(segments: IntArray, model: models.Segments) -> Any:
    return sparse.eye_array(len(model.centres_), dtype=np.float32, format="csr")[segments]
