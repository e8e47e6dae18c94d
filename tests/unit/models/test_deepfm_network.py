"""DeepFM's network against its formula and finite differences."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse

from recsys.models.deepfm_network import DeepFMHead, FieldRows, compute_mean_loss
from recsys.models.embeddings import scatter_gradients
from recsys.models.fm.sgd import Loss

FIELDS = np.array([0, 0, 0, 1, 1, 2, 0, 2])


def compute_reference_scores(rows, table, head):
    scores = []
    for x in rows:
        field_sums = [x[field == FIELDS] @ table[field == FIELDS] for field in range(3)]
        layer = np.concatenate([value[:-1] for value in field_sums])
        for weights, bias in zip(head.layers.weights, head.layers.biases, strict=True):
            output = layer @ weights + bias
            layer = np.maximum(output, 0)
        pairs = sum(a[:-1] @ b[:-1] for a, b in combinations(field_sums, 2))
        scores.append(sum(value[-1] for value in field_sums) + pairs + output[0])
    return np.array(scores)


def compute_finite_differences(loss, values):
    result = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        step = np.zeros(values.shape)
        step[index] = 1e-6
        result[index] = (loss(values + step) - loss(values - step)) / 2e-6
    return result


@pytest.mark.parametrize("loss", [Loss.SQUARED, Loss.LOGISTIC])
def test_network_matches_reference(loss):
    rng = np.random.default_rng(0)
    dense = (rng.normal(size=(6, 8)) * (rng.random((6, 8)) < 0.7)).astype(np.float32)
    table = rng.normal(0, 0.5, (8, 4)).astype(np.float32)
    targets = rng.integers(2, size=6)
    head = DeepFMHead.create_random(np.array([9, 5, 4, 1]), rng)
    head.parameters[:] += rng.normal(0, 0.1, len(head.parameters))  # no ReLU input is exactly 0
    rows = FieldRows.from_matrix(sparse.csr_array(dense), FIELDS)
    embedded = rows.embed_rows(np.arange(6), table)
    scores, activations = head.forward(embedded)
    assert scores == pytest.approx(compute_reference_scores(dense, table, head), abs=1e-5)

    predicted = 1 / (1 + np.exp(-scores)) if loss == Loss.LOGISTIC else scores
    score_gradients = ((predicted - targets) / 6).astype(np.float32)
    embedding_gradients, parameter_gradients = head.backward(embedded, activations, score_gradients)
    table_gradients = scatter_gradients(rows.matrix, embedding_gradients.reshape(18, 4), 8)

    def compute_loss(table, parameters):
        result = compute_reference_scores(
            dense.astype(float), table, DeepFMHead(head.layer_sizes, parameters)
        )
        return compute_mean_loss(loss, result, targets)

    expected = compute_finite_differences(lambda value: compute_loss(value, head.parameters), table)
    assert table_gradients == pytest.approx(expected, abs=1e-4)
    assert np.abs(expected).min() > 0
    expected = compute_finite_differences(lambda value: compute_loss(table, value), head.parameters)
    assert parameter_gradients == pytest.approx(expected, abs=1e-4)
