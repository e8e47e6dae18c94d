"""Factorization machines for regression and classification, and matrix factorization."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_consistent_length

from recsys.core.arrays import FloatArray, IntArray
from recsys.kernels.threads import prefetch_items
from recsys.models.fm.sgd import INITIAL_STD, FMParameters, Loss, TrainingRows
from recsys.models.fm.supervised import BaseSupervisedFM
from recsys.models.targets import BinaryClassifierMixin, standardize_targets

# Rows that share one update of the customer's vectors. A larger value is faster but less accurate.
_ROWS_PER_GROUP = 32


class FMRegressor(RegressorMixin, BaseSupervisedFM):  # type: ignore[misc]
    """A second-order factorization machine for regression, such as of ratings.

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    solver : {"gibbs", "als", "sgd"}, default="gibbs"
        Gibbs sampling, alternating least squares, or AdaGrad.
    n_iter : int, default=200
        The number of passes over the rows.
    n_draws : int, default=100
        The maximum number of draws that "gibbs" averages, after a burn-in of 10% of `n_iter`.
    l2 : float or dict, default=10.0
        The L2 penalty, or a dict of penalties by field name. "gibbs" learns its own.
    learning_rate : float, default=0.2
        The step size of "sgd".
    biased : bool, default=True
        Whether to learn an intercept and linear weights.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. None means a single field.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    intercepts_, weights_, factors_ : ndarray
        For each draw: the intercept, and each feature's weight and vector.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The last draw's vectors, in the order of `get_feature_names()`.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = FMRegressor().fit(X, [5, 1, 2, 4] * 25)
    >>> model.predict(X[:4]).round().tolist()
    [5.0, 1.0, 2.0, 4.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a regressor to `X` and `y`.

        Parameters
        ----------
        X : DataFrame, or array or sparse matrix of shape (n_rows, n_features)
            Each column of a DataFrame is a field, encoded by `FieldEncoder`.
        y : array-like of shape (n_rows,)
            Finite numbers, on any scale.

        Returns
        -------
        self
        """
        rows = self._fit_transform_input(X, y)
        targets, mean, scale = standardize_targets(y)
        self._fit(rows, targets, Loss.SQUARED)
        self.intercepts_ = self.intercepts_.astype(float) * scale + mean
        self.weights_ *= scale
        self.factors_ *= np.sqrt(scale)
        return self

    def predict(self, X: Any) -> FloatArray:
        """Predict each row's target, averaged over the draws.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return np.asarray(self._score_draws(self._transform_input(X)).mean(axis=0))


class FMClassifier(BinaryClassifierMixin, BaseSupervisedFM):
    """A second-order factorization machine for two classes: probit, or logistic with "sgd".

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    solver : {"gibbs", "als", "sgd"}, default="gibbs"
        Gibbs sampling, alternating least squares, or AdaGrad.
    n_iter : int, default=200
        The number of passes over the rows.
    n_draws : int, default=100
        The maximum number of draws that "gibbs" averages, after a burn-in of 10% of `n_iter`.
    l2 : float or dict, default=10.0
        The L2 penalty, or a dict of penalties by field name. "gibbs" learns its own.
    learning_rate : float, default=0.2
        The step size of "sgd".
    biased : bool, default=True
        Whether to learn an intercept and linear weights.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. None means a single field.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    intercepts_, weights_, factors_ : ndarray
        For each draw: the intercept, and each feature's weight and vector.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The last draw's vectors, in the order of `get_feature_names()`.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = FMClassifier().fit(X, ["yes", "no", "no", "yes"] * 25)
    >>> model.predict(X[:4]).tolist()
    ['yes', 'no', 'no', 'yes']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a binary classifier to `X` and `y`.

        Parameters
        ----------
        X : DataFrame, or array or sparse matrix of shape (n_rows, n_features)
            Each column of a DataFrame is a field, encoded by `FieldEncoder`.
        y : array-like of shape (n_rows,)
            Labels of exactly two classes.

        Returns
        -------
        self
        """
        rows = self._fit_transform_input(X, y)
        self._fit(rows, self._encode_labels(y), Loss.LOGISTIC)
        return self

    def fit_pairs(self, customers: Any, products: Any, pairs: Any, y: Any) -> Self:
        """Fit with "sgd" on the rows `[customers[i], products[j]]`, for each pair (i, j).

        A customer's attributes are summed and updated once for several rows, which is much faster.

        Parameters
        ----------
        customers, products : sparse matrix
            A row of features for each customer, and for each product.
        pairs : array-like of int, of shape (n_pairs, 2)
            Row indices of a customer and a product.
        y : array-like of shape (n_pairs,)
            Labels of exactly two classes.

        Returns
        -------
        self
        """
        if self.solver != "sgd":
            raise ValueError(f"fit_pairs requires solver='sgd', got {self.solver!r}.")
        customer_count = customers.shape[0]
        rng = np.random.default_rng(self.random_state)
        blocks = self._fit_transform_input(sparse.block_diag([customers, products], "csr"))
        customer_rows, product_rows = _validate_pairs(pairs, y, (customer_count, products.shape[0]))
        # Sort by customer, in random order within each customer.
        order = np.argsort(
            customer_rows.astype(np.int64) << 32 | rng.integers(1 << 32, size=len(customer_rows))
        )
        customer_rows = customer_rows[order]
        product_rows = product_rows[order] + customer_count
        targets = self._encode_labels(y)[order]
        block_counts = np.bincount(
            np.append(customer_rows, product_rows), minlength=blocks.shape[0]
        )
        usage_counts = block_counts @ blocks.sign().power(2)
        block_indices = np.column_stack([product_rows, customer_rows + blocks.shape[0]])[:, None]
        blocks = _split_id_features(blocks, customer_count)
        parameters = FMParameters.create_random(blocks.shape[1], self.n_factors, INITIAL_STD, rng)
        penalties = self._get_field_penalties()[self.fields_] / np.maximum(1, usage_counts)
        epochs = (
            replace(
                TrainingRows.from_comparisons(
                    blocks, customer_rows, block_indices, _ROWS_PER_GROUP, rng
                ),
                targets=targets,
            )
            for _ in range(self.n_iter)
        )
        for rows in prefetch_items(epochs):
            parameters.train_epoch(rows, Loss.LOGISTIC, self.learning_rate, penalties, self.biased)
        self._store_sgd_parameters(parameters, usage_counts)
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Estimate each class's probability, averaged over the draws.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            Columns are in the order of `classes_`.
        """
        cdf = special.expit if self.solver == "sgd" else special.ndtr
        positive_probability = cdf(self._score_draws(self._transform_input(X))).mean(axis=0)
        return np.column_stack([1 - positive_probability, positive_probability])


class CategoricalFMRegressor(FMRegressor):
    """An `FMRegressor` that also learns a weight for the interactions of each pair of fields.

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    solver : {"gibbs", "als"}, default="gibbs"
        Gibbs sampling, or alternating least squares.
    n_iter : int, default=200
        The number of passes over the rows.
    n_draws : int, default=100
        The maximum number of draws that "gibbs" averages, after a burn-in of 10% of `n_iter`.
    l2 : float or dict, default=10.0
        The L2 penalty, or a dict of penalties by field name. "gibbs" learns its own.
    learning_rate : float, default=0.2
        Unused, because the "sgd" solver is not supported.
    biased : bool, default=True
        Whether to learn an intercept and linear weights.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. None means a single field.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    couplings_ : ndarray of shape (n_draws, n_fields, n_fields)
        The weight of each pair of fields. To compare pairs, use `field_pair_importance`.
    intercepts_, weights_, factors_ : ndarray
        For each draw: the intercept, and each feature's weight and vector.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The last draw's vectors, in the order of `get_feature_names()`.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = CategoricalFMRegressor().fit(X, [5, 1, 2, 4] * 25)
    >>> model.predict(X[:4]).round().tolist()
    [5.0, 1.0, 2.0, 4.0]
    """

    _has_couplings = True


class CategoricalFMClassifier(FMClassifier):
    """An `FMClassifier` that also learns a weight for the interactions of each pair of fields.

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    solver : {"gibbs", "als"}, default="gibbs"
        Gibbs sampling, or alternating least squares.
    n_iter : int, default=200
        The number of passes over the rows.
    n_draws : int, default=100
        The maximum number of draws that "gibbs" averages, after a burn-in of 10% of `n_iter`.
    l2 : float or dict, default=10.0
        The L2 penalty, or a dict of penalties by field name. "gibbs" learns its own.
    learning_rate : float, default=0.2
        Unused, because the "sgd" solver is not supported.
    biased : bool, default=True
        Whether to learn an intercept and linear weights.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. None means a single field.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    couplings_ : ndarray of shape (n_draws, n_fields, n_fields)
        The weight of each pair of fields. To compare pairs, use `field_pair_importance`.
    intercepts_, weights_, factors_ : ndarray
        For each draw: the intercept, and each feature's weight and vector.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The last draw's vectors, in the order of `get_feature_names()`.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = CategoricalFMClassifier().fit(X, ["yes", "no", "no", "yes"] * 25)
    >>> model.predict(X[:4]).tolist()
    ['yes', 'no', 'no', 'yes']
    """

    _has_couplings = True


@dataclass(eq=False, repr=False, kw_only=True)
class MatrixFactorization(FMRegressor):
    """Matrix factorization of ratings: an FM with the fields "customer" and "product".

    X is two columns of ids, or their one-hot rows as a sparse matrix. Without biases, only the mean
    rating is added to the product of the vectors.

    Parameters
    ----------
    n_factors : int, default=32
        The number of latent factors.
    solver : {"gibbs", "als", "sgd"}, default="als"
        Gibbs sampling, alternating least squares, or AdaGrad.
    n_iter : int, default=30
        The number of passes over the rows.
    n_draws : int, default=100
        The maximum number of draws that "gibbs" averages, after a burn-in of 10% of `n_iter`.
    l2 : float or dict, default=12.0
        The L2 penalty, or a dict of penalties by field name. "gibbs" learns its own.
    learning_rate : float, default=0.2
        The step size of "sgd".
    biased : bool, default=True
        Whether to learn an intercept and linear weights.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. None means a single field.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    intercepts_, weights_, factors_ : ndarray
        For each draw: the intercept, and each feature's weight and vector.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The last draw's vectors, in the order of `get_feature_names()`.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.

    Examples
    --------
    >>> X = [["ann", "rye"], ["ann", "pie"], ["bob", "rye"], ["bob", "pie"]] * 25
    >>> model = MatrixFactorization(l2=1).fit(X, [5, 1, 2, 4] * 25)
    >>> model.predict([["ann", "rye"], ["bob", "rye"]]).round().tolist()
    [5.0, 2.0]
    """

    n_factors: int = 32
    solver: Literal["gibbs", "als", "sgd"] = "als"
    n_iter: int = 30
    l2: float | Mapping[str, float] = 12.0

    def _fit_transform_input(self, X: Any, y: Any = None) -> Any:
        return super()._fit_transform_input(_convert_to_id_frame(X), y)

    def _transform_input(self, X: Any) -> Any:
        return super()._transform_input(_convert_to_id_frame(X))


def _split_id_features(blocks: Any, customer_count: int) -> Any:
    """Move each customer's unshared features, such as an id, to a separate block at the end.

    These features occur rarely, so one update per group would underfit them.
    """
    id_blocks = blocks[:customer_count]
    is_unshared = id_blocks.count_nonzero(axis=0) == 1
    id_blocks.data *= is_unshared[id_blocks.indices]
    blocks.data[: id_blocks.nnz] -= id_blocks.data
    for matrix in (blocks, id_blocks):
        matrix.eliminate_zeros()
    return sparse.vstack([blocks, id_blocks], "csr")


def _validate_pairs(pairs: Any, y: Any, row_counts: tuple[int, int]) -> tuple[IntArray, IntArray]:
    """Validate `pairs` against `row_counts`, and return its two columns as int32."""
    indices = np.asarray(pairs)
    check_consistent_length(indices, y)
    if (
        indices.shape[1:] != (2,)
        or indices.dtype.kind not in "iu"
        or not ((indices >= 0) & (indices < row_counts)).all()
    ):
        raise ValueError(
            "pairs must have shape (n_pairs, 2), and hold integer row indices of a customer and "
            f"a product, below {row_counts[0]} and {row_counts[1]}."
        )
    return indices[:, 0].astype(np.int32), indices[:, 1].astype(np.int32)


def _convert_to_id_frame(X: Any) -> Any:
    if sparse.issparse(X):
        return X
    table = pd.DataFrame(X).convert_dtypes().astype("category")
    if table.shape[1] != 2:
        raise ValueError(f"X must have two columns of ids, got {table.shape[1]}.")
    return table.set_axis(["customer", "product"], axis=1)
