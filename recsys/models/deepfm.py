"""DeepFM (Guo et al., 2017) for regression and classification."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_consistent_length

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.memory import FORWARD_BATCH_ROWS
from recsys.kernels.threads import map_parallel, split_rows
from recsys.models.base import DivergedError
from recsys.models.deepfm_network import DeepFMHead, DeepFMTrainer, FieldRows, compute_mean_loss
from recsys.models.field_estimator import FieldEstimator, infer_one_hot_fields
from recsys.models.fm.sgd import Loss
from recsys.models.targets import BinaryClassifierMixin, standardize_targets

_MAX_BATCH_ROWS = 256
_MIN_BATCHES_PER_EPOCH = 8
_MAX_FIELD_COUNT = 500  # the network has `n_factors` inputs per field
_MIN_VALIDATION_ROWS = 5  # with fewer, validation loss cannot distinguish epochs
_TARGET_VALIDATION_ROWS = 100
# Training stops once validation loss has not improved for both this many epochs and steps.
_EARLY_STOPPING_EPOCHS = 3
_EARLY_STOPPING_STEPS = 500


@dataclass(eq=False, repr=False, kw_only=True)
class BaseDeepFM(FieldEstimator):
    """The parameters, training and raw scores that the classifier and the regressor share."""

    n_factors: int = 16
    hidden_layer_sizes: Sequence[int] = (64, 32)
    n_iter: int = 100
    l2: float = 0.02
    learning_rate: float = 0.1
    validation_fraction: float = 0.1
    fields: Any = None
    random_state: int | None = 0

    def _infer_fields(self, rows: Any) -> list[str]:
        column_count = rows.shape[1]
        if column_count > _MAX_FIELD_COUNT:
            return [f"x{first_column}" for first_column in infer_one_hot_fields(rows)]
        return [f"x{column}" for column in range(column_count)]

    def _fit(self, rows: Any, targets: FloatArray, loss: Loss) -> None:
        check_consistent_length(rows, targets)
        rng = np.random.default_rng(self.random_state)
        layer_sizes = self._compute_layer_sizes()
        trainer = DeepFMTrainer(rows.shape[1], self.n_factors, layer_sizes, loss, rng)
        validation_indices, train_indices = np.split(
            rng.permutation(len(targets)), [self._count_validation_rows(len(targets))]
        )
        # A feature absent from the training rows would keep its random initialization.
        trainer.embeddings.vectors[rows[train_indices].count_nonzero(axis=0) == 0] = 0
        with np.errstate(all="ignore"):  # reported as divergence
            embeddings, head = self._train_with_early_stopping(
                trainer,
                FieldRows.from_matrix(rows, self.fields_),
                np.float32(targets),
                train_indices,
                validation_indices,
                rng,
            )
        if not (np.isfinite(embeddings).all() and np.isfinite(head.parameters).all()):
            raise DivergedError
        embeddings = embeddings / self._scales[:, None]
        self.embeddings_ = embeddings[:, :-1]
        self.weights_ = embeddings[:, -1]
        self.layer_sizes_ = layer_sizes
        self.network_ = head.parameters

    def _count_validation_rows(self, row_count: int) -> int:
        """Return the validation set's size: up to a fifth of a small table, as it overfits fast."""
        validation_count = max(
            int(self.validation_fraction * row_count), min(_TARGET_VALIDATION_ROWS, row_count // 5)
        )
        return (
            validation_count
            if self.validation_fraction and validation_count >= _MIN_VALIDATION_ROWS
            else 0
        )

    def _compute_layer_sizes(self) -> IntArray:
        if len(self.field_names_) > _MAX_FIELD_COUNT:
            raise ValueError(
                f"X has {len(self.field_names_)} fields, but the maximum is {_MAX_FIELD_COUNT}. "
                "Group a matrix's columns with `fields`."
            )
        if not 0 <= self.validation_fraction < 1:
            raise ValueError(
                f"validation_fraction must be in [0, 1), got {self.validation_fraction}."
            )
        hidden_sizes = np.atleast_1d(self.hidden_layer_sizes).astype(int)
        if (hidden_sizes < 1).any():
            raise ValueError(
                f"Each of hidden_layer_sizes must be at least 1, got {self.hidden_layer_sizes}."
            )
        return np.array([len(self.field_names_) * self.n_factors, *hidden_sizes, 1])

    def _train_with_early_stopping(
        self,
        trainer: DeepFMTrainer,
        rows: FieldRows,
        targets: Any,
        train_indices: IntArray,
        validation_indices: IntArray,
        rng: np.random.Generator,
    ) -> tuple[FloatArray, DeepFMHead]:
        """Train, and return the embeddings and head of the epoch with the lowest validation loss.

        If `validation_indices` is empty, return those of the last epoch.
        """
        batch_size = min(_MAX_BATCH_ROWS, -(-len(train_indices) // _MIN_BATCHES_PER_EPOCH))
        max_epochs_since_best = max(
            _EARLY_STOPPING_EPOCHS,
            _EARLY_STOPPING_STEPS * batch_size // len(train_indices),
        )
        best_state = (trainer.embeddings.vectors, trainer.head)
        losses = []
        for epoch in range(self.n_iter):
            self.n_iter_ = epoch + 1
            for batch_indices in split_rows(rng.permutation(train_indices), batch_size):
                trainer.train_batch(
                    rows, batch_indices, targets[batch_indices], self.learning_rate, self.l2
                )
            if not len(validation_indices):
                continue
            scores = _score_rows(rows, validation_indices, trainer.embeddings.vectors, trainer.head)
            losses.append(compute_mean_loss(trainer.loss, scores, targets[validation_indices]))
            epochs_since_best = len(losses) - 1 - np.argmin(losses)
            if epochs_since_best == 0:
                best_state = trainer.embeddings.vectors.copy(), deepcopy(trainer.head)
            elif epochs_since_best >= max_epochs_since_best:
                break
        return best_state

    def _predict_raw(self, X: Any) -> FloatArray:
        rows = self._transform_input(X)
        embeddings = np.column_stack([self.embeddings_, self.weights_])
        head = DeepFMHead(self.layer_sizes_, self.network_)
        row_indices = np.arange(rows.shape[0])
        scores = _score_rows(
            FieldRows.from_matrix(rows, self.fields_), row_indices, embeddings, head
        )
        if not np.isfinite(scores).all():
            raise DivergedError
        return scores


class DeepFMRegressor(RegressorMixin, BaseDeepFM):  # type: ignore[misc]
    """A DeepFM regressor: a factorization machine and a network that share field embeddings.

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    hidden_layer_sizes : sequence of int, default=(64, 32)
        The number of units in each hidden layer.
    n_iter : int, default=100
        The maximum number of epochs.
    l2 : float, default=0.02
        The L2 penalty on an embedding, applied once per row that uses it.
    learning_rate : float, default=0.1
        The step size of the embeddings. The network's step size is proportional to it.
    validation_fraction : float, default=0.1
        The fraction of rows held out for early stopping. A small table holds out 100 rows or a
        fifth, whichever is fewer. With 0, or under 25 rows, all `n_iter` epochs run.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. The maximum is 500 fields. None makes one field per
        column, or with more than 500 columns, one per run of one-hot columns.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    mean_, scale_ : float
        The targets' mean and standard deviation. The other attributes are in standardized units.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The vectors, in the order of `get_feature_names()`.
    weights_ : ndarray of shape (n_features,)
        The linear weights.
    layer_sizes_, network_ : ndarray
        The layer sizes, and each layer's weights and biases, flattened and concatenated.
    n_iter_ : int
        The number of epochs that ran.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = DeepFMRegressor().fit(X, [5, 1, 2, 4] * 25)
    >>> model.predict(X[:4]).round().tolist()
    [5.0, 1.0, 2.0, 4.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a regressor to `X` and `y`.

        Parameters
        ----------
        X : DataFrame, or array or sparse matrix of shape (n_rows, n_features)
            Each column of a DataFrame is a field, encoded by `FieldEncoder`.
        y : array-like of shape (n_rows,)
            Finite numbers, on any scale.

        Returns
        -------
        self
        """
        rows = self._fit_transform_input(X, y)
        targets, self.mean_, self.scale_ = standardize_targets(y)
        self._fit(rows, targets, Loss.SQUARED)
        return self

    def predict(self, X: Any) -> FloatArray:
        """Predict each row's target.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return np.asarray(self._predict_raw(X) * self.scale_ + self.mean_)


class DeepFMClassifier(BinaryClassifierMixin, BaseDeepFM):
    """A binary DeepFM classifier: a factorization machine and a network that share embeddings.

    Parameters
    ----------
    n_factors : int, default=16
        The number of latent factors.
    hidden_layer_sizes : sequence of int, default=(64, 32)
        The number of units in each hidden layer.
    n_iter : int, default=100
        The maximum number of epochs.
    l2 : float, default=0.02
        The L2 penalty on an embedding, applied once per row that uses it.
    learning_rate : float, default=0.1
        The step size of the embeddings. The network's step size is proportional to it.
    validation_fraction : float, default=0.1
        The fraction of rows held out for early stopping. A small table holds out 100 rows or a
        fifth, whichever is fewer. With 0, or under 25 rows, all `n_iter` epochs run.
    fields : array-like of shape (n_features,), default=None
        For a matrix, each column's field. The maximum is 500 fields. None makes one field per
        column, or with more than 500 columns, one per run of one-hot columns.
    random_state : int or None, default=0
        The random seed. None gives a different fit each time.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    embeddings_ : ndarray of shape (n_features, n_factors)
        The vectors, in the order of `get_feature_names()`.
    weights_ : ndarray of shape (n_features,)
        The linear weights.
    layer_sizes_, network_ : ndarray
        The layer sizes, and each layer's weights and biases, flattened and concatenated.
    n_iter_ : int
        The number of epochs that ran.
    field_names_, fields_ : ndarray
        The field names, and each feature's field index.
    encoder_ : FieldEncoder
        Only after a fit to a DataFrame.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"] * 25, "item": ["rye", "pie"] * 50})
    >>> model = DeepFMClassifier().fit(X, ["yes", "no", "no", "yes"] * 25)
    >>> model.predict(X[:4]).tolist()
    ['yes', 'no', 'no', 'yes']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a binary classifier to `X` and `y`.

        Parameters
        ----------
        X : DataFrame, or array or sparse matrix of shape (n_rows, n_features)
            Each column of a DataFrame is a field, encoded by `FieldEncoder`.
        y : array-like of shape (n_rows,)
            Labels of exactly two classes.

        Returns
        -------
        self
        """
        rows = self._fit_transform_input(X, y)
        self._fit(rows, self._encode_labels(y), Loss.LOGISTIC)
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Estimate each class's probability.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            Columns are in the order of `classes_`.
        """
        positive_probability = special.expit(self._predict_raw(X))
        return np.column_stack([1 - positive_probability, positive_probability])


def _score_rows(
    rows: FieldRows, row_indices: IntArray, embeddings: FloatArray, head: DeepFMHead
) -> FloatArray:
    def score_batch(batch_indices: IntArray) -> FloatArray:
        with np.errstate(all="ignore"):  # reported as divergence
            # In float32, a row's score would vary slightly with the other rows of its batch.
            return head.compute_scores(rows.embed_rows(batch_indices, embeddings).astype(float))

    batch_scores = map_parallel(score_batch, split_rows(row_indices, FORWARD_BATCH_ROWS))
    return np.concatenate([np.zeros(0), *batch_scores])
