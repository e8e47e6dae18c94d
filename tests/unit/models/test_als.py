"""Implicit ALS, against the normal equations."""

import numpy as np
import pytest
from scipy import sparse

from recsys import models
from recsys.models.als import fold_in_rows, whiten_factors


@pytest.mark.parametrize("confidence", ["linear", "log"])
def test_transform_solves_normal_equations(two_clusters, confidence):
    counts = two_clusters[0] * 3
    model = models.ImplicitALS(n_factors=4, alpha=2, l2=5, confidence=confidence).fit(counts)
    row = counts[[0]].toarray()[0]
    product_factors = model.components_.T
    weights = 1 + 2 * (np.log1p(row) if confidence == "log" else row)
    expected = np.linalg.solve(
        product_factors.T * weights @ product_factors + 5 * np.eye(4),
        product_factors.T * weights @ (row > 0),
    )
    np.testing.assert_allclose(model.transform(counts[[0]])[0], expected, atol=1e-4)


@pytest.mark.parametrize("factor_count", [4, 15, 64])
def test_fit_without_penalty_is_exact(factor_count):
    X = np.eye(min(factor_count, 10))
    model = models.ImplicitALS(n_factors=factor_count, l2=0).fit(X)
    np.testing.assert_allclose(model.scores(X), X, atol=0.01)


@pytest.mark.parametrize("factor_count", [1, 15, 300, 1024])
def test_fold_in_accepts_any_memory_layout(factor_count):
    rng = np.random.default_rng(0)
    product_factors = rng.standard_normal((30, factor_count), np.float32)
    extra_confidence = np.arange(30.0) % 3
    whitened, _, back_transform = whiten_factors(product_factors, 500)
    unaligned = np.frombuffer(bytes(4) + whitened.tobytes(), np.float32, offset=4).reshape(
        whitened.shape
    )
    weighted = product_factors.T * (1 + extra_confidence)
    expected = np.linalg.solve(
        weighted @ product_factors + 500 * np.eye(factor_count), weighted @ (extra_confidence > 0)
    )
    for vectors in (unaligned, np.asfortranarray(whitened, float)):
        actual = (
            fold_in_rows(sparse.csr_array(extra_confidence[None]), vectors, 16) @ back_transform
        )
        np.testing.assert_allclose(actual[0], expected, atol=1e-5)
