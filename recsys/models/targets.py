"""Target encoding for regressors and binary classifiers."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import assert_all_finite, column_or_1d

from recsys.core.arrays import AnyArray, FloatArray
from recsys.core.text import format_count


def standardize_targets(y: Any) -> tuple[FloatArray, float, float]:
    """Return the standardized `y`, with its mean and scale."""
    targets = column_or_1d(y, dtype=float, warn=True)
    assert_all_finite(targets, input_name="y")
    mean = targets.mean()
    scale = targets.std() or 1
    return (targets - mean) / scale, mean, scale


class BinaryClassifierMixin(ClassifierMixin):  # type: ignore[misc]
    """Label encoding and `predict` for a binary classifier that defines `predict_proba`."""

    def predict(self, X: Any) -> AnyArray:
        """Predict each row's most probable class.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def _encode_labels(self, y: Any) -> FloatArray:
        labels = column_or_1d(y, warn=True)
        if type_of_target(labels, "y", raise_unknown=True) == "continuous":
            regressor = type(self).__name__.replace("Classifier", "Regressor")
            raise ValueError(f"Unknown label type: continuous. Use {regressor} for numbers.")
        self.classes_, targets = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                "Only binary classification is supported. "
                f"y has {format_count(len(self.classes_), 'class', 'classes')}."
            )
        return np.asarray(targets, np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
