"""Sparse nearest neighbours, computed without materializing all pairs."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys.core.arrays import IntArray
from recsys.kernels import top_k
from recsys.kernels.threads import map_parallel, split_rows


def normalize_rows(matrix: Any, order: int) -> Any:
    """Scale each row of a non-negative CSR `matrix` to unit L1 or L2 norm, by `order`."""
    norms = matrix.power(order).sum(axis=1) ** (1 / order)
    data = matrix.data / np.repeat(np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
    return sparse.csr_array(
        (data.astype(np.float32), matrix.indices.copy(), matrix.indptr), matrix.shape
    )


def compute_top_k_matmul(
    left: Any,
    right: top_k.CsrArrays,
    column_count: int,
    count: int,
    excluded_columns: IntArray | None = None,
) -> Any:
    """Return the `count` largest entries of each row of `left @ right`, as a CSR matrix.

    Each row omits the column `excluded_columns[row]`.
    """
    row_count = left.shape[0]
    excluded_indices = (
        np.zeros(0, np.int32) if excluded_columns is None else excluded_columns.astype(np.int32)
    )
    excluded = np.arange(row_count + 1) * (excluded_columns is not None), excluded_indices
    columns, values = top_k.select_from_sparse_matmul(
        top_k.to_csr_arrays(left), right, np.ones(column_count, bool), excluded, count
    )
    is_valid = columns >= 0
    indptr = np.concatenate([[0], is_valid.sum(axis=1).cumsum()]).astype(np.int32)
    return sparse.csr_array(
        (values[is_valid], columns[is_valid], indptr), (row_count, column_count)
    )


def find_neighbours(left: Any, right: Any, count: int) -> Any:
    """Return the `count` largest off-diagonal entries per row of the square `left @ right`."""
    right_arrays = top_k.to_csr_arrays(right)
    row_count = left.shape[0]
    parts = map_parallel(
        lambda rows: compute_top_k_matmul(left[rows], right_arrays, row_count, count, rows),
        split_rows(np.arange(row_count), 500),
    )
    return sparse.vstack(parts, "csr")


def prune_rows(matrix: Any, count: int) -> Any:
    """Return `matrix` with only the `count` largest positive entries of each row."""
    return compute_top_k_matmul(
        sparse.eye_array(matrix.shape[0], format="csr"),
        top_k.to_csr_arrays(matrix),
        matrix.shape[1],
        count,
    )
