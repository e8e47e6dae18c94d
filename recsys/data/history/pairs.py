"""Sets of (customer, product) pairs in compressed sparse row layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys.core.arrays import AnyArray, BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.kernels import top_k
from recsys.kernels.jit import kernel


@dataclass(frozen=True)
class Pairs:
    """A list of product indices for each customer of a block. Customers are rows, from 0."""

    row_offsets: IntArray  # int64, shape (row_count + 1,)
    products: IntArray  # int32
    product_count: int  # the size of the catalogue

    @classmethod
    def from_sorted(cls, rows: IntArray, products: IntArray, shape: tuple[int, int]) -> Self:
        row_offsets = np.concatenate([[0], np.bincount(rows, minlength=shape[0]).cumsum()])
        return cls(row_offsets, products.astype(np.int32, copy=False), shape[1])

    @classmethod
    def from_padded(cls, products: IntArray, product_count: int) -> Self:
        """Build from the 2-D array `products`, whose padding is -1."""
        is_valid = products >= 0
        row_offsets = np.concatenate([[0], is_valid.sum(axis=1).cumsum()])
        return cls(row_offsets, products[is_valid], product_count)

    @classmethod
    def from_padded_unique(cls, padded: IntArray, product_count: int) -> Self:
        """Build from the 2-D array `padded`, with each row sorted and deduplicated."""
        products = np.sort(padded).astype(np.int32, copy=False)
        products[:, 1:][products[:, 1:] == products[:, :-1]] = -1
        return cls.from_padded(products, product_count)

    @classmethod
    def from_matrix(cls, matrix: Any) -> Self:
        return cls(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
            matrix.shape[1],
        )

    @classmethod
    def create_empty(cls, row_count: int, product_count: int) -> Self:
        return cls(np.zeros(row_count + 1, np.int64), np.zeros(0, np.int32), product_count)

    @staticmethod
    def from_union(pair_sets: Sequence[Pairs]) -> Pairs:
        return reduce(Pairs.union, pair_sets)

    def __len__(self) -> int:
        return len(self.products)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_offsets) - 1, self.product_count

    @property
    def sparsity_pattern(self) -> top_k.SparsityPattern:
        return self.row_offsets, self.products

    @property
    @cached
    def row_lengths(self) -> IntArray:
        return np.diff(self.row_offsets)

    @property
    @cached
    def row_indices(self) -> IntArray:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.row_lengths)

    def filter(self, mask: BoolArray) -> Self:
        indices = np.flatnonzero(mask)
        return type(self)(
            indices.searchsorted(self.row_offsets), self.products[indices], self.product_count
        )

    def find_indices_in(self, other: Pairs) -> IntArray:
        """Return the index of each pair in `other`, or -1."""
        return top_k.find_entry_indices(
            other.sparsity_pattern, self.sparsity_pattern, self.product_count
        )

    def is_in(self, other: Pairs) -> BoolArray:
        return self.find_indices_in(other) >= 0

    def union(self, other: Pairs) -> Self:
        """Return each row's products, followed by those that only `other` has."""
        extra = other.filter(~other.is_in(self))
        if not len(extra):
            return self
        rows = np.concatenate([self.row_indices, extra.row_indices])
        order = np.argsort(rows, kind="stable")
        return type(self)(
            self.row_offsets + extra.row_offsets,
            np.concatenate([self.products, extra.products])[order],
            self.product_count,
        )

    def to_matrix(self, values: AnyArray | None = None) -> Any:
        data = np.ones(len(self), np.float32) if values is None else values.astype(np.float32)
        # SciPy may sort the indices in place, so pass a copy.
        return sparse.csr_array(
            (data, self.products.copy(), self.row_offsets.astype(np.int32)), self.shape
        )

    def compute_row_max(self, values: AnyArray) -> AnyArray:
        """Return, for each pair, the maximum of `values` in its row."""
        is_non_empty = self.row_lengths > 0
        return np.repeat(
            np.fmax.reduceat(values, self.row_offsets[:-1][is_non_empty]),
            self.row_lengths[is_non_empty],
        )


def gather_values(values: AnyArray, indices: IntArray, missing: float = np.nan) -> FloatArray:
    """Return `values[indices]` as float32, with `missing` where the index is -1."""
    padded = np.append(values.astype(np.float32, copy=False), np.float32(missing))
    return _gather_clipped(padded, np.ascontiguousarray(indices, np.int32))


@kernel
def _gather_clipped(values: FloatArray, indices: IntArray) -> FloatArray:
    """Gather, mapping -1 to the last value. NumPy would first copy `indices` to int64."""
    gathered = np.empty(len(indices), np.float32)
    for i in range(len(indices)):
        gathered[i] = values[min(np.uint32(indices[i]), np.uint32(len(values) - 1))]
    return gathered


def divide_or_nan(numerator: AnyArray, denominator: AnyArray | np.floating | float) -> FloatArray:
    """Divide as float32. The result is NaN (a missing feature) unless `denominator` is positive."""
    divisor = np.where(np.greater(denominator, 0), denominator, np.nan)
    divisor = divisor.astype(np.float32, copy=False)
    return np.divide(numerator, divisor, dtype=np.float32)
