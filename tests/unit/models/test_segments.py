"""The k-means segments."""

import numpy as np
from scipy import sparse

from recsys import models


def test_mean_ratings_accepts_csc_matrix():
    model = models.Segments(n_segments=1).fit(np.eye(3))
    ratings = sparse.csc_array([[5.0, 0], [5, 0], [0, 2]])
    np.testing.assert_allclose(model.mean_ratings(ratings), [[155 / 36, 442 / 121]], 1e-6)
