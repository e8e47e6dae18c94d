import numpy as np
import pytest

from recsys.kernels.top_k import select_from_dense_matmul


@pytest.mark.parametrize("width", [1, 2, 9])
def test_pruned_product_equals_full_sort(width):
    rng = np.random.default_rng(width)
    left = rng.normal(size=(40, width)).astype(np.float32)
    norms = rng.permutation(0.5 ** np.arange(8)).repeat(500)[:, None]
    right = (rng.normal(size=(4000, width)) * norms).astype(np.float32)
    right[-1, -1] = -9
    left[0] = 0
    no_exclusions = np.zeros(41, np.int64), np.zeros(0, np.int32)
    _, values = select_from_dense_matmul(
        left, right, np.arange(4000, dtype=np.int32), no_exclusions, 7
    )
    np.testing.assert_allclose(values, -np.sort(-(left @ right.T))[:, :7], rtol=1e-5)
