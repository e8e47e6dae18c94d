"""Weighted matrix factorization for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative

from recsys.core.arrays import FloatArray, IntArray
from recsys.kernels.jit import kernel
from recsys.kernels.simd import (
    Lanes,
    allocate_aligned_matrix,
    dot,
    get_lanes,
    load_row,
    prefetch_row,
    store_row,
    zeros,
)
from recsys.kernels.threads import map_parallel, split_rows
from recsys.kernels.top_k import CsrArrays, to_csr_arrays
from recsys.models.base import DivergedError, Estimator, recommend_top_k

_CG_STEP_COUNT = 2  # conjugate gradient steps per iteration, warm-started from the previous one
_FOLD_IN_CG_STEP_COUNT = 16  # higher, because fold-in starts from the zero vector
# A smaller squared residual is rounding error, and another step would divide 0 by 0.
_SQUARED_RESIDUAL_TOLERANCE = 1e-12
# Relative to the Gram matrix's trace. It exceeds rounding error, so a Cholesky factor exists.
_MIN_RELATIVE_L2 = 1e-6
_INITIAL_STD = 0.01  # small, so that the data soon dominate the random initialization
_SOLVER_CHUNK_ROWS = 512  # rows per task, sized to stay in the CPU cache
_BLAS_CHUNK_ROWS = 4096  # larger, because a matrix product does less work per row
_PREFETCH_DISTANCE = 12  # stored entries between a prefetch and its use, to hide memory latency


@dataclass(eq=False, repr=False, kw_only=True)
class ImplicitALS(TransformerMixin, Estimator):  # type: ignore[misc]
    """Weighted matrix factorization of counts, such as purchases, by alternating least squares.

    Preference is 1 where a count r is above 0 and 0 elsewhere, weighted by a confidence that
    increases with r.

    Parameters
    ----------
    n_factors : int, default=64
        The number of latent factors.
    n_iter : int, default=10
        The number of iterations, each of which solves for customers and then products.
    alpha : float, default=10.0
        How fast confidence grows.
    confidence : {"linear", "log"}, default="log"
        `1 + alpha * r`, or `1 + alpha * log(1 + r)`.
    l2 : float, default=30.0
        The L2 penalty on the vectors. A small minimum applies, so that `l2=0` is solvable.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_customers, n_factors)
        The customers' vectors.
    components_ : ndarray of shape (n_factors, n_products)
        The products' vectors.

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1], [1, 0, 0, 0]]
    >>> model = ImplicitALS(n_factors=2, l2=1).fit(X)
    >>> model.recommend(1, exclude=X)[-1].tolist()
    [1]
    """

    n_factors: int = 64
    n_iter: int = 10
    alpha: float = 10.0
    confidence: Literal["linear", "log"] = "log"
    l2: float = 30.0
    random_state: int | None = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a vector for each customer and product.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_customers, n_products)
            Non-negative counts.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        extra_confidence = self._compute_extra_confidence(X, reset=True)
        rng = np.random.default_rng(self.random_state)
        by_customer = to_csr_arrays(extra_confidence)
        by_product = to_csr_arrays(extra_confidence.tocsc())
        customer_factors = allocate_aligned_matrix(extra_confidence.shape[0], self.n_factors)
        product_factors = allocate_aligned_matrix(extra_confidence.shape[1], self.n_factors)
        initial_std = np.float32(_INITIAL_STD)
        product_factors += rng.standard_normal(product_factors.shape, np.float32) * initial_std
        for _ in range(self.n_iter):
            self._update_factors(by_customer, customer_factors, product_factors)
            self._update_factors(by_product, product_factors, customer_factors)
        self.embedding_ = customer_factors
        self.components_ = product_factors.T
        return self

    def transform(self, X: Any) -> FloatArray:
        """Solve for the customer vectors of `X`, with the product vectors fixed.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_products)
            Counts per customer. The customers need not have been seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
        """
        check_is_fitted(self)
        whitened, _, from_whitened = whiten_factors(
            np.ascontiguousarray(self.components_.T), self.l2
        )
        extra_confidence = self._compute_extra_confidence(X, reset=False)

        def fold_in_chunk(row_indices: IntArray) -> FloatArray:
            solutions = fold_in_rows(
                extra_confidence[row_indices], whitened, _FOLD_IN_CG_STEP_COUNT
            )
            return np.asarray(solutions @ from_whitened)

        chunks = split_rows(np.arange(extra_confidence.shape[0]), _SOLVER_CHUNK_ROWS)
        return np.concatenate(map_parallel(fold_in_chunk, chunks))

    def scores(self, X: Any) -> FloatArray:
        """Score every product for each row.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_products)
            Counts per customer. The customers need not have been seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_products)
        """
        return np.asarray(self.transform(X) @ self.components_)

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
        return recommend_top_k(self.embedding_, self.components_.T, count, exclude)

    def _compute_extra_confidence(self, X: Any, reset: bool) -> Any:
        """Return each entry's confidence minus the baseline of 1, as a CSR matrix."""
        if self.confidence not in ("linear", "log"):
            raise ValueError(f"confidence must be 'linear' or 'log', got {self.confidence!r}.")
        matrix = self._validate_sparse_input(X, reset)
        check_non_negative(matrix, "ImplicitALS")
        matrix.eliminate_zeros()
        strengths = np.log1p(matrix.data) if self.confidence == "log" else matrix.data
        matrix.data = np.float32(self.alpha) * strengths
        return matrix

    def _update_factors(
        self, extra_confidence: CsrArrays, factors: FloatArray, fixed_factors: FloatArray
    ) -> None:
        """Update `factors` in place by least squares, given the other side's `fixed_factors`."""
        whitened, to_whitened, from_whitened = whiten_factors(fixed_factors, self.l2)
        lanes = get_lanes(self.n_factors)

        def solve_chunk(first_row: int) -> None:
            chunk = factors[first_row : first_row + _SOLVER_CHUNK_ROWS]
            solutions = chunk @ to_whitened
            _run_conjugate_gradient(
                extra_confidence, first_row, solutions, whitened, _CG_STEP_COUNT, lanes
            )
            np.matmul(solutions, from_whitened, out=chunk)

        map_parallel(solve_chunk, range(0, len(factors), _SOLVER_CHUNK_ROWS))
        if not np.isfinite(factors).all():
            raise DivergedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def whiten_factors(vectors: FloatArray, l2: float) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Transform `vectors` to the basis in which their regularized Gram matrix is the identity.

    Conjugate gradient converges in a few steps in that basis. Return the whitened vectors, and the
    matrices that map the other side's vectors to that basis and back, all float32.
    """
    partial_grams = map_parallel(
        lambda chunk: chunk.T @ chunk, split_rows(vectors, _BLAS_CHUNK_ROWS)
    )
    gram = np.sum(partial_grams, axis=0, dtype=float)
    if not np.isfinite(gram).all():
        raise DivergedError
    penalty = max(l2, _MIN_RELATIVE_L2 * max(1, gram.trace()))
    cholesky_factor = np.linalg.cholesky(gram + penalty * np.eye(len(gram)))
    to_whitened = cholesky_factor.astype(np.float32)
    from_whitened = np.linalg.inv(cholesky_factor).astype(np.float32)
    whitened = allocate_aligned_matrix(*vectors.shape)
    input_chunks = split_rows(vectors, _BLAS_CHUNK_ROWS)
    output_chunks = split_rows(whitened, _BLAS_CHUNK_ROWS)
    map_parallel(
        lambda chunks: np.matmul(chunks[0], from_whitened.T, out=chunks[1]),
        zip(input_chunks, output_chunks, strict=True),
    )
    return whitened, to_whitened, from_whitened


def fold_in_rows(
    extra_confidence: Any, whitened_factors: FloatArray, step_count: int
) -> FloatArray:
    """Solve for the vector of each row of the sparse `extra_confidence`, in the whitened basis."""
    solutions = np.zeros((extra_confidence.shape[0], whitened_factors.shape[1]), np.float32)
    whitened_factors = np.ascontiguousarray(whitened_factors, np.float32)
    _run_conjugate_gradient(
        to_csr_arrays(extra_confidence),
        0,
        solutions,
        whitened_factors,
        step_count,
        get_lanes(whitened_factors.shape[1]),
    )
    return solutions


@kernel
def _run_conjugate_gradient(
    extra_confidence: CsrArrays,
    first_row: int,
    solutions: FloatArray,
    fixed_factors: FloatArray,
    step_count: int,
    lanes: Lanes,
) -> None:
    """Solve (I + sum c y y') x = sum (1 + c) y for each row, where c is its extra confidence.

    `solutions` holds the initial x of the rows from `first_row` on, and is updated in place.
    """
    row_offsets, columns, confidence = extra_confidence
    last_entry = np.uint64(len(columns) - 1)

    def apply_operator(row: int, vector: Any, target: Any) -> Any:
        """Return the left-hand side at `vector`, minus `target` times the right-hand side."""
        total = vector
        for entry in range(np.uint64(row_offsets[row]), np.uint64(row_offsets[row + 1])):
            prefetch_row(
                fixed_factors, columns[min(entry + np.uint64(_PREFETCH_DISTANCE), last_entry)]
            )
            y = load_row(fixed_factors, columns[entry], lanes)
            c = confidence[entry]
            total = total + y * (c * (dot(y, vector) - target) - target)
        return total

    for i in range(len(solutions)):
        row = first_row + i
        if row_offsets[row] == row_offsets[row + 1]:
            store_row(solutions, i, zeros(lanes))
            continue
        solution = load_row(solutions, i, lanes)
        residual = apply_operator(row, solution, np.float32(1)) * np.float32(-1)
        direction = residual
        squared_residual = dot(residual, residual)
        for _ in range(step_count):
            if squared_residual < _SQUARED_RESIDUAL_TOLERANCE:
                break
            mapped_direction = apply_operator(row, direction, np.float32(0))
            step_size = squared_residual / dot(direction, mapped_direction)
            solution += direction * step_size
            residual = residual - mapped_direction * step_size
            previous_squared_residual = squared_residual
            squared_residual = dot(residual, residual)
            direction = residual + direction * (squared_residual / previous_squared_residual)
        store_row(solutions, i, solution)
