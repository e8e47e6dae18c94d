"""The DeepFM estimators, on an interaction that an FM cannot represent."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline

from recsys import models


@pytest.fixture(scope="module")
def parity_data():
    """X and y, where y is the parity of three fields: no one or two fields predict it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.integers(10, size=(8000, 4)), columns=["customer", "product", "hour", "noise"]
    )
    return X, (X[["customer", "product", "hour"]] % 2 * 2 - 1).prod(axis=1).to_numpy()


def test_deepfm_learns_three_way_interaction(parity_data):
    X, y = parity_data

    def compute_auc(model):
        model.fit(X[:6000], y[:6000])
        return roc_auc_score(y[6000:], model.predict_proba(X[6000:])[:, 1])

    assert compute_auc(models.DeepFMClassifier()) > 0.99
    assert compute_auc(models.FMClassifier(n_iter=50)) < 0.55
    regressor = models.DeepFMRegressor().fit(X[:6000], 100 + 5 * y[:6000])
    assert r2_score(100 + 5 * y[6000:], regressor.predict(X[6000:])) > 0.95


def test_fit_stops_early_on_noise(parity_data):
    X, y = parity_data[0], np.random.default_rng(1).normal(size=8000)
    model = models.DeepFMRegressor().fit(X, y)
    assert model.n_iter_ < 40 and model.predict(X).std() < 0.15


def test_loaded_model_accepts_unknown_values(parity_data, tmp_path):
    X, y = parity_data
    model = models.DeepFMClassifier(n_iter=3, hidden_layer_sizes=(8,)).fit(X, y)
    model.save(tmp_path / "model.npz")
    unknown_rows = X[:50].assign(customer=99)
    loaded = models.DeepFMClassifier.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.predict_proba(unknown_rows), model.predict_proba(unknown_rows))
    assert not model.embeddings_[model.get_feature_names() == "customer=(unknown)"].any()


def test_fit_does_not_overfit_small_table():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.integers(0, 100, (1200, 3))).astype("str"), rng.random(1200) < 0.4
    model = models.DeepFMClassifier().fit(X[:600], y[:600])
    assert log_loss(y[600:], model.predict_proba(X[600:])) < 0.72  # the base rate has 0.67


def test_fit_infers_fields_of_encoded_matrix():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 300, (3000, 3))).astype("str")
    y = X[0].astype(int) % 2
    pipeline = make_pipeline(models.FieldEncoder(), models.DeepFMClassifier()).fit(X, y)
    np.testing.assert_array_equal(pipeline[1].fields_, pipeline[0].fields_)
    assert pipeline.score(X, y) > 0.95


def test_wide_matrix_requires_fields():
    X, y = np.eye(600)[np.arange(1200) % 600], np.arange(1200) % 2
    X[0] = 1
    with pytest.raises(ValueError, match="Group a matrix's columns with `fields`"):
        models.DeepFMClassifier().fit(X, y)
    assert models.DeepFMClassifier(fields=["id"] * 600, n_iter=20).fit(X, y).score(X, y) > 0.9
