"""The FM kernel against the plain formula."""

from copy import deepcopy
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse, special

from recsys.models.fm.sgd import DivergedError, FMParameters, Loss, TrainingRows

FEATURE_COUNT = 9


def compute_reference_score(bias, weights, factors, x):
    pairs = sum(factors[i] @ factors[j] * x[i] * x[j] for i, j in combinations(range(len(x)), 2))
    return bias[0] + weights @ x + pairs


def compute_reference_loss(loss, parameters, rows, target):
    scores = np.array([compute_reference_score(*parameters, x) for x in rows])
    if loss == Loss.SQUARED:
        return (scores[0] - target) ** 2 / 2
    if loss == Loss.LOGISTIC:
        return np.logaddexp(0, scores[0]) - target * scores[0]
    return special.logsumexp(scores) - scores[0]


def build_random_model(factor_count, rng):
    model = FMParameters.create_random(FEATURE_COUNT, factor_count, 0.4, rng)
    model.bias[:] = 0.3
    model.weights[:] = rng.normal(size=FEATURE_COUNT)
    return model


def build_training_rows(loss, rng):
    """Return TrainingRows that share three features and add three each, and their dense form."""
    blocks = np.kron(np.eye(3), np.ones(3)) * rng.uniform(0.5, 1.5, FEATURE_COUNT)
    row_count = 2 if loss == Loss.SOFTMAX else 1
    parts = np.arange(1, row_count + 1)[:, None]
    rows = TrainingRows(
        sparse.csr_array(blocks),
        parts,
        np.ones(row_count),
        np.array([0]),
        np.array([row_count]),
        np.array([0]),
        row_count,
    )
    return rows, blocks[0] + blocks[1 : row_count + 1]


def test_predict_matches_formula():
    rng = np.random.default_rng(0)
    model = build_random_model(5, rng)
    rows = rng.normal(size=(20, FEATURE_COUNT)) * (rng.random((20, FEATURE_COUNT)) < 0.4)
    rows[0] = 0
    expected = [compute_reference_score(model.bias, model.weights, model.factors, x) for x in rows]
    np.testing.assert_allclose(model.predict(sparse.csr_array(rows)), expected, atol=1e-5)


@pytest.mark.parametrize("factor_count", [3, 32])
@pytest.mark.parametrize("loss", Loss)
def test_gradients_match_finite_differences(loss, factor_count):
    rng = np.random.default_rng(1)
    model = build_random_model(factor_count, rng)
    rows, dense = build_training_rows(loss, rng)
    initial_model = deepcopy(model)
    parameters = [p.astype(float) for p in (model.bias, model.weights, model.factors)]
    model.adagrad_state[:] = 1e12  # AdaGrad then takes a plain step of rate / 1e6
    reported_loss = model.train_epoch(rows, loss, 1e6, np.zeros(FEATURE_COUNT))
    assert reported_loss == pytest.approx(
        compute_reference_loss(loss, parameters, dense, 1), rel=1e-4
    )
    steps = [
        initial_model.bias - model.bias,
        initial_model.weights - model.weights,
        initial_model.factors - model.factors,
    ]
    for parameter, step in zip(parameters, steps, strict=True):
        for index in np.ndindex(parameter.shape):
            losses = []
            for delta in (1e-5, -2e-5):
                parameter[index] += delta
                losses.append(compute_reference_loss(loss, parameters, dense, 1))
            parameter[index] += 1e-5
            assert step[index] == pytest.approx((losses[0] - losses[1]) / 2e-5, abs=1e-4, rel=1e-3)


def test_train_epoch_raises_on_divergence():
    rng = np.random.default_rng(2)
    model = build_random_model(3, rng)
    rows, _ = build_training_rows(Loss.SQUARED, rng)
    with pytest.raises(DivergedError):
        for _ in range(5):
            model.train_epoch(rows, Loss.SQUARED, 1e20, np.zeros(FEATURE_COUNT))


@pytest.mark.parametrize("factor_count", [15, 1024])
def test_train_epoch_ignores_zero_factors(factor_count):
    rng = np.random.default_rng(3)
    narrow = build_random_model(3, rng)
    rows, _ = build_training_rows(Loss.SOFTMAX, rng)
    wide = replace(
        deepcopy(narrow), factors=np.pad(narrow.factors, [(0, 0), (factor_count - 3, 0)])
    )
    for model in (narrow, wide) * 3:
        model.train_epoch(rows, Loss.SOFTMAX, 0.1, np.full(FEATURE_COUNT, 0.01))
    np.testing.assert_allclose(wide.factors[:, -3:], narrow.factors, atol=1e-5)
    np.testing.assert_allclose(wide.weights, narrow.weights, atol=1e-5)
    assert not wide.factors[:, :-3].any()
