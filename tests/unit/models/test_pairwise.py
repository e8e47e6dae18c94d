"""FMRanker and TripletMF."""

import numpy as np
import pandas as pd
from scipy import sparse

from recsys import models
from support.estimator_data import SMALL_MODEL


def test_fm_ranker_orders_groups(table):
    X, y = table
    ranker = models.FMRanker(n_factors=4).fit(X[:3000], y[:3000], groups=X.who[:3000])
    groups = pd.DataFrame({"y": y[3000:], "score": ranker.predict(X[3000:])}).groupby(
        X.who[3000:].to_numpy()
    )
    assert groups.corr("spearman").xs("y", level=1).score.mean() > 0.85


def test_fm_ranker_ignores_column_scale(unscaled):
    X, y = unscaled
    rescaled = X * [1, 1024, 1]
    scores = models.FMRanker(**SMALL_MODEL).fit(X, y).predict(X)
    np.testing.assert_allclose(
        models.FMRanker(**SMALL_MODEL).fit(rescaled, y).predict(rescaled), scores, 1e-4
    )
    assert pd.Series(scores).corr(pd.Series(y), "spearman") > 0.95


def test_triplet_mf_ranks_dislikes_last():
    X = sparse.csr_array((np.tile([1.0, 0.0, -1.0], 50), np.tile([0, 1, 2], 50), np.arange(51) * 3))
    liked, neutral, disliked = models.TripletMF(n_factors=4).fit(X).intercept_
    assert liked > neutral > disliked


def test_triplet_mf_preserves_popularity_order():
    shares = 0.6 / np.arange(1, 41)
    liked = sparse.csr_array(np.random.default_rng(0).random((2000, 40)) < shares, dtype=float)
    scores = models.TripletMF(n_factors=4, n_iter=5).fit(liked).scores(np.arange(2000))
    assert np.corrcoef(scores.mean(axis=0), np.log(shares))[0, 1] > 0.9
