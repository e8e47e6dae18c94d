"""A second-order factorization machine and its stochastic gradient descent.

    y(x) = w0 + sum_i w_i x_i + 1/2 (|sum_i v_i x_i|^2 - sum_i |v_i|^2 x_i^2)

which equals the sum over all pairs of <v_i, v_j> x_i x_j, at O(k x non-zeros) a row.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.kernels.jit import inline_kernel, kernel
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
from recsys.kernels.top_k import CsrArrays, to_csr_arrays
from recsys.models.base import DivergedError
from recsys.models.fm.interactions import iter_group_sums

INITIAL_STD = 0.05  # non-zero, because interactions have no gradient at zero
# For (weight, vector). They damp the first steps; a vector's less, as its gradients start small.
_INITIAL_ADAGRAD_ACCUMULATORS = (1, 0.01)


class Loss(IntEnum):
    """The loss that `FMParameters.train_epoch` minimizes."""

    SQUARED = 0
    LOGISTIC = 1
    SOFTMAX = 2  # a comparison's first row is the positive; with two rows, the triplet loss


@dataclass(frozen=True)
class TrainingRows:
    """Training rows as sums of the rows of one sparse matrix, its "blocks".

    Rows come in groups that share a block, such as a customer's attributes. That block is summed
    and updated once for the group.
    """

    feature_blocks: Any
    block_indices: IntArray  # shape (row_count, blocks_per_row): the blocks that sum to each row
    targets: FloatArray
    group_starts: IntArray
    group_ends: IntArray
    shared_block_indices: IntArray  # each group's shared block, or -1
    rows_per_comparison: int = 1  # consecutive rows that the loss compares

    @classmethod
    def from_matrix(
        cls, matrix: Any, order: IntArray, targets: FloatArray, rows_per_comparison: int = 1
    ) -> Self:
        """Use the rows of `matrix` in `order`, with no shared blocks."""
        group_starts = np.arange(0, len(order), rows_per_comparison)
        return cls(
            matrix,
            order[:, None],
            targets,
            group_starts,
            group_starts + rows_per_comparison,
            np.full(len(group_starts), -1),
            rows_per_comparison,
        )

    @classmethod
    def from_comparisons(
        cls,
        blocks: Any,
        shared_block_indices: IntArray,
        block_indices: IntArray,
        comparisons_per_group: int,
        rng: np.random.Generator,
    ) -> Self:
        """Group the comparisons by their sorted `shared_block_indices`, and shuffle the groups.

        `block_indices` has shape (comparison_count, rows_per_comparison, blocks_per_row).
        """
        comparison_count, rows_per_comparison, blocks_per_row = block_indices.shape
        is_block_start = np.diff(shared_block_indices, prepend=-1) != 0
        is_group_start = is_block_start | (np.arange(comparison_count) % comparisons_per_group == 0)
        starts = np.flatnonzero(is_group_start)
        order = rng.permutation(len(starts))
        ends = np.append(starts[1:], comparison_count)[order]
        starts = starts[order]
        rows = block_indices.reshape(-1, blocks_per_row)
        return cls(
            blocks,
            rows,
            np.zeros(len(rows), np.float32),
            starts * rows_per_comparison,
            ends * rows_per_comparison,
            shared_block_indices[starts],
            rows_per_comparison,
        )


@dataclass(frozen=True)
class FMParameters:
    """A factorization machine's parameters and AdaGrad state, updated in place by `train_epoch`."""

    bias: FloatArray  # shape (1,), so that the kernel can update it
    weights: FloatArray
    factors: FloatArray
    # Sums of squared gradients, shape (feature_count + 1, 2). The columns are for the weight and
    # the vector, and the last row is for the bias.
    adagrad_state: FloatArray

    @classmethod
    def create_random(
        cls, feature_count: int, factor_count: int, std: float, rng: np.random.Generator
    ) -> Self:
        """Create zero weights, and normal vectors with standard deviation `std`."""
        factors = rng.standard_normal(
            dtype=np.float32, out=allocate_aligned_matrix(feature_count, factor_count)
        )
        factors *= np.float32(std)
        return cls(
            np.zeros(1, np.float32),
            np.zeros(feature_count, np.float32),
            factors,
            np.tile(np.array(_INITIAL_ADAGRAD_ACCUMULATORS, np.float32), (feature_count + 1, 1)),
        )

    def compute_vectors_and_scores(self, rows: Any) -> tuple[FloatArray, FloatArray]:
        """Return the summed vector of each sparse row, and its score without the bias."""
        [(vectors, interaction_terms)] = iter_group_sums(
            rows, self.factors, np.zeros(len(self.weights), int)
        )
        return vectors, rows @ self.weights + interaction_terms

    def predict(self, rows: Any) -> FloatArray:
        """Return the score of each sparse row."""
        scores: FloatArray = self.bias[0] + self.compute_vectors_and_scores(rows)[1]
        return scores

    def train_epoch(
        self,
        rows: TrainingRows,
        loss: Loss,
        learning_rate: float,
        penalties: FloatArray,
        has_linear_terms: bool = True,
    ) -> float:
        """Run one SGD epoch and return the mean loss. `penalties` holds each feature's L2."""
        group_columns = [rows.group_starts, rows.group_ends, rows.shared_block_indices]
        groups = np.column_stack(group_columns).astype(np.int64)
        total_loss = _run_sgd_epoch(
            (
                self.bias,
                self.weights,
                self.factors,
                self.adagrad_state,
                penalties.astype(np.float32),
            ),
            to_csr_arrays(rows.feature_blocks),
            rows.block_indices.astype(np.int32, copy=False),
            rows.targets.astype(np.float32, copy=False),
            groups,
            rows.rows_per_comparison,
            int(loss),
            (np.float32(learning_rate if has_linear_terms else 0), np.float32(learning_rate)),
            get_lanes(self.factors.shape[1]),
        )
        if not (np.isfinite(total_loss) and np.isfinite(self.factors).all()):
            raise DivergedError
        return total_loss * rows.rows_per_comparison / max(1, len(rows.block_indices))


@kernel
def _run_sgd_epoch(
    state: tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray],
    blocks: CsrArrays,
    block_indices: IntArray,
    targets: FloatArray,
    groups: IntArray,
    rows_per_comparison: int,
    loss: int,
    learning_rates: tuple[np.float32, np.float32],
    lanes: Lanes,
) -> float:
    """Update `state` in place, and return the summed loss.

    Each row of `groups` is (first row, end row, shared block or -1). `learning_rates` is for
    (linear terms, factors).
    """
    bias, weights, factors, adagrad_state, penalties = state
    block_offsets, features, values = blocks
    half = np.float32(0.5)

    # Inner functions, because numba counts references to each array that a call passes.
    def add_block(block: int, vector: Any, score: Any) -> tuple[Any, Any]:
        """Add a block to `vector`, and its linear and squared-norm terms to `score`."""
        squares = zeros(lanes)
        for entry in range(block_offsets[block], block_offsets[block + 1]):
            term = load_row(factors, features[entry], lanes) * values[entry]
            vector = vector + term
            squares += term * term
            score += weights[features[entry]] * values[entry]
        return vector, score - dot(squares, zeros(lanes) + half)

    def update_block(block: int, score_gradient: Any, sum_gradient: Any, row_count: Any) -> None:
        """Apply one AdaGrad step to `block`. `sum_gradient` is that of the row's summed vector."""
        for entry in range(block_offsets[block], block_offsets[block + 1]):
            i = np.uint32(features[entry])
            x = values[entry]
            vector = load_row(factors, i, lanes)
            penalty = penalties[i] * row_count
            vector_gradient = sum_gradient * x + vector * (penalty - score_gradient * x * x)
            weight_gradient = score_gradient * x + penalty * weights[i]
            adagrad_state[i, 0] += weight_gradient * weight_gradient
            adagrad_state[i, 1] += dot(vector_gradient, vector_gradient)
            weights[i] -= learning_rates[0] * weight_gradient / np.sqrt(adagrad_state[i, 0])
            store_row(
                factors,
                i,
                vector - vector_gradient * (learning_rates[1] / np.sqrt(adagrad_state[i, 1])),
            )

    def prefetch_groups(group: int) -> None:
        """Prefetch for later groups, one level of indirection at a time, as access is random."""
        last_group = len(groups) - 1
        far_group = min(group + 6, last_group)
        near_group = min(group + 4, last_group)
        nearest_group = min(group + 2, last_group)
        prefetch_row(block_indices, groups[far_group, 0])
        prefetch_row(targets, groups[far_group, 0])
        prefetch_row(block_offsets, groups[far_group, 2])
        for block in (
            max(0, groups[near_group, 2]),
            np.int64(block_indices[groups[near_group, 0], -1]),
        ):
            prefetch_row(features, block_offsets[block])
            prefetch_row(values, block_offsets[block])
        for block in (
            max(0, groups[nearest_group, 2]),
            np.int64(block_indices[groups[nearest_group, 0], -1]),
        ):
            if block_offsets[block] < block_offsets[block + 1]:
                i = features[block_offsets[block]]
                prefetch_row(factors, i)
                prefetch_row(adagrad_state, i)
                prefetch_row(weights, i)
                prefetch_row(penalties, i)

    vector_sums = np.zeros((rows_per_comparison, factors.shape[1]), np.float32)
    scores = np.zeros(rows_per_comparison, np.float32)
    score_gradients = np.zeros(rows_per_comparison, np.float32)
    total_loss = 0.0
    for group in range(len(groups)):
        first_row = groups[group, 0]
        end_row = groups[group, 1]
        block = groups[group, 2]
        prefetch_groups(group)
        shared_vector = zeros(lanes)
        shared_score = bias[0]
        if block >= 0:
            shared_vector, shared_score = add_block(block, shared_vector, shared_score)
        group_gradient = np.float32(0)
        group_sum_gradient = zeros(lanes)
        for row in range(first_row, end_row, rows_per_comparison):
            for j in range(rows_per_comparison):
                vector_sum = shared_vector
                score = shared_score
                for k in range(block_indices.shape[1]):
                    vector_sum, score = add_block(block_indices[row + j, k], vector_sum, score)
                store_row(vector_sums, j, vector_sum)
                scores[j] = score + dot(vector_sum, vector_sum * half)
            total_loss += _compute_loss_and_gradients(loss, scores, targets[row], score_gradients)
            for j in range(rows_per_comparison):
                sum_gradient = load_row(vector_sums, j, lanes) * score_gradients[j]
                group_gradient += score_gradients[j]
                group_sum_gradient += sum_gradient
                for k in range(block_indices.shape[1]):
                    update_block(
                        block_indices[row + j, k], score_gradients[j], sum_gradient, np.float32(1)
                    )
        if block >= 0:
            update_block(block, group_gradient, group_sum_gradient, np.float32(end_row - first_row))
        adagrad_state[-1, 0] += group_gradient * group_gradient
        bias[0] -= learning_rates[0] * group_gradient / np.sqrt(adagrad_state[-1, 0])
    return total_loss


@inline_kernel
def _compute_loss_and_gradients(
    loss: int, scores: FloatArray, target: Any, gradients: FloatArray
) -> Any:
    """Write the loss's derivative for each score to `gradients`, and return the loss."""
    if loss == Loss.SQUARED:
        gradients[0] = scores[0] - target
        return gradients[0] * gradients[0] / 2
    if loss == Loss.LOGISTIC:
        exp_term = np.exp(-abs(scores[0]))
        numerator = np.float32(1) if scores[0] > 0 else exp_term
        gradients[0] = numerator / (np.float32(1) + exp_term) - target
        return max(scores[0], 0) - target * scores[0] + np.log(np.float32(1) + exp_term)
    max_score = scores[0]
    normalizer = np.float32(0)
    for i in range(len(scores)):
        max_score = max(max_score, scores[i])
    for i in range(len(scores)):
        gradients[i] = np.exp(scores[i] - max_score)
        normalizer += gradients[i]
    for i in range(len(scores)):
        gradients[i] /= normalizer
    gradients[0] -= 1
    return np.log(normalizer) + max_score - scores[0]
