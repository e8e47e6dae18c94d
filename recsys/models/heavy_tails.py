"""Detect heavy-tailed columns, whose outliers an FM would multiply into every interaction."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from recsys.core.arrays import AnyArray, FloatArray

_MAX_Z_SCORE = 5.0  # about the extreme of a normal sample of a million values
_MIN_LINEAR_R2_GAIN = 0.02  # R-squared advantage at which a column stays untransformed


def fit_asinh_parameters(columns: dict[int, FloatArray], y: Any) -> dict[int, tuple[float, float]]:
    """Return the centre and scale of an asinh transform for each of `columns` that needs one.

    A column with outliers needs one unless `y` follows it linearly. That is tested on what the
    other columns leave unexplained, since one column's outliers would hide another's effect.
    """
    parameters = {
        key: _fit_centre_and_scale(values)
        for key, values in columns.items()
        if _has_outliers(values)
    }
    if not parameters or y is None or np.size(y) != len(next(iter(columns.values()))):
        return parameters
    targets = _encode_targets(np.ravel(y))
    if not np.isfinite(targets).all():  # the estimator refuses them
        return parameters
    compressed = {
        key: np.arcsinh((columns[key] - centre) / scale)
        for key, (centre, scale) in parameters.items()
    }
    partial_residuals = _compute_partial_residuals(columns, compressed, targets)
    return {
        key: parameters[key]
        for key, residuals in partial_residuals.items()
        if _compute_r2(columns[key], residuals)
        <= _compute_r2(compressed[key], residuals) + _MIN_LINEAR_R2_GAIN
    }


def _has_outliers(values: FloatArray) -> bool:
    present_values = values[~np.isnan(values)]
    if not len(present_values):
        return False
    max_deviation = np.abs(present_values - present_values.mean()).max()
    return bool(max_deviation > _MAX_Z_SCORE * present_values.std())


def _fit_centre_and_scale(values: FloatArray) -> tuple[float, float]:
    centre = np.nanmedian(values)
    deviations = np.abs(values[~np.isnan(values)] - centre)
    scale = np.median(deviations[deviations > 0]) if deviations.any() else 1.0
    return float(centre), float(scale)


def _compute_partial_residuals(
    columns: dict[int, FloatArray], compressed: dict[int, FloatArray], targets: FloatArray
) -> dict[int, FloatArray]:
    """Return `targets` minus the other columns' linear effects, for each key of `compressed`."""
    keys = np.array([*columns, *compressed])
    design = np.column_stack([*columns.values(), *compressed.values()])
    design = np.nan_to_num(StandardScaler().fit_transform(design))
    weights = np.linalg.lstsq(design, targets - targets.mean())[0]
    residuals = targets - design @ weights
    return {key: residuals + design[:, keys == key] @ weights[keys == key] for key in compressed}


def find_outlier_column_maxima(rows: Any, scales: FloatArray, y: Any) -> dict[int, float]:
    """Return the largest magnitude of each column of the CSR `rows` that needs a transform.

    `scales` has the root mean square of each column's non-zero values.
    """
    is_outlier = np.abs(rows.data) > _MAX_Z_SCORE * scales[rows.indices]
    candidates = np.unique(rows.indices[is_outlier])
    columns = rows[:, candidates].tocsc()
    maxima = {}
    targets = np.ravel(y) if y is not None and np.size(y) == rows.shape[0] else None
    for column, (start, end) in zip(candidates.tolist(), pairwise(columns.indptr), strict=True):
        values = columns.data[start:end].astype(float)
        row_indices = columns.indices[start:end]
        column_targets = None if targets is None else targets[row_indices]
        if fit_asinh_parameters({column: values}, column_targets):
            maxima[column] = float(np.abs(values).max())
    return maxima


def _encode_targets(y: AnyArray) -> FloatArray:
    return y.astype(float) if y.dtype.kind in "biuf" else pd.factorize(y)[0].astype(float)


def _compute_r2(values: FloatArray, targets: FloatArray) -> float:
    is_present = ~np.isnan(values)
    with np.errstate(invalid="ignore", divide="ignore"):  # constant targets give NaN
        correlation = np.corrcoef(values[is_present], targets[is_present])[0, 1]
    return float(np.nan_to_num(correlation**2))
