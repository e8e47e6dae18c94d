"""Cluster rows with k-means, and aggregate purchases or ratings per cluster."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from recsys.core.arrays import FloatArray, IntArray
from recsys.models.base import Estimator

_PRIOR_RATING_COUNT = 10  # pseudo-count that shrinks a mean rating towards its prior


@dataclass(eq=False, repr=False, kw_only=True)
class Segments(Estimator):
    """A k-means clustering of rows, with per-cluster totals and mean ratings.

    Parameters
    ----------
    n_segments : int, default=20
        The number of clusters; capped at the number of rows.
    n_components : int or None, default=None
        If set, PCA first reduces the rows to this many dimensions.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The segment of each row in `fit`.
    centres_ : ndarray of shape (n_segments, n_dimensions)
        The clusters' centres, after any PCA.
    components_, mean_ : ndarray
        PCA's axes (none without it), and the features' means.

    Examples
    --------
    >>> model = Segments(n_segments=2).fit([[0.0], [0.1], [5.0], [5.1]])
    >>> spent = model.totals([1, 2, 30, 40])
    >>> spent[model.predict([[4.0]])].tolist()
    [70.0]
    """

    n_segments: int = 20
    n_components: int | None = None
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
            Features on comparable scales.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        points = self._validate_dense_input(X, reset=True)
        self.components_ = np.zeros((0, points.shape[1]), np.float32)
        self.mean_ = points.mean(axis=0)
        # Use one thread, because the order of a parallel reduction is not deterministic.
        with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
            if self.n_components and self.n_components < min(points.shape):
                pca = PCA(self.n_components, random_state=self.random_state)
                self.components_ = pca.fit(points).components_
            kmeans = KMeans(min(self.n_segments, len(points)), random_state=self.random_state)
            self.centres_ = kmeans.fit(self._apply_pca(points)).cluster_centers_
        self.labels_ = self.predict(X)
        return self

    def predict(self, X: Any) -> IntArray:
        """Find each row's nearest segment.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
            Features on comparable scales.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        check_is_fitted(self)
        points = self._apply_pca(self._validate_dense_input(X, reset=False))
        return np.asarray(
            (np.square(self.centres_).sum(axis=1) - 2 * points @ self.centres_.T).argmin(axis=1)
        )

    def totals(self, Y: Any) -> Any:
        """Sum Y's rows in each segment.

        Parameters
        ----------
        Y : array or sparse matrix of shape (n_rows, n_columns)
            A row for each row in `fit`.

        Returns
        -------
        array or sparse matrix of shape (n_segments, n_columns)
        """
        row_count = len(self.labels_)
        membership = sparse.csr_array(
            (np.ones(row_count, np.float32), (self.labels_, np.arange(row_count))),
            (len(self.centres_), row_count),
        )
        return membership @ Y

    def mean_ratings(self, ratings: Any) -> FloatArray:
        """Average each product's `ratings` per segment, shrunk towards the product's mean.

        Parameters
        ----------
        ratings : sparse matrix of shape (n_rows, n_products)
            A row for each row in `fit`. Only stored entries count.

        Returns
        -------
        ndarray of shape (n_segments, n_products)
        """
        ratings = sparse.csr_array(ratings)
        rating_indicators = ratings.copy()
        rating_indicators.data[:] = 1
        prior_count = _PRIOR_RATING_COUNT
        return np.asarray(
            (self.totals(ratings).toarray() + prior_count * compute_smoothed_mean_ratings(ratings))
            / (self.totals(rating_indicators).toarray() + prior_count)
        )

    def _validate_dense_input(self, X: Any, reset: bool) -> FloatArray:
        return np.asarray(self._validate_sparse_input(X, reset).toarray())

    def _apply_pca(self, points: FloatArray) -> FloatArray:
        return (points - self.mean_) @ self.components_.T if len(self.components_) else points


def compute_smoothed_mean_ratings(ratings: Any) -> FloatArray:
    """Return each column's mean of stored entries, shrunk towards the global mean."""
    counts = np.bincount(ratings.indices, minlength=ratings.shape[1])
    global_mean = ratings.data.mean() if ratings.nnz else 0
    return np.asarray(
        (ratings.sum(axis=0) + _PRIOR_RATING_COUNT * global_mean) / (counts + _PRIOR_RATING_COUNT)
    )
