"""The top-k kernels behind Scores, against dense references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys.data.history.pairs import Pairs
from recsys.kernels import top_k
from recsys.kernels.similarity import prune_rows
from recsys.recommenders.scores import Eligibility, FactorScores, SparseScores


@given(st.integers(0, 10**6), st.integers(1, 15))
def test_scores_match_dense_product(seed, count):
    rng = np.random.default_rng(seed)
    left, right = (
        rng.random(shape, np.float32) * (rng.random(shape) < 0.5) for shape in [(6, 4), (4, 12)]
    )
    is_eligible = rng.random(12) < 0.8
    is_excluded = rng.random((6, 12)) < 0.2
    eligibility = Eligibility(is_eligible, Pairs.from_matrix(sparse.csr_array(is_excluded)))
    all_pairs = Pairs.from_matrix(sparse.csr_array(np.ones((6, 12))))
    padded_scores = np.pad((left @ right) * is_eligible * ~is_excluded, [(0, 0), (0, count)])
    expected = -np.sort(-padded_scores)[:, :count]
    for scores in (
        SparseScores(
            top_k.to_csr_arrays(sparse.csr_array(left)),
            top_k.to_csr_arrays(sparse.csr_array(right)),
        ),
        FactorScores(left, right.T.copy(), np.arange(12, dtype=np.int32), right.T.copy()),
    ):
        np.testing.assert_allclose(
            scores.select_top_k(count, eligibility).scores, expected, atol=1e-6
        )
        np.testing.assert_allclose(scores.score_pairs(all_pairs), (left @ right).ravel(), atol=1e-6)


@pytest.mark.parametrize("count", [1, 10, 1000])
def test_top_products_match_full_sort(count):
    rng = np.random.default_rng(count)
    left = rng.normal(size=(300, 4))
    right = rng.normal(size=(1700, 4))
    is_excluded = rng.random((300, 1700)) < 0.1
    _, scores = top_k.find_top_k_dot_products(left, right, count, sparse.csr_array(is_excluded))
    expected = -np.sort(np.where(is_excluded, np.inf, -left @ right.T))[:, :count]
    np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize("count", [1, 10, 1000])
def test_prune_rows_keeps_largest_values(count):
    rng = np.random.default_rng(count)
    matrix = sparse.random_array((40, 900), density=0.6, format="csr", rng=rng, dtype=np.float32)
    pruned = prune_rows(matrix, count).toarray()
    np.testing.assert_array_equal(
        np.sort(pruned)[:, -count:], np.sort(matrix.toarray())[:, -count:]
    )
