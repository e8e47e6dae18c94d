"""The factorization machines, against formulas and planted interactions."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from recsys import models
from support.estimator_data import SMALL_MODEL


@pytest.mark.parametrize("solver", ["gibbs", "als", "sgd"])
def test_solver_learns_interaction(table, solver):
    X, y = table
    settings = SMALL_MODEL | {"solver": solver, "l2": 0.5}
    regressor = models.FMRegressor(**settings).fit(X[:3000], y[:3000])
    assert r2_score(y[3000:], regressor.predict(X[3000:])) > 0.95
    classifier = models.FMClassifier(**settings).fit(X[:3000], y[:3000] > 1.5)
    assert roc_auc_score(y[3000:] > 1.5, classifier.predict_proba(X[3000:])[:, 1]) > 0.93


@pytest.mark.parametrize("solver", ["als", "sgd"])
@pytest.mark.parametrize("biased", [True, False])
def test_matrix_factorization_predicts_ratings(table, solver, biased):
    frame, y = table
    X = frame[["who", "what"]].to_numpy()
    model = models.MatrixFactorization(**SMALL_MODEL, l2=1, solver=solver, biased=biased).fit(
        X[:3000], y[:3000]
    )
    assert r2_score(y[3000:], model.predict(X[3000:])) > 0.85
    assert model.weights_.any() == biased
    assert model.predict([["nobody", "nothing"]]) == pytest.approx(y.mean(), abs=0.3)


def test_pipeline_accepts_sparse_input(table):
    X, y = table
    pipeline = make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), models.FMRegressor(**SMALL_MODEL)
    )
    assert cross_val_score(pipeline, X[["who", "what"]], y, cv=2).min() > 0.85


def test_categorical_fm_matches_formula(table):
    X, y = table
    model = models.CategoricalFMRegressor(**SMALL_MODEL, n_draws=1).fit(X, y)
    [factors] = model.factors_
    [couplings] = model.couplings_
    fields = model.fields_
    for x, predicted in zip(
        model.encoder_.transform(X[:9]).toarray(), model.predict(X[:9]), strict=True
    ):
        pairs = sum(
            couplings[fields[i], fields[j]] * factors[i] @ factors[j] * x[i] * x[j]
            for i, j in combinations(np.flatnonzero(x), 2)
        )
        assert predicted == pytest.approx(
            model.intercepts_[0] + model.weights_[0] @ x + pairs, abs=1e-4
        )
    importances = model.field_pair_importance(X)
    assert tuple(importances.iloc[0, :2]) == ("who", "what")
    assert importances.importance[0] > 10 * importances.importance[1]
    scales = np.array([10, 0.5, 3, 1], np.float32)
    factors *= scales[fields, None]
    couplings /= np.outer(scales, scales)
    pd.testing.assert_frame_equal(model.field_pair_importance(X), importances, atol=2e-4)


@pytest.mark.parametrize("estimator_class", [models.FMRegressor, models.CategoricalFMRegressor])
def test_factorize_preserves_scores(table, estimator_class):
    X, y = table
    model = estimator_class(**SMALL_MODEL, n_draws=3).fit(X, y)
    rows = model.encoder_.transform(X[:20])
    is_left = np.isin(model.fields_, [0, 3])
    left, right = model.factorize(
        *(sparse.csr_array(rows.toarray() * side) for side in (is_left, ~is_left))
    )
    np.testing.assert_allclose((left * right).sum(axis=1), model.predict(X[:20]), atol=1e-4)


def test_l2_applies_per_field(table):
    model = models.FMRegressor(
        **SMALL_MODEL, solver="als", l2={"who": 1, "what": 1, "tags": 1e9, "size": 1}
    ).fit(*table)
    norms = pd.Series(np.abs(model.embeddings_).sum(axis=1), model.get_feature_names())
    assert norms["tags=a"] < 1e-4 < norms["who=3"]
    with pytest.raises(ValueError, match="exactly these fields"):
        clone(model).set_params(l2={"who": 1}).fit(*table)


def test_predict_accepts_unseen_values(table):
    model = models.FMRegressor(**SMALL_MODEL).fit(*table)
    unknown_rows = pd.DataFrame(
        {
            "who": [99, 99, None, 3],
            "what": "new",
            "tags": [["z"], [], None, []],
            "size": [40, 60, np.nan, np.nan],
        }
    )
    small, large, _, known = model.predict(unknown_rows)
    assert large - small == pytest.approx(0.03 * 20, abs=0.2)  # from the attribute alone
    assert known == model.predict(unknown_rows[3:].astype({"who": int}))[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "sgd", "learning_rate": 1e18},
        {"solver": "sgd", "learning_rate": 1e3},  # stays finite, but is far worse than the mean
        {"solver": "gibbs"},
    ],
)
def test_fit_raises_on_divergence(settings):
    X = np.random.default_rng(0).random((50, 4)) * (1e30 if settings["solver"] == "gibbs" else 1)
    with pytest.raises(models.DivergedError):
        models.FMRegressor(**SMALL_MODEL, **settings).fit(X, np.arange(50))


def test_fit_pairs_learns_interaction():
    rng = np.random.default_rng(0)
    clusters = rng.integers(2, size=(2, 200))
    customers, products = (sparse.eye_array(2, format="csr")[labels] for labels in clusters)
    pairs = rng.integers(200, size=(4000, 2))
    labels = np.where(clusters[0, pairs[:, 0]] == clusters[1, pairs[:, 1]], "yes", "no")
    model = models.FMClassifier(solver="sgd", n_iter=5).fit_pairs(
        customers, products, pairs, labels
    )
    rows = sparse.hstack([customers[pairs[:, 0]], products[pairs[:, 1]]])
    assert (model.predict(rows) == labels).all()
    with pytest.raises(ValueError, match="row indices"):
        model.fit_pairs(customers, products, pairs + 1, labels)


def test_fit_pairs_matches_fit_accuracy():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(2, 100, 2))
    pairs = rng.integers(100, size=(4000, 2))
    labels = (embeddings[0, pairs[:, 0]] * embeddings[1, pairs[:, 1]]).sum(axis=1) > 0
    ids = sparse.eye_array(100, format="csr")
    customers = sparse.hstack([ids, sparse.eye_array(3, format="csr")[np.arange(100) % 3]], "csr")
    rows = sparse.hstack([customers[pairs[:, 0]], ids[pairs[:, 1]]], "csr")
    model = models.FMClassifier(solver="sgd", n_iter=4, learning_rate=0.5, l2=1)
    row_fit_accuracy = model.fit(rows[:3000], labels[:3000]).score(rows[3000:], labels[3000:])
    model.fit_pairs(customers, ids, pairs[:3000], labels[:3000])
    assert model.score(rows[3000:], labels[3000:]) > row_fit_accuracy - 0.02 > 0.8


@pytest.mark.parametrize("solver", ["gibbs", "als", "sgd"])
def test_fit_accepts_unscaled_columns(unscaled, solver):
    X, y = unscaled
    regressor = models.FMRegressor(solver=solver, l2=1).fit(X[:400], y[:400])
    assert regressor.score(X[400:], y[400:]) > 0.97
    classifier = models.FMClassifier(solver=solver, l2=1).fit(X[:400], y[:400] > 2.2)
    assert classifier.score(X[400:], y[400:] > 2.2) > 0.9


@pytest.mark.parametrize("is_matrix", [False, True])
@pytest.mark.parametrize(
    ("price_effect", "min_r2"),
    [(lambda prices: -0.2 * np.log(prices), 0.5), (lambda prices: prices / 100, 0.85)],
)
def test_fit_tolerates_skewed_prices(price_effect, min_r2, is_matrix):
    rng = np.random.default_rng(1)
    users = rng.integers(0, 60, 1200)
    items = rng.integers(0, 40, 1200)
    prices = rng.lognormal(3, 1.5, 1200)
    y = rng.normal(0, 0.5, 60)[users] + rng.normal(0, 0.5, 40)[items] + price_effect(prices)
    y += rng.normal(0, 0.4, 1200)
    X = pd.DataFrame({"user": users, "item": items, "price": prices})
    X = np.column_stack([np.eye(60)[users], np.eye(40)[items], prices]) if is_matrix else X
    assert models.FMRegressor().fit(X[:900], y[:900]).score(X[900:], y[900:]) > min_r2


@pytest.mark.parametrize("transform", [np.asarray, np.log1p])
def test_several_heavy_tailed_columns_fit(transform):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(0, 2, (800, 4)), columns=list("abcd"))
    y = transform(X.to_numpy()) @ [1, 2, -1, 0.5] + rng.normal(size=800)
    errors = models.FMRegressor().fit(X[:600], y[:600]).predict(X[600:]) - y[600:]
    assert np.sqrt(np.mean(errors**2)) < 1.5  # the noise alone gives 1
