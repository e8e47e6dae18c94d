"""Compare each kernel that uses `kernels/simd.py` with plain numba: `python benchmarks/simd.py`.

Times are CPU seconds on one thread, the minimum of several interleaved runs. The outputs of both
kernels must agree.
"""

import time
from copy import deepcopy

import numpy as np
from scipy import sparse

from recsys.kernels.jit import kernel
from recsys.kernels.simd import allocate_aligned_matrix, get_lanes
from recsys.kernels.threads import use_thread_count
from recsys.kernels.top_k import compute_sparse_entries, to_csr_arrays
from recsys.models import als
from recsys.models.fm import sgd
from recsys.models.fm.sgd import _compute_loss_and_gradients

CUSTOMER_COUNT = 20_000
PRODUCT_COUNT = 20_000
PURCHASE_COUNT = 400_000
REPEAT_COUNT = 9


@kernel
def run_reference_conjugate_gradient(
    confidence_arrays, first_row, solutions, fixed_vectors, step_count, lanes
):
    starts, columns, confidence = confidence_arrays
    width = fixed_vectors.shape[1]
    residual = np.empty(width, np.float32)
    direction = np.empty(width, np.float32)
    matrix_product = np.empty(width, np.float32)
    solution = np.empty(width, np.float32)

    def compute_dot(left, right):
        total = np.float32(0)
        for k in range(width):
            total += left[k] * right[k]
        return total

    def apply_matrix(row, vector, target):
        for k in range(width):
            matrix_product[k] = vector[k]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(columns[entry])
            score = np.float32(0)
            for k in range(width):
                score += fixed_vectors[column, k] * vector[k]
            scale = confidence[entry] * (score - target) - target
            for k in range(width):
                matrix_product[k] += fixed_vectors[column, k] * scale

    for row_offset in range(len(solutions)):
        for k in range(width):
            solution[k] = solutions[row_offset, k]
        apply_matrix(first_row + row_offset, solution, np.float32(1))
        for k in range(width):
            residual[k] = direction[k] = -matrix_product[k]
        squared_norm = compute_dot(residual, residual)
        for _ in range(step_count):
            if squared_norm < 1e-12:
                break
            apply_matrix(first_row + row_offset, direction, np.float32(0))
            step_size = squared_norm / compute_dot(direction, matrix_product)
            for k in range(width):
                solution[k] += direction[k] * step_size
                residual[k] -= matrix_product[k] * step_size
            previous_squared_norm = squared_norm
            squared_norm = compute_dot(residual, residual)
            for k in range(width):
                direction[k] = residual[k] + direction[k] * (squared_norm / previous_squared_norm)
        for k in range(width):
            solutions[row_offset, k] = solution[k]


@kernel
def run_reference_sgd_epoch(
    state, blocks, block_indices, targets, groups, rows_per_comparison, loss, rates, lanes
):
    bias, weights, factors, adagrad_state, penalties = state
    starts, features, values = blocks
    width = factors.shape[1]
    half = np.float32(0.5)
    sums = np.zeros((rows_per_comparison, width), np.float32)
    shared_vector = np.zeros((1, width), np.float32)
    group_vector_gradient = np.zeros(width, np.float32)
    vector_gradient = np.zeros(width, np.float32)
    gradient = np.zeros(width, np.float32)
    scores = np.zeros(rows_per_comparison, np.float32)
    score_gradients = np.zeros(rows_per_comparison, np.float32)

    def accumulate_block(block, vectors, row):
        score = np.float32(0)
        squares = np.float32(0)
        for entry in range(starts[block], starts[block + 1]):
            i = np.uint32(features[entry])
            x = values[entry]
            for k in range(width):
                term = factors[i, k] * x
                vectors[row, k] += term
                squares += term * term
            score += weights[i] * x
        return score - squares * half

    def update_block(block, score_gradient, vector_gradient, row_count):
        for entry in range(starts[block], starts[block + 1]):
            i = np.uint32(features[entry])
            x = values[entry]
            penalty = penalties[i] * row_count
            squares = np.float32(0)
            for k in range(width):
                factor_gradient = vector_gradient[k] * x + factors[i, k] * (
                    penalty - score_gradient * x * x
                )
                gradient[k] = factor_gradient
                squares += factor_gradient * factor_gradient
            weight_gradient = score_gradient * x + penalty * weights[i]
            adagrad_state[i, 0] += weight_gradient * weight_gradient
            adagrad_state[i, 1] += squares
            weights[i] -= rates[0] * weight_gradient / np.sqrt(adagrad_state[i, 0])
            rate = rates[1] / np.sqrt(adagrad_state[i, 1])
            for k in range(width):
                factors[i, k] -= gradient[k] * rate

    total_loss = 0.0
    for group in range(len(groups)):
        start = groups[group, 0]
        end = groups[group, 1]
        block = groups[group, 2]
        for k in range(width):
            shared_vector[0, k] = group_vector_gradient[k] = 0
        shared_score = bias[0] + accumulate_block(block, shared_vector, 0)
        group_score_gradient = np.float32(0)
        for row in range(start, end, rows_per_comparison):
            for row_offset in range(rows_per_comparison):
                for k in range(width):
                    sums[row_offset, k] = shared_vector[0, k]
                score = shared_score
                squares = np.float32(0)
                for block_slot in range(block_indices.shape[1]):
                    score += accumulate_block(
                        block_indices[row + row_offset, block_slot], sums, row_offset
                    )
                for k in range(width):
                    squares += sums[row_offset, k] * sums[row_offset, k]
                scores[row_offset] = score + squares * half
            total_loss += _compute_loss_and_gradients(loss, scores, targets[row], score_gradients)
            for row_offset in range(rows_per_comparison):
                score_gradient = score_gradients[row_offset]
                group_score_gradient += score_gradient
                for k in range(width):
                    vector_gradient[k] = sums[row_offset, k] * score_gradient
                    group_vector_gradient[k] += vector_gradient[k]
                for block_slot in range(block_indices.shape[1]):
                    update_block(
                        block_indices[row + row_offset, block_slot],
                        score_gradient,
                        vector_gradient,
                        np.float32(1),
                    )
        update_block(block, group_score_gradient, group_vector_gradient, np.float32(end - start))
        adagrad_state[-1, 0] += group_score_gradient * group_score_gradient
        bias[0] -= rates[0] * group_score_gradient / np.sqrt(adagrad_state[-1, 0])
    return total_loss


@kernel
def compute_reference_sparse_entries(left, right, width, pattern):
    """Compute the same result as `compute_sparse_entries`, without prefetching."""
    starts, inner_indices, weights = left
    right_starts, right_columns, right_values = right
    totals = np.empty(len(pattern[1]), np.float32)
    maxima = np.empty(len(pattern[1]), np.float32)
    accumulators = np.zeros((width, 2), np.float32)
    for row in range(len(starts) - 1):
        for entry in range(pattern[0][row], pattern[0][row + 1]):
            accumulators[pattern[1][entry], 0] = accumulators[pattern[1][entry], 1] = 0
        for entry in range(starts[row], starts[row + 1]):
            weight = weights[entry]
            inner_index = inner_indices[entry]
            for right_entry in range(
                np.uint64(right_starts[inner_index]), np.uint64(right_starts[inner_index + 1])
            ):
                column = np.uint32(right_columns[right_entry])
                term = weight * right_values[right_entry]
                accumulators[column, 0] += term
                accumulators[column, 1] = max(accumulators[column, 1], term)
        for entry in range(pattern[0][row], pattern[0][row + 1]):
            totals[entry] = accumulators[pattern[1][entry], 0]
            maxima[entry] = accumulators[pattern[1][entry], 1]
    return totals, maxima


def simulate_purchases(rng):
    """Simulate a customer-by-product matrix with skewed product popularity."""
    popularity_ranks = (PRODUCT_COUNT * rng.random(PURCHASE_COUNT) ** 3).astype(int)
    coordinates = (
        rng.integers(CUSTOMER_COUNT, size=PURCHASE_COUNT),
        rng.permutation(PRODUCT_COUNT)[popularity_ranks],
    )
    return sparse.csr_array(
        (np.ones(PURCHASE_COUNT, np.float32), coordinates), (CUSTOMER_COUNT, PRODUCT_COUNT)
    )


def draw_vectors(count, width, rng):
    vectors = rng.standard_normal(dtype=np.float32, out=allocate_aligned_matrix(count, width))
    vectors *= np.float32(0.01)
    return vectors


def build_als_case(width, rng):
    confidence_arrays = to_csr_arrays(simulate_purchases(rng))
    fixed_vectors = draw_vectors(PRODUCT_COUNT, width, rng)

    def run_kernel(function):
        solutions = allocate_aligned_matrix(CUSTOMER_COUNT, width)
        arguments = confidence_arrays, 0, solutions, fixed_vectors, 2, get_lanes(width)
        return measure_cpu_seconds(function, *arguments), solutions

    return run_kernel


def build_sgd_case(width, rng):
    """Build a case that runs one epoch of triplets, laid out as in `TripletMF`."""
    purchases = simulate_purchases(rng).tocoo()
    feature_count = CUSTOMER_COUNT + PRODUCT_COUNT
    block_indices = (
        CUSTOMER_COUNT
        + np.column_stack([purchases.col, rng.permutation(purchases.col)])[:, :, None]
    )
    rows = sgd.TrainingRows.from_comparisons(
        sparse.eye_array(feature_count, format="csr"), purchases.row, block_indices, 8, rng
    )
    groups = np.column_stack(
        [rows.group_starts, rows.group_ends, rows.shared_block_indices]
    ).astype(np.int64)
    data = (
        to_csr_arrays(rows.feature_blocks),
        rows.block_indices.astype(np.int32),
        rows.targets,
        groups,
        rows.rows_per_comparison,
    )
    settings = int(sgd.Loss.SOFTMAX), (np.float32(0.1), np.float32(0.1)), get_lanes(width)

    def run_kernel(function):
        fm = sgd.FMParameters.create_random(feature_count, width, 0.05, deepcopy(rng))
        state = (
            fm.bias,
            fm.weights,
            fm.factors,
            fm.adagrad_state,
            np.full(feature_count, 0.01, np.float32),
        )
        return measure_cpu_seconds(function, state, *data, *settings), fm.factors

    return run_kernel


def build_neighbours_case(width, rng):
    """Build a case that scores 100 candidates per customer from `width` neighbours per product."""

    def draw_sparsity_pattern(row_count, entries_per_row):
        row_offsets = np.arange(row_count + 1) * entries_per_row
        columns = rng.integers(PRODUCT_COUNT, size=row_count * entries_per_row, dtype="i4")
        return row_offsets, columns

    table = (
        *draw_sparsity_pattern(PRODUCT_COUNT, width),
        rng.random(PRODUCT_COUNT * width, np.float32),
    )
    inputs = (
        to_csr_arrays(simulate_purchases(rng)),
        table,
        PRODUCT_COUNT,
        draw_sparsity_pattern(CUSTOMER_COUNT, 100),
    )
    return lambda function: (measure_cpu_seconds(function, *inputs), function(*inputs)[0])


def measure_cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def compare_kernels(name, run_kernel, simd_kernel, reference_kernel):
    np.testing.assert_allclose(
        run_kernel(simd_kernel)[1], run_kernel(reference_kernel)[1], atol=1e-3, rtol=1e-3
    )
    simd_seconds, reference_seconds = np.min(
        [
            (run_kernel(simd_kernel)[0], run_kernel(reference_kernel)[0])
            for _ in range(REPEAT_COUNT)
        ],
        axis=0,
    )
    timings = f"simd {simd_seconds:.4f} s, plain {reference_seconds:.4f} s"
    print(f"{name:32} {timings}: {reference_seconds / simd_seconds:.2f}x", flush=True)


def main():
    for build_case, simd_kernel, reference_kernel, widths in (
        (
            build_als_case,
            als._run_conjugate_gradient,
            run_reference_conjugate_gradient,
            (15, 64, 100, 128, 300),
        ),
        (build_sgd_case, sgd._run_sgd_epoch, run_reference_sgd_epoch, (15, 32, 64, 100, 300)),
        (
            build_neighbours_case,
            compute_sparse_entries,
            compute_reference_sparse_entries,
            (50, 200),
        ),
    ):
        for width in widths:
            run_kernel = build_case(width, np.random.default_rng(0))
            compare_kernels(
                f"{simd_kernel.__name__}, {width} wide", run_kernel, simd_kernel, reference_kernel
            )


if __name__ == "__main__":
    with use_thread_count(1):
        main()
