"""SIMD vectors. Each width is compiled separately, which is too slow for the unit tier."""

import numba
import numpy as np
import pytest

from recsys.kernels.simd import dot, get_lanes, load_row, store_row, zeros


@numba.njit  # uncached, as the cache would miss a change to the vectors
def combine_rows(matrix, lanes):
    first_row, ones = load_row(matrix, 0, lanes), zeros(lanes) + np.float32(1)
    store_row(matrix, 1, first_row * np.float32(2) - ones)
    return dot(first_row + ones, ones)


@pytest.mark.parametrize("width", [1, 15, 64, 300, 1024])
def test_vector_touches_only_its_row(width):
    matrix = np.arange(3 * width, dtype=np.float32).reshape(3, width)
    expected = np.array([matrix[0], 2 * matrix[0] - 1, matrix[2]])
    assert combine_rows(matrix, get_lanes(width)) == width * (width + 1) / 2
    np.testing.assert_array_equal(matrix, expected)
