"""Select the top k columns of each row of a matrix product, or compute given entries of it.

Sparse arguments are the arrays of a CSR matrix. Top-k results are int32 columns and float32
values, both of shape (row_count, count), best first and padded with column -1.
"""

from typing import Any

import numpy as np

from recsys.core.arrays import AnyArray, BoolArray, FloatArray, IntArray
from recsys.kernels.jit import inline_kernel, kernel
from recsys.kernels.simd import prefetch_row
from recsys.kernels.threads import map_parallel, split_rows

SparsityPattern = tuple[IntArray, IntArray]  # indptr, indices
CsrArrays = tuple[IntArray, IntArray, FloatArray]  # indptr, indices, data
_SCAN_CHUNK_SIZE = 32
_RELATIVE_TOLERANCE = 1e-4  # far more than a dot product's relative error
# The shape of one tile of a dense product, sized to fit the CPU cache.
_TILE_ROWS = 256
_TILE_COLUMNS = 768


def to_csr_arrays(matrix: Any) -> CsrArrays:
    """Return the arrays of `matrix` as int64, int32 and float32, so each kernel compiles once."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


@inline_kernel
def _insert_sorted(
    columns: IntArray, values: FloatArray, row: int, size: int, column: int, value: float
) -> int:
    """Insert into the sorted `row` of `size` entries, and return its new size.

    A full row drops its last entry. Ties keep their insertion order.
    """
    slot = np.uint64(min(size, columns.shape[1] - 1))  # unsigned is faster
    step = np.uint64(1)
    while slot > 0 and values[row, slot - step] < value:
        columns[row, slot] = columns[row, slot - step]
        values[row, slot] = values[row, slot - step]
        slot -= step
    columns[row, slot] = column
    values[row, slot] = value
    return min(size + 1, int(columns.shape[1]))


@inline_kernel
def _has_value_above(values: FloatArray, start: Any, threshold: Any) -> Any:
    """Return True if the chunk at `start` exceeds `threshold`. Branch-free, so it vectorises."""
    is_above = False
    for i in range(_SCAN_CHUNK_SIZE):
        is_above |= values[start + np.uint64(i)] > threshold
    return is_above


@inline_kernel
def _compute_lower_bound(values: FloatArray, size: int, count: int, maxima: FloatArray) -> Any:
    """Return a lower bound on the `count`-th largest of `values[:size]`.

    It is just below the minimum of `count` disjoint groups' maxima. `maxima` is a work buffer.
    """
    if size < 4 * count:
        return np.float32(0)
    maxima[:] = 0
    for start in range(0, size - count + 1, count):
        for i in range(np.uint64(count)):
            maxima[i] = max(maxima[i], values[np.uint64(start) + i])
    return maxima.min() * np.float32(0.999)


def find_top_k_dot_products(
    left: FloatArray, right: FloatArray, count: int, excluded: Any = None
) -> tuple[IntArray, FloatArray]:
    """Return the top `count` of each row of `left @ right.T`, except the sparse `excluded`."""
    shape = len(left), len(right)
    if excluded is not None and excluded.shape != shape:
        raise ValueError(f"exclude must be customers by products, {shape}, not {excluded.shape}.")
    if count < 1:
        raise ValueError(f"count must be at least 1, and is {count}.")
    column_indices = np.argsort(-np.linalg.norm(right, axis=1), kind="stable").astype(np.int32)
    empty_pattern = np.zeros(len(left) + 1, np.int64), np.zeros(0, np.int32)
    indptr, indices = empty_pattern if excluded is None else to_csr_arrays(excluded.tocsr())[:2]
    left = np.asarray(left, np.float32)
    sorted_right = np.ascontiguousarray(right[column_indices], np.float32)

    def select_block(rows: IntArray) -> tuple[IntArray, FloatArray]:
        block_excluded = indptr[rows[0] : rows[-1] + 2], indices
        return select_from_dense_matmul(
            left[rows], sorted_right, column_indices, block_excluded, count
        )

    blocks = split_rows(np.arange(len(left)), _TILE_ROWS)
    columns, values = zip(*map_parallel(select_block, blocks), strict=True)
    return np.concatenate(columns), np.concatenate(values)


def select_from_dense_matmul(
    left: FloatArray,
    right: FloatArray,
    column_indices: IntArray,
    excluded: SparsityPattern,
    count: int,
) -> tuple[IntArray, FloatArray]:
    """Return the top `count` of each row of `left @ right.T`.

    `right[j]` is the vector of column `column_indices[j]`. A row skips each tile whose upper bound
    is below its current top k, so this is fastest with high-scoring columns first.
    """
    columns, values = _allocate_top_k(len(left), count)
    buffer = np.empty(len(left) * _TILE_COLUMNS, np.float32)
    norms = _compute_partial_norms(left)
    vector_tiles = split_rows(right, _TILE_COLUMNS)
    column_tiles = split_rows(column_indices, _TILE_COLUMNS)
    for tile_vectors, tile_columns in zip(vector_tiles, column_tiles, strict=True):
        is_pruned = _compute_upper_bounds(norms, left[:, -1], tile_vectors) < values[:, -1]
        rows = np.flatnonzero(~is_pruned)
        scores = buffer[: len(rows) * len(tile_columns)].reshape(len(rows), len(tile_columns))
        np.matmul(left[rows], tile_vectors.T, out=scores)
        _merge_top_k(scores, rows, tile_columns, excluded, columns, values)
    return columns, np.where(columns >= 0, values, np.float32(0))


def _compute_partial_norms(vectors: FloatArray) -> FloatArray:
    """Return row norms without the last factor, often a bias that would inflate them."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors[:, :-1], vectors[:, :-1])))


def _compute_upper_bounds(
    partial_norms: FloatArray, last_factors: FloatArray, vectors: FloatArray
) -> FloatArray:
    """Return each row's Cauchy-Schwarz upper bound on its dot products with `vectors`."""
    norm_bound = partial_norms * _compute_partial_norms(vectors).max()
    last_factor_bound = np.maximum(
        last_factors * vectors[:, -1].max(), last_factors * vectors[:, -1].min()
    )
    margin = _RELATIVE_TOLERANCE * (norm_bound + np.abs(last_factor_bound))
    return np.asarray(norm_bound + last_factor_bound + margin)


def select_from_scores(
    scores: AnyArray, column_indices: IntArray, excluded: SparsityPattern, count: int
) -> tuple[IntArray, FloatArray]:
    """Return the top `count` of each row of `scores`. A single row is broadcast to all rows.

    `scores[:, j]` belongs to column `column_indices[j]`.
    """
    columns, values = _allocate_top_k(len(excluded[0]) - 1, count)
    _merge_top_k(scores, np.arange(len(columns)), column_indices, excluded, columns, values)
    return columns, np.where(columns >= 0, values, np.float32(0))


def _allocate_top_k(row_count: int, count: int) -> tuple[IntArray, FloatArray]:
    shape = row_count, count
    return np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)


@kernel
def _merge_top_k(
    scores: AnyArray,
    rows: IntArray,
    column_indices: IntArray,
    excluded: SparsityPattern,
    columns: IntArray,
    values: FloatArray,
) -> None:
    """Merge `scores` into the running top k of `rows`, updating `columns` and `values` in place."""
    excluded_indptr, excluded_columns = excluded
    count = columns.shape[1]
    excluding_row = np.full(column_indices.max() + 1 if len(column_indices) else 0, -1, np.int32)
    for i, row in enumerate(rows):
        row_scores = scores[i if len(scores) > 1 else 0]
        threshold = values[row, count - 1]
        is_marked = False
        size = 0 if columns[row, 0] < 0 else count
        for start in range(0, len(column_indices), _SCAN_CHUNK_SIZE):
            end = min(start + _SCAN_CHUNK_SIZE, len(column_indices))
            if end - start == _SCAN_CHUNK_SIZE and not _has_value_above(
                row_scores, np.uint64(start), threshold
            ):
                continue
            # Mark the row's exclusions lazily, at its first chunk that needs a scan.
            for j in range(excluded_indptr[row], excluded_indptr[row if is_marked else row + 1]):
                if excluded_columns[j] < len(excluding_row):
                    excluding_row[excluded_columns[j]] = row
            is_marked = True
            for j in range(np.uint64(start), np.uint64(end)):
                if row_scores[j] > threshold and excluding_row[column_indices[j]] != row:
                    size = _insert_sorted(
                        columns, values, row, size, column_indices[j], row_scores[j]
                    )
                    threshold = values[row, count - 1]


@kernel
def select_from_sparse_matmul(
    left: CsrArrays, right: CsrArrays, column_mask: BoolArray, excluded: SparsityPattern, count: int
) -> tuple[IntArray, FloatArray]:
    """Return the top `count` positive entries per row of `left @ right`, both non-negative."""
    left_indptr, left_columns, left_values = left
    right_indptr, right_columns, right_values = right
    row_count = len(left_indptr) - 1
    columns = np.full((row_count, count), -1, np.int32)
    values = np.zeros((row_count, count), np.float32)
    sums = np.zeros(len(column_mask), np.float32)
    touched_columns = np.empty(len(column_mask) + 1, np.uint32)
    totals = np.empty(len(column_mask) + 1, np.float32)
    maxima = np.empty(count, np.float32)
    for row in range(row_count):
        touched_count = 0
        for i in range(left_indptr[row], left_indptr[row + 1]):
            weight = left_values[i]
            right_row = left_columns[i]
            right_start = np.uint64(right_indptr[right_row])
            right_end = np.uint64(right_indptr[right_row + 1])
            for j in range(right_start, right_end):
                column = np.uint32(right_columns[j])
                old_sum = sums[column]
                new_sum = old_sum + max(weight * right_values[j], np.float32(0))
                sums[column] = new_sum
                # Branch-free append: the count advances only on a column's first positive term.
                touched_columns[np.uint32(touched_count)] = column
                touched_count += (old_sum == 0) & (new_sum > 0)
        for i in range(excluded[0][row], excluded[0][row + 1]):
            sums[excluded[1][i]] = 0
        for i in range(np.uint64(touched_count)):
            totals[i] = sums[touched_columns[i]] * column_mask[touched_columns[i]]
            sums[touched_columns[i]] = 0
        size = 0
        threshold = _compute_lower_bound(totals, touched_count, count, maxima)
        for i in range(np.uint64(touched_count)):
            if totals[i] > threshold:
                size = _insert_sorted(columns, values, row, size, touched_columns[i], totals[i])
                if size == count:
                    threshold = values[row, count - 1]
    return columns, values


@kernel
def select_from_csr(matrix: CsrArrays, count: int) -> tuple[IntArray, FloatArray]:
    """Return the top `count` stored entries of each row of `matrix`, including negative ones."""
    indptr, column_indices, scores = matrix
    row_count = len(indptr) - 1
    columns = np.full((row_count, count), -1, np.int32)
    values = np.zeros((row_count, count), np.float32)
    for row in range(row_count):
        size = 0
        for i in range(indptr[row], indptr[row + 1]):
            if size < count or scores[i] > values[row, count - 1]:
                size = _insert_sorted(columns, values, row, size, column_indices[i], scores[i])
    return columns, values


@kernel
def compute_sparse_entries(
    left: CsrArrays, right: CsrArrays, column_count: int, pattern: SparsityPattern
) -> tuple[FloatArray, FloatArray]:
    """Return the entries of `left @ right` at `pattern`, and the largest term of each sum."""
    left_indptr, left_columns, left_values = left
    right_indptr, right_columns, right_values = right
    totals = np.empty(len(pattern[1]), np.float32)
    max_terms = np.empty(len(pattern[1]), np.float32)
    accumulators = np.zeros((column_count, 2), np.float32)
    for row in range(len(left_indptr) - 1):
        for i in range(pattern[0][row], pattern[0][row + 1]):
            accumulators[pattern[1][i], 0] = accumulators[pattern[1][i], 1] = 0
        for i in range(left_indptr[row], left_indptr[row + 1]):
            weight = left_values[i]
            if i + 2 < len(left_columns):
                prefetch_row(right_columns, right_indptr[left_columns[i + 2]])
                prefetch_row(right_values, right_indptr[left_columns[i + 2]])
            right_start = np.uint64(right_indptr[left_columns[i]])
            right_end = np.uint64(right_indptr[left_columns[i] + 1])
            for j in range(right_start, right_end):
                column = np.uint32(right_columns[j])
                term = weight * right_values[j]
                accumulators[column, 0] += term
                accumulators[column, 1] = max(accumulators[column, 1], term)
        for i in range(pattern[0][row], pattern[0][row + 1]):
            totals[i] = accumulators[pattern[1][i], 0]
            max_terms[i] = accumulators[pattern[1][i], 1]
    return totals, max_terms


@kernel
def compute_dense_entries(
    left: FloatArray, right: FloatArray, pattern: SparsityPattern
) -> FloatArray:
    """Return the entries of `left @ right.T` at `pattern`."""
    indptr, columns = pattern
    values = np.empty(len(columns), np.float32)
    for row in range(len(indptr) - 1):
        for i in range(indptr[row], indptr[row + 1]):
            total = np.float32(0)
            for factor in range(left.shape[1]):
                total += left[row, factor] * right[columns[i], factor]
            values[i] = total
    return values


@kernel
def find_entry_indices(
    reference: SparsityPattern, pattern: SparsityPattern, column_count: int
) -> IntArray:
    """Return the index in `reference` of each entry of `pattern`; -1 if absent or padding."""
    entry_indices = np.empty(len(pattern[1]), np.int32)
    index_by_column = np.full(column_count + 1, -1, np.int32)
    for row in range(len(pattern[0]) - 1):
        for i in range(reference[0][row], reference[0][row + 1]):
            index_by_column[reference[1][i]] = i
        index_by_column[column_count] = -1
        for i in range(pattern[0][row], pattern[0][row + 1]):
            index = index_by_column[pattern[1][i]]
            entry_indices[i] = index if index >= reference[0][row] else -1
    return entry_indices
