"""DeepFM's forward and backward passes: an FM and a network that share field embeddings.

    y = sum_f w_f + sum_{f<g} <e_f, e_g> + network(e_1, ..., e_F)

where e_f and w_f are the sums of the vectors and weights of the row's features in field f.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.serializable import Serializable
from recsys.kernels.top_k import CsrArrays, to_csr_arrays
from recsys.models.embeddings import EmbeddingTable, sum_embeddings
from recsys.models.fm.sgd import INITIAL_STD, Loss
from recsys.models.mlp import DenseLayers

_ADAM_LEARNING_RATE_RATIO = 0.02  # Adam's learning rate, relative to the embeddings' AdaGrad rate
_ADAM_BETA_1 = 0.9
_ADAM_BETA_2 = 0.999


@dataclass(frozen=True)
class FieldRows:
    """A sparse matrix in which each input row is split into `field_count` rows, one per field."""

    matrix: CsrArrays
    field_count: int

    @classmethod
    def from_matrix(cls, rows: Any, fields: IntArray) -> Self:
        """Split the sparse `rows` by `fields`, which holds each column's field index."""
        entries = rows.tocoo()
        field_count = int(fields.max()) + 1
        coordinates = entries.row.astype(np.int64) * field_count + fields[entries.col], entries.col
        shape = rows.shape[0] * field_count, rows.shape[1]
        return cls(to_csr_arrays(sparse.csr_array((entries.data, coordinates), shape)), field_count)

    def expand_row_indices(self, row_indices: IntArray) -> IntArray:
        """Return the indices in `matrix` of all fields of the input rows `row_indices`."""
        first_field_indices = row_indices[:, None] * self.field_count
        return np.asarray(first_field_indices + np.arange(self.field_count)).ravel()

    def embed_rows(self, row_indices: IntArray, embeddings: FloatArray) -> FloatArray:
        """Sum `embeddings` per field, to shape (row_count, field_count, embedding_size)."""
        sums = sum_embeddings(self.matrix, self.expand_row_indices(row_indices), embeddings)
        return sums.reshape(-1, self.field_count, embeddings.shape[1])


@dataclass(frozen=True, eq=False)
class DeepFMHead(Serializable):
    """The layers that score embedded fields. An embedding is its factors, then a linear weight."""

    layer_sizes: IntArray  # from the input layer to the single output unit
    parameters: FloatArray  # float32; each layer's weights and then its biases, concatenated

    @classmethod
    def create_random(cls, layer_sizes: IntArray, rng: np.random.Generator) -> Self:
        """Create a head with He-initialized weights and zero biases."""
        parameter_count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(layer_sizes))
        head = cls(layer_sizes, np.zeros(parameter_count, np.float32))
        for weights in head.layers.weights:
            weights[:] = rng.normal(0, np.sqrt(2 / len(weights)), weights.shape)
        return head

    @property
    @cached
    def layers(self) -> DenseLayers:
        """The dense layers, as views into `parameters`."""
        shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(self.layer_sizes)]
        end_offsets = np.cumsum([height * width for height, width in shapes])
        flat_layers = np.split(self.parameters, end_offsets[:-1])
        layers = [
            flat_layer.reshape(shape) for flat_layer, shape in zip(flat_layers, shapes, strict=True)
        ]
        return DenseLayers([layer[:-1] for layer in layers], [layer[-1] for layer in layers])

    def compute_scores(self, embedded: FloatArray) -> FloatArray:
        return self.forward(embedded)[0]

    def forward(self, embedded: FloatArray) -> tuple[FloatArray, list[FloatArray]]:
        """Return the scores of `embedded`, and the network's activations."""
        vectors = embedded[..., :-1]
        inputs = vectors.reshape(-1, self.layer_sizes[0])
        vector_sums = vectors.sum(axis=1)
        activations = self.layers.compute_activations(inputs)
        interaction_terms = (np.vecdot(vector_sums, vector_sums) - np.vecdot(inputs, inputs)) / 2
        linear_terms = embedded[..., -1].sum(axis=1)
        scores = linear_terms + interaction_terms + self.layers.apply_output_layer(activations)
        return scores, activations

    def backward(
        self, embedded: FloatArray, activations: list[FloatArray], score_gradients: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the gradients of `embedded` and `parameters`, given `score_gradients`."""
        input_gradients, *preactivation_gradients = self.layers.backward(
            activations, score_gradients
        )
        vectors = embedded[..., :-1]
        embedded_gradients = np.empty_like(embedded)
        other_field_sums = vectors.sum(axis=1, keepdims=True) - vectors
        fm_gradients = score_gradients[:, None, None] * other_field_sums
        embedded_gradients[..., :-1] = fm_gradients + input_gradients.reshape(vectors.shape)
        embedded_gradients[..., -1] = score_gradients[:, None]
        layer_gradients = [
            np.append(layer_inputs.T @ gradients, gradients.sum(axis=0))
            for layer_inputs, gradients in zip(activations, preactivation_gradients, strict=True)
        ]
        return embedded_gradients, np.concatenate(layer_gradients)


class DeepFMTrainer:
    """A trainer that updates the embeddings with AdaGrad and the network with Adam."""

    def __init__(
        self,
        feature_count: int,
        factor_count: int,
        layer_sizes: IntArray,
        loss: Loss,
        rng: np.random.Generator,
    ) -> None:
        self.embeddings = EmbeddingTable.create_random(
            feature_count, factor_count + 1, INITIAL_STD, rng
        )
        self.head = DeepFMHead.create_random(layer_sizes, rng)
        self.loss = loss
        self.step_count = 0
        self._first_moment, self._second_moment = np.zeros(
            (2, len(self.head.parameters)), np.float32
        )

    def train_batch(
        self,
        rows: FieldRows,
        row_indices: IntArray,
        targets: FloatArray,
        learning_rate: float,
        l2: float,
    ) -> None:
        """Run one gradient step on the rows at `row_indices`."""
        embedded = rows.embed_rows(row_indices, self.embeddings.vectors)
        scores, activations = self.head.forward(embedded)
        predictions = special.expit(scores) if self.loss == Loss.LOGISTIC else scores
        embedded_gradients, parameter_gradients = self.head.backward(
            embedded, activations, predictions - targets
        )
        field_rows = rows.expand_row_indices(row_indices)
        penalties = np.full(len(field_rows), l2, np.float32)
        self.embeddings.apply_gradients(
            rows.matrix,
            field_rows,
            embedded_gradients.reshape(len(field_rows), -1),
            learning_rate,
            penalties,
        )
        self._apply_adam_step(
            parameter_gradients / len(row_indices), learning_rate * _ADAM_LEARNING_RATE_RATIO
        )

    def _apply_adam_step(self, gradient: FloatArray, step_size: float) -> None:
        self.step_count += 1
        self._first_moment += (1 - _ADAM_BETA_1) * (gradient - self._first_moment)
        self._second_moment += (1 - _ADAM_BETA_2) * (gradient * gradient - self._second_moment)
        first_moment_correction = 1 - _ADAM_BETA_1**self.step_count
        second_moment_correction = 1 - _ADAM_BETA_2**self.step_count
        step_size *= second_moment_correction**0.5 / first_moment_correction
        self.head.parameters[:] -= (
            step_size * self._first_moment / (np.sqrt(self._second_moment) + 1e-8)
        )


def compute_mean_loss(loss: Loss, scores: FloatArray, targets: FloatArray) -> float:
    if loss == Loss.LOGISTIC:
        return float((np.logaddexp(0, scores, dtype=float) - targets * scores).mean())
    return float(np.square(scores - targets, dtype=float).mean() / 2)
