"""EASE, against a ridge regression."""

import numpy as np

from recsys import models


def test_weights_match_ridge_regression(two_clusters):
    X = two_clusters[0].toarray()
    expected = np.linalg.solve(X[:, 1:].T @ X[:, 1:] + 7 * np.eye(39), X[:, 1:].T @ X[:, 0])
    np.testing.assert_allclose(models.EASE(l2=7).fit(X).weights_[:, 0], [0, *expected], atol=1e-5)
