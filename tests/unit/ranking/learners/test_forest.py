"""The tree kernel against XGBoost."""

import numpy as np
import pytest
import xgboost as xgb

from recsys.ranking.learners.forest import FlatForest


@pytest.mark.parametrize("depth", [1, 6, 12])
def test_margins_match_xgboost(depth):
    rng = np.random.default_rng(depth)
    rows = rng.normal(size=(3001, 5)).round(1).astype(np.float32)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    labels = (rows[:, 0] * rows[:, 1] > 0) ^ np.isnan(rows[:, 2]) ^ (rng.random(len(rows)) < 0.1)
    booster = xgb.train(
        {"objective": "binary:logistic", "max_depth": depth}, xgb.DMatrix(rows, labels)
    )
    expected = booster.inplace_predict(rows, predict_type="margin")
    np.testing.assert_allclose(
        FlatForest.from_booster(booster).predict_margins(rows), expected, atol=1e-5
    )
