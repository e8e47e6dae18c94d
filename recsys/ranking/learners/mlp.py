"""A small neural network on the ranker's features.

It fits smooth effects that trees approximate only in steps, and is much cheaper per row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.neural_network import MLPClassifier

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.memory import release_memory
from recsys.core.serializable import Serializable
from recsys.kernels.jit import inline_kernel, kernel
from recsys.models.mlp import DenseLayers, apply_bias_relu
from recsys.ranking.training_set import TrainingSet

_HIDDEN_LAYER_SIZES = (64, 32)
_MIN_EPOCHS = 4
_BATCH_ROWS = 512
_LARGE_BATCH_ROWS = 1024
_LARGE_BATCH_THRESHOLD_ROWS = 300_000  # above it, large batches still give enough steps
_MIN_OPTIMIZER_STEPS = 600  # a small training set gets more epochs, to reach about this many
_KERNEL_CHUNK_ROWS = 64  # rows whose encoded inputs fit in the cache
_ENCODING_CHUNK_ROWS = 16 * _BATCH_ROWS  # rows that are encoded at a time
_SCALING_SAMPLE_ROWS = 20_000  # for estimating the input scales
_MIN_MISSING_RATIO = 0.03  # a feature that is missing more often gets a missing-value indicator


@dataclass(frozen=True, eq=False)
class InputLayer(Serializable):
    """The scaling and first-layer weights of a subset of the features."""

    scale: FloatArray
    means: FloatArray  # of the compressed values
    weights: FloatArray
    indicator_means: FloatArray
    indicator_weights: FloatArray  # of "is missing"; zero for most features

    def __getitem__(self, columns: IntArray) -> Self:
        return type(self)(*(getattr(self, field.name)[columns] for field in fields(self)))

    @property
    @cached
    def _indicator_columns(self) -> IntArray:
        return np.flatnonzero(self.indicator_weights.any(axis=1))

    @property
    @cached
    def _stacked_weights(self) -> FloatArray:
        return np.concatenate([self.weights, self.indicator_weights[self._indicator_columns]])

    def compute_preactivations(
        self, rows: FloatArray, partial_sums: Sequence[tuple[FloatArray, IntArray]] = ()
    ) -> FloatArray:
        """Return these features' contribution to the first layer, plus `partial_sums`.

        Each of those is other features' contribution, and the row of it to add to each of `rows`.
        """
        total = np.zeros((len(rows), self.weights.shape[1]), np.float32)
        for sums, row_indices in partial_sums:
            _add_indexed_rows(total, sums, row_indices)
        _add_weighted_inputs(
            total,
            np.ascontiguousarray(rows.T),
            self.scale,
            self._indicator_columns,
            self._stacked_weights,
        )
        return total

    def compute_attributions(self, rows: FloatArray, gradients: FloatArray) -> FloatArray:
        """Return first-order contributions to the log-odds, relative to an average candidate."""
        attributions = _scale_and_compress(rows, self.scale)
        columns = self._indicator_columns
        attributions -= self.means
        attributions *= (self.weights @ gradients.T).T
        indicators = _compute_missing_indicators(rows, columns) - self.indicator_means[columns]
        attributions[:, columns] += indicators * (self.indicator_weights[columns] @ gradients.T).T
        return np.asarray(attributions)


@dataclass(frozen=True, eq=False)
class RankerNetwork(Serializable):
    """An MLP whose first layer, a sum over features, can be computed in separate parts."""

    input_layer: InputLayer
    input_bias: FloatArray
    later_layers: DenseLayers

    def predict_margins(self, preactivations: FloatArray) -> FloatArray:
        """Return the log-odds, given the first layer's `preactivations` without the bias."""
        return self.later_layers.compute_logits(self._apply_first_activation(preactivations))

    def compute_gradients(self, preactivations: FloatArray) -> FloatArray:
        """Return the gradient of the log-odds with respect to `preactivations`."""
        activations = self._apply_first_activation(preactivations)
        return np.asarray(
            self.later_layers.compute_input_gradients(activations) * (activations > 0)
        )

    def _apply_first_activation(self, preactivations: FloatArray) -> FloatArray:
        return apply_bias_relu(preactivations.copy(), self.input_bias)


def fit_network(examples: TrainingSet, seed: int) -> RankerNetwork:
    """Train the network, averaging its weights over the second half to reduce their variance."""
    row_count = len(examples.feature_matrix)
    encoder = _InputEncoder(examples.feature_matrix[:: 1 + row_count // _SCALING_SAMPLE_ROWS])
    release_memory(examples.feature_matrix.size)
    batch_size = _LARGE_BATCH_ROWS if row_count > _LARGE_BATCH_THRESHOLD_ROWS else _BATCH_ROWS
    model = MLPClassifier(
        _HIDDEN_LAYER_SIZES,
        # scikit-learn divides alpha by the batch size.
        alpha=0.3 * batch_size / np.sqrt(examples.labels.sum()),
        learning_rate_init=0.002,
        shuffle=False,
        random_state=seed,
    )
    chunks = _build_shuffled_chunks(row_count, np.random.default_rng(seed))
    snapshots = []
    row_weights = examples.sample_weights / examples.sample_weights.mean()
    for chunk_index, chunk in enumerate(chunks):
        rows, classes, class_weights = _expand_soft_labels(chunk, examples.labels)
        batch_count = -(-len(chunk) // batch_size)
        model.batch_size = -(-len(rows) // batch_count)
        model.partial_fit(
            encoder(examples.feature_matrix[rows]),
            classes,
            row_weights[rows] * class_weights,
            [False, True],
        )
        if chunk_index >= len(chunks) // 2:
            snapshots.append([layer.copy() for layer in model.coefs_ + model.intercepts_])
    return _build_averaged_network(snapshots, encoder)


def _build_averaged_network(
    snapshots: list[list[FloatArray]], encoder: _InputEncoder
) -> RankerNetwork:
    """Average `snapshots`, each of which lists every layer's weights and then every bias."""
    means = [np.mean(layers, axis=0) for layers in zip(*snapshots, strict=True)]
    layer_count = len(means) // 2
    first_weights, *weights = means[:layer_count]
    bias, *biases = means[layer_count:]
    inputs = encoder.build_input_layer(first_weights)
    bias -= inputs.means @ inputs.weights + inputs.indicator_means @ inputs.indicator_weights
    return RankerNetwork(inputs, bias, DenseLayers(weights, biases))


def _build_shuffled_chunks(row_count: int, rng: np.random.Generator) -> list[IntArray]:
    epochs = max(_MIN_EPOCHS, _MIN_OPTIMIZER_STEPS // -(-row_count // _BATCH_ROWS))
    permutations = (rng.permutation(row_count) for _ in range(epochs))
    return [
        chunk
        for permutation in permutations
        for chunk in np.array_split(permutation, -(-row_count // _ENCODING_CHUNK_ROWS))
    ]


def _expand_soft_labels(
    rows: IntArray, labels: FloatArray
) -> tuple[IntArray, BoolArray, FloatArray]:
    """Split each soft-labelled row into two weighted rows, as scikit-learn needs hard labels."""
    class_weights = np.column_stack([1 - labels[rows], labels[rows]])
    indices, classes = np.nonzero(class_weights)
    return rows[indices], classes.astype(bool), class_weights[indices, classes]


class _InputEncoder:
    """A standardizer that adds an indicator for each distinct pattern of missing values."""

    def __init__(self, sample: FloatArray) -> None:
        magnitudes = (column[column > 0] for column in map(np.abs, sample.T))
        medians = [np.median(column) if len(column) else 1 for column in magnitudes]
        self.scale = (2 / np.clip(medians, 1e-12, 1e12)).astype(np.float32)
        is_missing = np.isnan(sample)
        distinct = np.unique(np.packbits(is_missing, axis=0), axis=1, return_index=True)[1]
        self.indicator_columns = np.sort(
            distinct[is_missing.mean(axis=0)[distinct] > _MIN_MISSING_RATIO]
        )
        raw = self._encode_unstandardized(sample)
        self.mean = raw.mean(axis=0)
        self.standard_deviation = raw.std(axis=0) + np.float32(0.05)

    def __call__(self, rows: FloatArray) -> FloatArray:
        raw = self._encode_unstandardized(rows)
        raw -= self.mean
        raw /= self.standard_deviation
        return raw

    def _encode_unstandardized(self, rows: FloatArray) -> FloatArray:
        return np.hstack(
            [
                _scale_and_compress(rows, self.scale),
                _compute_missing_indicators(rows, self.indicator_columns),
            ]
        )

    def build_input_layer(self, first_weights: FloatArray) -> InputLayer:
        feature_count = len(self.scale)
        weights = first_weights / self.standard_deviation[:, None]
        indicator_means = np.zeros_like(self.scale)
        indicator_weights = np.zeros_like(weights[:feature_count])
        indicator_means[self.indicator_columns] = self.mean[feature_count:]
        indicator_weights[self.indicator_columns] = weights[feature_count:]
        return InputLayer(
            self.scale,
            self.mean[:feature_count],
            weights[:feature_count],
            indicator_means,
            indicator_weights,
        )


def _compute_missing_indicators(rows: FloatArray, columns: IntArray) -> FloatArray:
    return np.isnan(rows[:, columns]).astype(np.float32)


def _scale_and_compress(rows: FloatArray, scale: FloatArray) -> FloatArray:
    values: FloatArray = rows * scale
    _compress_values(values.ravel("K"))
    return values


@kernel
def _add_indexed_rows(totals: FloatArray, partial_sums: FloatArray, rows: IntArray) -> None:
    for i in range(len(totals)):
        total = totals[i]
        partial_sum = partial_sums[rows[i]]
        for unit in range(len(total)):
            total[unit] += partial_sum[unit]


@kernel
def _compress_values(values: FloatArray) -> None:
    for i in range(len(values)):
        values[i] = _compress_value(values[i])


@inline_kernel
def _compress_value(value: Any) -> Any:
    """Approximate a signed logarithm with square roots, which vectorize. NaN becomes 0."""
    offset = np.float32(1)
    max_value = np.float32(1e9)
    eighth_root = np.sqrt(np.sqrt(np.sqrt(offset + min(abs(value), max_value))))
    magnitude = np.float32(8) * (eighth_root - offset)
    return magnitude if value > 0 else -magnitude if value < 0 else np.float32(0)


@kernel
def _add_weighted_inputs(
    total: FloatArray,
    columns: FloatArray,
    scale: FloatArray,
    indicator_columns: IntArray,
    weights: FloatArray,
) -> None:
    """Add the encoded `columns` times `weights` to `total`, in chunks that fit the CPU cache."""
    inputs = np.zeros((len(weights), _KERNEL_CHUNK_ROWS), np.float32)
    chunk_sums = np.empty((_KERNEL_CHUNK_ROWS, total.shape[1]), np.float32)
    for start in range(0, len(total), _KERNEL_CHUNK_ROWS):
        row_count = min(_KERNEL_CHUNK_ROWS, len(total) - start)
        for feature in range(len(scale)):
            source = columns[feature, start:]
            target = inputs[feature]
            factor = scale[feature]
            for i in range(row_count):
                target[i] = _compress_value(source[i] * factor)
        for indicator in range(len(indicator_columns)):
            source = columns[indicator_columns[indicator], start:]
            target = inputs[len(scale) + indicator]
            for i in range(row_count):
                target[i] = np.isnan(source[i])
        np.dot(inputs.T, weights, chunk_sums)
        for i in range(row_count):
            for unit in range(total.shape[1]):
                total[np.uint64(start + i), unit] += chunk_sums[i, unit]
