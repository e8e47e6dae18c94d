"""An embedding table that is summed over sparse rows and trained with AdaGrad."""

from dataclasses import dataclass
from typing import Self

import numpy as np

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
from recsys.kernels.top_k import CsrArrays

_INITIAL_ADAGRAD_ACCUMULATOR = 0.03  # damps the first steps
# A row's first feature is usually an id, whose embedding is not in the CPU cache.
_PREFETCH_DISTANCE_ROWS = 4


@dataclass(frozen=True)
class EmbeddingTable:
    """One embedding per feature, which `apply_gradients` updates in place."""

    vectors: FloatArray  # float32, shape (feature_count, embedding_size)
    adagrad_state: FloatArray  # each vector's sum of squared gradients

    @classmethod
    def create_random(
        cls, feature_count: int, embedding_size: int, std: float, rng: np.random.Generator
    ) -> Self:
        vectors = rng.standard_normal(
            dtype=np.float32, out=allocate_aligned_matrix(feature_count, embedding_size)
        )
        vectors *= np.float32(std)
        return cls(vectors, np.full(feature_count, _INITIAL_ADAGRAD_ACCUMULATOR, np.float32))

    def apply_gradients(
        self,
        matrix: CsrArrays,
        row_indices: IntArray,
        gradients: FloatArray,
        learning_rate: float,
        l2: FloatArray,
    ) -> None:
        """Apply an AdaGrad step, given the `gradients` of `matrix[row_indices] @ vectors`.

        `l2` holds one penalty per row.
        """
        state = (self.vectors, self.adagrad_state)
        lanes = get_lanes(self.vectors.shape[1])
        penalties = l2.astype(np.float32, copy=False)
        _apply_adagrad_step(
            state,
            matrix,
            row_indices.astype(np.int64),
            gradients,
            np.float32(learning_rate),
            penalties,
            lanes,
        )


def sum_embeddings(matrix: CsrArrays, row_indices: IntArray, vectors: FloatArray) -> FloatArray:
    """Compute `matrix[row_indices] @ vectors`, as float32."""
    return _sum_embeddings(
        matrix, row_indices.astype(np.int64), vectors, get_lanes(vectors.shape[1])
    )


def scatter_gradients(matrix: CsrArrays, gradients: FloatArray, feature_count: int) -> FloatArray:
    """Compute `matrix.T @ gradients`, which maps gradients of row sums to those of embeddings."""
    return _scatter_gradients(matrix, gradients, feature_count, get_lanes(gradients.shape[1]))


@kernel
def _sum_embeddings(
    matrix: CsrArrays, row_indices: IntArray, vectors: FloatArray, lanes: Lanes
) -> FloatArray:
    row_offsets, features, values = matrix
    sums = np.empty((len(row_indices), vectors.shape[1]), np.float32)
    for i, row in enumerate(row_indices):
        total = zeros(lanes)
        prefetch_index = min(i + _PREFETCH_DISTANCE_ROWS, len(row_indices) - 1)
        prefetch_entry = row_offsets[row_indices[prefetch_index]]
        if prefetch_entry < len(features):
            prefetch_row(vectors, features[prefetch_entry])
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            total += load_row(vectors, features[entry], lanes) * values[entry]
        store_row(sums, i, total)
    return sums


@kernel
def _scatter_gradients(
    matrix: CsrArrays, gradients: FloatArray, feature_count: int, lanes: Lanes
) -> FloatArray:
    row_offsets, features, values = matrix
    sums = np.zeros((feature_count, gradients.shape[1]), np.float32)
    for row in range(len(gradients)):
        gradient = load_row(gradients, row, lanes)
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            store_row(
                sums,
                features[entry],
                load_row(sums, features[entry], lanes) + gradient * values[entry],
            )
    return sums


@kernel
def _apply_adagrad_step(
    state: tuple[FloatArray, FloatArray],
    matrix: CsrArrays,
    row_indices: IntArray,
    gradients: FloatArray,
    learning_rate: np.float32,
    l2: FloatArray,
    lanes: Lanes,
) -> None:
    vectors, adagrad_state = state
    row_offsets, features, values = matrix
    for batch_index, row in enumerate(row_indices):
        gradient = load_row(gradients, batch_index, lanes)
        squared_norm = dot(gradient, gradient)
        prefetch_index = min(batch_index + _PREFETCH_DISTANCE_ROWS, len(row_indices) - 1)
        prefetch_entry = row_offsets[row_indices[prefetch_index]]
        if prefetch_entry < len(features):
            prefetch_row(vectors, features[prefetch_entry])
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            i = np.uint32(features[entry])
            x = values[entry]
            adagrad_state[i] += squared_norm * x * x
            step_size = learning_rate / np.sqrt(adagrad_state[i])
            # A proximal L2 step: unlike a gradient step, it cannot overshoot zero.
            shrinkage = np.float32(1) / (np.float32(1) + step_size * l2[batch_index] * abs(x))
            store_row(
                vectors, i, (load_row(vectors, i, lanes) - gradient * (step_size * x)) * shrinkage
            )
