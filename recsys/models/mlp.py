"""The forward and backward passes of a small neural network."""

from dataclasses import dataclass

import numpy as np

from recsys.core.arrays import FloatArray
from recsys.core.serializable import Serializable
from recsys.kernels.jit import kernel


@dataclass(frozen=True, eq=False)
class DenseLayers(Serializable):
    """Dense layers with ReLU between them, and one output."""

    weights: list[FloatArray]
    biases: list[FloatArray]

    def compute_logits(self, inputs: FloatArray) -> FloatArray:
        """Return the log-odds of each row of `inputs`."""
        return self.apply_output_layer(self.compute_activations(inputs))

    def compute_input_gradients(self, inputs: FloatArray) -> FloatArray:
        """Return the gradient of each row's log-odds with respect to `inputs`."""
        return self.backward(self.compute_activations(inputs), np.ones(len(inputs), np.float32))[0]

    def compute_activations(self, inputs: FloatArray) -> list[FloatArray]:
        """Return the input of each layer, starting with `inputs`."""
        activations = [inputs]
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            activations.append(apply_bias_relu(activations[-1] @ weights, bias))
        return activations

    def apply_output_layer(self, activations: list[FloatArray]) -> FloatArray:
        return np.asarray(activations[-1] @ self.weights[-1][:, 0] + self.biases[-1])

    def backward(
        self, activations: list[FloatArray], output_gradients: FloatArray
    ) -> list[FloatArray]:
        """Backpropagate to the gradients of the inputs, then of each layer's pre-activations."""
        gradients = [output_gradients[:, None]]
        for weights, hidden in zip(self.weights[:0:-1], activations[:0:-1], strict=True):
            gradients.insert(0, (gradients[0] @ weights.T) * (hidden > 0))
        return [gradients[0] @ self.weights[0].T, *gradients]


@kernel
def apply_bias_relu(preactivations: FloatArray, bias: FloatArray) -> FloatArray:
    """Add the bias and apply ReLU, in place."""
    for row in preactivations:
        for unit in range(len(row)):
            value = row[unit] + bias[unit]
            row[unit] = 0 if value < 0 else value
    return preactivations
