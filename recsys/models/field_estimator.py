"""Input handling for estimators whose columns belong to fields."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from recsys.core.arrays import AnyArray, FloatArray
from recsys.models.base import DivergedError, Estimator
from recsys.models.field_encoder import FieldEncoder
from recsys.models.heavy_tails import find_outlier_column_maxima

# The solvers' initialization and step sizes assume values near 1. A column whose root mean square
# is at most this, such as a one-hot or standardised one, is not rescaled.
_MAX_UNSCALED_RMS = 2.0


class FieldEstimator(Estimator):
    """The base of estimators that take a DataFrame, or a matrix with each column's field."""

    fields: Any

    def get_feature_names(self) -> AnyArray:
        """Name the features, in the order of `embeddings_`.

        Returns
        -------
        ndarray of shape (n_features,)
            Such as "item=rye" for a DataFrame, and "x0" for a matrix.
        """
        check_is_fitted(self)
        if hasattr(self, "encoder_"):
            return self.encoder_.get_feature_names_out()
        return np.array([f"x{index}" for index in range(len(self.fields_))], object)

    def _fit_transform_input(self, X: Any, y: Any = None) -> Any:
        """Learn the fields of `X`, and return it as CSR rows with large columns scaled down."""
        self._check_parameters()
        self.__dict__.pop("encoder_", None)
        if isinstance(X, pd.DataFrame):
            self.encoder_ = FieldEncoder().fit(X, y)
            rows = self.encoder_.transform(X)
            field_labels = self.encoder_.names_[self.encoder_.fields_]
        else:
            rows = self._validate_sparse_input(X, reset=True)
            fields = self._infer_fields(rows) if self.fields is None else self.fields
            field_labels = np.asarray(fields, str)
        if len(field_labels) != rows.shape[1] or not rows.shape[0]:
            raise ValueError(
                "X needs at least one row, and `fields` one entry per column. "
                f"X has shape {rows.shape}, and `fields` has length {len(field_labels)}."
            )
        self.fields_, field_names = pd.factorize(field_labels)
        self.field_names_ = np.array(field_names, str)
        self._scales = _compute_column_scales(rows, y)
        rows.data /= self._scales[rows.indices]
        return rows

    def _infer_fields(self, rows: Any) -> list[str]:
        return ["all" for _ in range(rows.shape[1])]

    def _transform_input(self, X: Any) -> Any:
        check_is_fitted(self, "weights_")
        if hasattr(self, "encoder_"):
            return self.encoder_.transform(X)
        return self._validate_sparse_input(X, reset=False)


def infer_one_hot_fields(rows: Any) -> list[int]:
    """Label each column with the first column of its one-hot run.

    A run is a range of consecutive columns in which no row has two stored entries.
    """
    entries = rows.sorted_indices().tocoo()
    later_entries = np.flatnonzero(np.diff(entries.row) == 0) + 1
    # For each column, the closest earlier column that shares a row with it.
    previous_columns = np.full(rows.shape[1], -1)
    np.maximum.at(previous_columns, entries.col[later_entries], entries.col[later_entries - 1])
    run_starts = [0]
    for column in range(1, rows.shape[1]):
        run_starts.append(column if previous_columns[column] >= run_starts[-1] else run_starts[-1])
    return run_starts


def _compute_column_scales(rows: Any, y: Any) -> FloatArray:
    """Return each column's root mean square of non-zero values, or 1 if that is small.

    A column with outliers that are not linearly related to `y` is scaled by its largest magnitude
    instead, which bounds their effect on the interactions.
    """
    with np.errstate(over="ignore"):
        squared_sums = np.bincount(rows.indices, np.square(rows.data), rows.shape[1])
    if not np.isfinite(squared_sums).all():  # scoring squares the unscaled values too
        raise DivergedError
    scales = np.sqrt(squared_sums / np.maximum(1, rows.count_nonzero(axis=0)))
    for column, maximum in find_outlier_column_maxima(rows, scales, y).items():
        scales[column] = maximum
    return np.where(scales > _MAX_UNSCALED_RMS, scales, 1).astype(np.float32)
