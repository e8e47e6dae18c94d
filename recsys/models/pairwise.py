"""Pairwise ranking models, trained with the triplet loss -log sigmoid(positive - negative)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import assert_all_finite, check_consistent_length, check_is_fitted

from recsys.core.arrays import FloatArray, IntArray
from recsys.kernels.jit import kernel
from recsys.kernels.threads import prefetch_items
from recsys.kernels.top_k import CsrArrays, to_csr_arrays
from recsys.models.base import Estimator, recommend_top_k
from recsys.models.fm.base import BaseFM
from recsys.models.fm.sgd import INITIAL_STD, FMParameters, Loss, TrainingRows

# Triplets that share one update of the customer's vector. A larger value is faster but less
# accurate.
_TRIPLETS_PER_GROUP = 8
# Copies of an average product in the negative pool. A larger value follows popularity more closely.
_MEAN_POOL_COPIES = 8
_MAX_SAMPLING_ATTEMPTS = 16  # per negative; bounded, as every product may be a positive


@dataclass(eq=False, repr=False, kw_only=True)
class FMRanker(BaseFM):
    """A factorization machine that ranks the rows of each group by their targets.

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    n_iter : int, default=30
        The number of epochs. Each compares every row with a lower-target row of its group.
    l2 : float or dict, default=3.0
        The L2 penalty, or a dict of penalties by field name.
    learning_rate : float, default=0.3
        AdaGrad's step size.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. None means a single field.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    intercepts_, weights_, factors_ : ndarray
        With a first axis of length 1: the intercept, and each feature's weight and vector.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The vectors, in the order of `get_feature_names()`.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = FMRanker().fit(X, [5, 1, 2, 4] * 25, groups=X.user)
    >>> X[:4].assign(score=model.predict(X[:4])).groupby("user").score.idxmax().to_dict()
    {'ann': 0, 'bob': 3}
    """

    n_factors: int = 16
    n_iter: int = 30
    l2: float | Mapping[str, float] = 3.0
    learning_rate: float = 0.3
    fields: Any = None
    random_state: int | None = 0

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn to order the rows of each group.

        Parameters
        ----------
        X : DataFrame, or array or sparse matrix of shape (n_rows, n_features)
            Each column of a DataFrame is a field, encoded by `FieldEncoder`.
        y : array-like of shape (n_rows,)
            Higher is better. Only the order within a group matters.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, such as its customer. None means a single group.

        Returns
        -------
        self
        """
        rows = self._fit_transform_input(X, y)
        rng = np.random.default_rng(self.random_state)
        if y is None:
            raise ValueError("FMRanker requires y to be passed, but the target y is None.")
        check_consistent_length(rows, y, groups)
        order, group_starts, tie_starts = _sort_by_group_and_target(y, groups)
        positive_candidates = np.flatnonzero(tie_starts > group_starts)
        if not len(positive_candidates):
            raise ValueError("There is nothing to rank: y has only one class within each group.")
        parameters = FMParameters.create_random(rows.shape[1], self.n_factors, INITIAL_STD, rng)
        penalties = self._compute_sgd_penalties(rows)
        for _ in range(self.n_iter):
            positives = rng.permutation(positive_candidates)
            negatives = rng.integers(group_starts[positives], tie_starts[positives])
            row_order = order[np.column_stack([positives, negatives]).ravel()]
            parameters.train_epoch(
                TrainingRows.from_matrix(rows, row_order, np.zeros(len(row_order)), 2),
                Loss.SOFTMAX,
                self.learning_rate,
                penalties,
            )
        self._store_sgd_parameters(parameters, rows.count_nonzero(axis=0))
        return self

    def predict(self, X: Any) -> FloatArray:
        """Score each row. Scores are comparable only within a group.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return np.asarray(self._score_draws(self._transform_input(X))[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class TripletMF(Estimator):
    """Matrix factorization that ranks a customer's liked products above all others.

    Negatives are drawn by popularity, because unpopular products are uninformative negatives.

    Parameters
    ----------
    n_factors : int, default=64
        The number of latent factors.
    n_iter : int, default=30
        The number of epochs. Each compares every positive entry with one negative.
    l2 : float, default=0.01
        The L2 penalty, applied at each step.
    learning_rate : float, default=0.7
        AdaGrad's step size.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_customers, n_factors)
        The customers' vectors.
    components_ : ndarray of shape (n_factors, n_products)
        The products' vectors.
    intercept_ : ndarray of shape (n_products,)
        Each product's score for a customer with no likes.

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1], [1, 0, 0, 0]]
    >>> model = TripletMF(n_factors=2).fit(X * 20)
    >>> sorted(model.recommend(2)[2].tolist())
    [2, 3]
    """

    n_factors: int = 64
    n_iter: int = 30
    l2: float = 0.01
    learning_rate: float = 0.7
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a vector for each customer and product.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_customers, n_products)
            A positive entry should outrank the row's missing and negative entries. An explicitly
            stored zero is neither a positive nor a negative.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        matrix = self._validate_sparse_input(X, reset=True)
        rng = np.random.default_rng(self.random_state)
        customer_count, product_count = matrix.shape
        parameters = FMParameters.create_random(
            customer_count + product_count, self.n_factors, INITIAL_STD, rng
        )
        blocks = sparse.eye_array(customer_count + product_count, format="csr")
        penalties = np.full(customer_count + product_count, self.l2)
        popularity = (matrix > 0).sum(axis=0) + 1
        copy_counts = np.ceil(_MEAN_POOL_COPIES * popularity / popularity.mean()).astype(int)
        negative_pool = np.repeat(np.arange(product_count, dtype=np.int32), copy_counts)

        def sample_epoch() -> TrainingRows:
            customer_indices, product_pairs = _sample_triplets(
                to_csr_arrays(matrix), product_count, negative_pool, rng
            )
            return TrainingRows.from_comparisons(
                blocks,
                customer_indices,
                (customer_count + product_pairs)[:, :, None],
                _TRIPLETS_PER_GROUP,
                rng,
            )

        for rows in prefetch_items(sample_epoch() for _ in range(self.n_iter)):
            parameters.train_epoch(rows, Loss.SOFTMAX, self.learning_rate, penalties)
        self.embedding_ = (
            parameters.factors[:customer_count] * ((matrix > 0).sum(axis=1) > 0)[:, None]
        )
        self.components_ = parameters.factors[customer_count:].T
        # The weights are log-odds relative to how often each product is drawn as a negative.
        sampling_correction = np.log(copy_counts / _MEAN_POOL_COPIES, dtype=np.float32)
        self.intercept_ = parameters.weights[customer_count:] + sampling_correction
        return self

    def scores(self, customers: Any) -> FloatArray:
        """Score every product for some of the customers in `fit`.

        Parameters
        ----------
        customers : array-like of int
            Row indices of the fitted matrix.

        Returns
        -------
        ndarray of shape (len(customers), n_products)
        """
        check_is_fitted(self)
        return np.asarray(self.embedding_[customers] @ self.components_ + self.intercept_)

    def recommend(self, count: int, exclude: Any = None) -> IntArray:
        """List the best products of each customer in `fit`.

        Parameters
        ----------
        count : int
            The length of each list.
        exclude : array or sparse matrix of shape (n_customers, n_products), default=None
            Products to exclude: the stored entries of a sparse matrix, or an array's non-zeros.

        Returns
        -------
        ndarray of shape (n_customers, count)
            Column indices, best first. A row with too few products left is padded with -1, with a
            warning. As an index, -1 means the last product, so keep only `row[row >= 0]`.
        """
        check_is_fitted(self)
        customer_vectors = np.column_stack([self.embedding_, np.ones(len(self.embedding_))])
        product_vectors = np.column_stack([self.components_.T, self.intercept_])
        return recommend_top_k(customer_vectors, product_vectors, count, exclude)


def _sort_by_group_and_target(y: Any, groups: Any) -> tuple[IntArray, IntArray, IntArray]:
    """Return the sort order, and each sorted row's group start and tie start.

    A sorted row outranks the rows from its group start up to, but excluding, its tie start.
    """
    group_labels = 0 if groups is None else np.asarray(groups)
    table = pd.DataFrame({"group": group_labels, "y": np.asarray(y, float)})
    table = table.sort_values(["group", "y"])
    assert_all_finite(table.y, input_name="y")
    positions = np.arange(len(table))
    group_starts = positions - table.groupby("group").cumcount().to_numpy()
    tie_starts = positions - table.groupby(["group", "y"]).cumcount().to_numpy()
    return table.index.to_numpy(), group_starts, tie_starts


@kernel
def _sample_triplets(
    matrix: CsrArrays, column_count: int, negative_pool: IntArray, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Sample a negative from `negative_pool` for each positive entry of `matrix`.

    Return the row indices, and (positive column, negative column) pairs. An entry is skipped if
    `_MAX_SAMPLING_ATTEMPTS` draws find no negative.
    """
    row_offsets, columns, values = matrix
    row_indices = np.empty(len(columns), np.int32)
    pairs = np.empty((len(columns), 2), np.int32)
    excluded_for_row = np.full(column_count, -1, np.int32)
    count = 0
    for row in range(len(row_offsets) - 1):
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            if values[entry] >= 0:
                excluded_for_row[columns[entry]] = row
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            for _ in range(_MAX_SAMPLING_ATTEMPTS if values[entry] > 0 else 0):
                negative = negative_pool[int(rng.random() * len(negative_pool))]
                if excluded_for_row[negative] != row:
                    row_indices[count] = row
                    pairs[count, 0] = columns[entry]
                    pairs[count, 1] = negative
                    count += 1
                    break
    return row_indices[:count], pairs[:count]
