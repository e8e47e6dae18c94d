"""Fit a factorization machine one parameter at a time.

The score is linear in any single parameter, so each has a normal conditional distribution.
Drawing from it is Gibbs sampling (Freudenthaler, Schmidt-Thieme and Rendle, 2011), which also
learns each field's penalty. Taking its mean is alternating least squares.

Features fall into groups, and `couplings[c, d]` scales the interactions of groups c and d. A plain
FM has one group. A categorical FM has one for each field.
"""

from typing import Any

import numpy as np
from scipy import special

from recsys.core.arrays import AnyArray, FloatArray, IntArray
from recsys.kernels.jit import kernel
from recsys.kernels.top_k import CsrArrays, to_csr_arrays
from recsys.models.base import DivergedError
from recsys.models.fm.interactions import compute_coupled_scores, iter_interaction_terms

_INITIAL_STD = 0.1  # non-zero, because interactions have no gradient at zero
_PRECISION_EPSILON = 1e-12  # avoids division by zero for a feature with no rows and no penalty


class CoordinateSolver:
    """A coordinate-wise solver: Gibbs sampling, or ALS if `penalties` gives each field's L2."""

    def __init__(
        self,
        X: Any,
        fields: IntArray,
        groups: IntArray,
        factor_count: int,
        penalties: FloatArray | None,
        has_linear_terms: bool,
        rng: np.random.Generator,
    ) -> None:
        self.X = X
        self.csc_arrays = to_csr_arrays(X.tocsc())
        self.fields = fields
        self.groups = groups
        self.penalties = penalties
        self.has_linear_terms = has_linear_terms
        self.rng = rng
        # Unused features stay at their field's prior mean.
        self.is_feature_used = np.diff(self.csc_arrays[0]) > 0
        self.bias = 0.0
        self.weights = np.zeros(X.shape[1], np.float32)
        self.factors = rng.normal(0, _INITIAL_STD, (factor_count, X.shape[1])).astype(np.float32).T
        self.couplings = np.ones((groups.max() + 1,) * 2, np.float32)
        self.scores = compute_coupled_scores(X, self.weights, self.factors, groups, self.couplings)

    def run_probit_iteration(self, labels: AnyArray) -> None:
        """Run one probit iteration, on latent normal targets whose signs match `labels`."""
        sign = 2.0 * labels - 1
        margin = sign * self.scores
        if self.penalties is None:
            latent_noise = -special.ndtri_exp(
                special.log_ndtr(margin) - self.rng.exponential(size=len(margin))
            )
        else:
            latent_noise = np.exp(-(margin**2) / 2 - special.log_ndtr(margin)) / np.sqrt(2 * np.pi)
        self.run_iteration(self.scores + sign * latent_noise, precision=1)

    def run_iteration(self, targets: FloatArray, precision: float | None = None) -> None:
        """Update every parameter once. `precision` is that of the noise, and is drawn if None."""
        residuals = (targets - self.scores).astype(np.float32)
        if precision is None:
            sampled_precision = self.rng.gamma(
                (1 + len(residuals)) / 2, 2 / (1 + residuals @ residuals)
            )
            precision = float(sampled_precision) if self.penalties is None else 1.0
        if self.has_linear_terms:
            bias_precision = precision * len(residuals)
            shift = residuals.mean() + self._sample_noise(1)[0] / np.sqrt(bias_precision)
            self.bias += shift
            residuals -= shift
            self._update_parameters(self.weights, residuals, precision, self.couplings[:0])
        for factor in self.factors.T:
            self._update_parameters(factor, residuals, precision, self.couplings)
        if len(self.couplings) > 1:
            self._update_couplings(residuals, precision)
        self.scores = targets - residuals
        if not np.isfinite(self.scores).all():
            raise DivergedError

    def _sample_noise(self, size: int) -> FloatArray:
        return self.rng.standard_normal(size) if self.penalties is None else np.zeros(size)

    def _update_parameters(
        self, values: FloatArray, residuals: FloatArray, precision: float, couplings: FloatArray
    ) -> None:
        prior_means, prior_precisions = self._sample_priors(values)
        prior = np.column_stack(
            [
                prior_means[self.fields],
                prior_precisions[self.fields],
                self._sample_noise(len(values)) * self.is_feature_used,
            ]
        )
        _update_coordinates(
            self.csc_arrays, values, residuals, self.groups, couplings, prior, float(precision)
        )

    def _sample_priors(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Draw each field's prior mean and precision from their normal-gamma posterior."""
        if self.penalties is not None:
            return np.zeros(len(self.penalties)), self.penalties
        values = values * self.is_feature_used
        counts = np.bincount(self.fields, self.is_feature_used) + 1
        sums = np.bincount(self.fields, values)
        squared_deviations = (
            np.bincount(self.fields, np.square(values, dtype=float)) - sums**2 / counts
        )
        precisions = self.rng.gamma(counts / 2, 2 / (1 + squared_deviations))
        means = sums / counts + self._sample_noise(len(counts)) / np.sqrt(counts * precisions)
        return means, precisions

    def _update_couplings(self, residuals: FloatArray, precision: float) -> None:
        """Update each coupling, under a unit-variance normal prior centred on 1 (the plain FM)."""
        for c, d, term in iter_interaction_terms(self.X, self.factors, self.groups):
            posterior_precision = 1 + precision * (term @ term)
            log_posterior_gradient = precision * (term @ residuals) + 1 - self.couplings[c, d]
            delta = log_posterior_gradient / posterior_precision
            delta += self._sample_noise(1)[0] / np.sqrt(posterior_precision)
            self.couplings[c, d] = self.couplings[d, c] = self.couplings[c, d] + delta
            residuals -= delta * term


@kernel
def _update_coordinates(
    columns: CsrArrays,
    values: FloatArray,
    residuals: FloatArray,
    groups: IntArray,
    couplings: FloatArray,
    prior: FloatArray,
    precision: float,
) -> None:
    """Update one factor of every feature in place, or its linear weight if `couplings` is empty.

    `prior` has one row per feature: the mean, the precision and a standard normal draw (0 for ALS).
    """
    column_offsets, row_indices, data = columns
    group_count = len(couplings)
    group_sums = np.zeros((len(residuals), group_count), np.float32)
    gradients = np.empty(len(residuals), np.float32)
    for i in range(len(values) if group_count else 0):
        for entry in range(column_offsets[i], column_offsets[i + 1]):
            group_sums[np.uint32(row_indices[entry]), groups[i]] += values[i] * data[entry]
    for i in range(len(values)):
        group = groups[i]
        first_entry = column_offsets[i]
        squared_norm = 0.0
        residual_dot = 0.0
        for entry in range(first_entry, column_offsets[i + 1]):
            row = np.uint32(row_indices[entry])
            coupled_sum = np.float32(1)
            if group_count:
                coupled_sum = -couplings[group, group] * values[i] * data[entry]
                for other_group in range(group_count):
                    coupled_sum += couplings[group, other_group] * group_sums[row, other_group]
            gradient = gradients[entry - first_entry] = data[entry] * coupled_sum
            squared_norm += gradient * gradient
            residual_dot += gradient * residuals[row]
        prior_mean = prior[i, 0]
        prior_precision = prior[i, 1]
        noise = prior[i, 2]
        posterior_precision = precision * squared_norm + prior_precision + _PRECISION_EPSILON
        prior_gradient = prior_precision * (prior_mean - values[i])
        shift = (precision * residual_dot + prior_gradient) / posterior_precision
        delta = shift + noise / np.sqrt(posterior_precision)
        values[i] += delta
        for entry in range(first_entry, column_offsets[i + 1]):
            residuals[np.uint32(row_indices[entry])] -= delta * gradients[entry - first_entry]
            if group_count:
                group_sums[np.uint32(row_indices[entry]), group] += delta * data[entry]
