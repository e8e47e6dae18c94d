"""Group aggregations. NumPy's equivalents hold the GIL, and copy their inputs to wider dtypes."""

import numpy as np

from recsys.core.arrays import AnyArray, BoolArray, FloatArray, IntArray
from recsys.kernels.jit import kernel


def sum_by_group(group_indices: IntArray, values: AnyArray | None, group_count: int) -> AnyArray:
    """Sum `values` by group like `np.bincount`, but ignore group -1.

    Return float64 sums, or int64 counts if `values` is None.
    """
    if values is None:
        ones = np.ones(len(group_indices), np.float32)
        return _sum_by_group(group_indices, ones, group_count).astype(np.int64)
    return _sum_by_group(group_indices, np.ascontiguousarray(values, np.float32), group_count)


@kernel
def _sum_by_group(group_indices: IntArray, values: FloatArray, group_count: int) -> FloatArray:
    sums = np.zeros(group_count + 1)
    for i in range(len(group_indices)):
        sums[np.uint32(group_indices[i] + 1)] += values[i]
    return sums[1:]


@kernel
def sum_runs(is_run_start: BoolArray, values: AnyArray, run_count: int) -> FloatArray:
    """Return the float32 sum of each run of `values`. `is_run_start` marks a run's first row."""
    sums = np.zeros(run_count + 1, np.float32)
    run_number = np.uint64(0)
    for i in range(len(values)):
        run_number += np.uint64(is_run_start[i])
        sums[run_number] += values[i]
    return sums[1:]


@kernel
def select_last_per_run(
    is_run_start: BoolArray,
    is_selected: BoolArray,
    values: AnyArray,
    run_count: int,
    take_first: bool,
) -> FloatArray:
    """Return each run's last selected value (first if `take_first`) as float32, or NaN if none."""
    results = np.full(run_count + 1, np.nan, np.float32)
    run_number = np.uint64(0)
    for i in range(len(values)):
        run_number += np.uint64(is_run_start[i])
        # Branch-free: values that do not apply are written to the unused element 0.
        can_overwrite = np.isnan(results[run_number]) | (not take_first)
        result_index = run_number * np.uint64(is_selected[i] & can_overwrite)
        results[result_index] = values[i]
    return results[1:]
