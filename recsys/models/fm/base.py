"""Fitted state and scoring that the factorization machine estimators share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import normalize

from recsys.core.arrays import AnyArray, FloatArray
from recsys.kernels.threads import map_parallel
from recsys.models.base import DivergedError
from recsys.models.field_estimator import FieldEstimator
from recsys.models.fm.interactions import (
    compute_coupled_scores,
    iter_group_sums,
    iter_interaction_terms,
)
from recsys.models.fm.sgd import FMParameters


class BaseFM(FieldEstimator):
    """The base class of the factorization machines: input handling, fitted state and scoring.

    Input is a DataFrame, with a field for each column, or a matrix whose `fields` name each
    column's field. The fitted arrays have a first axis of draws, whose predictions are averaged.
    """

    l2: float | Mapping[str, float]
    _has_couplings: ClassVar[bool] = False  # whether each pair of fields has a weight

    @property
    def embeddings_(self) -> FloatArray:
        """The last draw's feature vectors. Draws differ by rotations, so they are not averaged."""
        return np.asarray(self.factors_[-1])

    def factorize(self, left: Any, right: Any) -> tuple[FloatArray, FloatArray]:
        """Split the model in two, so that a matrix product scores every pair of rows.

        Parameters
        ----------
        left, right : sparse CSR matrix with n_features columns
            Encoded rows, such as customers' and products'. No feature may be used by both.

        Returns
        -------
        L, R : ndarray
            The mean raw score of the row `left[i] + right[j]` is `L[i] @ R[j]`.
        """
        left_columns: list[FloatArray] = []
        right_columns: list[FloatArray] = []
        left_scores = self._score_draws(left).mean(axis=0)
        right_scores = self._score_draws(right).mean(axis=0)
        right_groups = np.unique(self.groups_[right.indices])
        for factors, couplings in zip(self.factors_, self.couplings_, strict=True):
            left_sums, right_sums = (
                np.array([sums for sums, _ in iter_group_sums(rows, factors, self.groups_)])
                for rows in (left, right)
            )
            left_columns += list(
                np.tensordot(couplings[right_groups], left_sums, 1) / len(self.factors_)
            )
            right_columns += list(right_sums[right_groups])
        # Each side's scores include the intercept, so subtract it once.
        left_columns += [left_scores - self.intercepts_.mean(), np.ones(len(left_scores))]
        right_columns += [np.ones(len(right_scores)), right_scores]
        return np.column_stack(left_columns), np.column_stack(right_columns)

    def field_pair_importance(self, X: Any) -> pd.DataFrame:
        """Measure how much each pair of fields contributes to the scores of `X`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns given to `fit`.

        Returns
        -------
        DataFrame
            `first`, `second` and `importance`, by descending importance: the standard deviation
            of the pair's interaction term, after regressing out linear effects of the two fields.
            It is invariant to rescaling the vectors against the couplings.
        """
        rows = self._transform_input(X)
        group_by_field = dict(zip(self.fields_, self.groups_, strict=True))
        terms: dict[tuple[int, int], FloatArray] = {}
        for factors, couplings in zip(self.factors_, self.couplings_, strict=True):
            for c, d, term in iter_interaction_terms(rows, factors, self.fields_):
                terms[c, d] = (
                    terms.get((c, d), 0) + couplings[group_by_field[c], group_by_field[d]] * term
                )
        names = self.field_names_
        draw_count = len(self.factors_)
        records = [
            (
                names[c],
                names[d],
                _compute_residual_std(term / draw_count, rows[:, np.isin(self.fields_, [c, d])]),
            )
            for (c, d), term in terms.items()
            if c != d
        ]
        table = pd.DataFrame(records, columns=["first", "second", "importance"])
        return table.sort_values("importance", ascending=False, ignore_index=True)

    def _fit_transform_input(self, X: Any, y: Any = None) -> Any:
        rows = super()._fit_transform_input(X, y)
        self.groups_ = self.fields_ if self._has_couplings else np.zeros_like(self.fields_)
        return rows

    def _get_field_penalties(self) -> FloatArray:
        if not isinstance(self.l2, Mapping):
            return np.full(len(self.field_names_), float(self.l2))
        if set(self.l2) != set(self.field_names_):
            raise ValueError(
                f"l2 must have a value for exactly these fields: {self.field_names_.tolist()}."
            )
        return np.array([self.l2[name] for name in self.field_names_], float)

    def _compute_sgd_penalties(self, rows: Any) -> FloatArray:
        """Divide each feature's penalty by its row count, so that an SGD epoch applies it once."""
        return np.asarray(
            self._get_field_penalties()[self.fields_] / np.maximum(1, rows.count_nonzero(axis=0))
        )

    def _store_draws(self, draws: list[tuple[Any, FloatArray, FloatArray, FloatArray]]) -> None:
        """Store the solver's draws, in the units of the unscaled input."""
        self.intercepts_, self.weights_, self.factors_, self.couplings_ = (
            np.array(parameter_draws, np.float32) for parameter_draws in zip(*draws, strict=True)
        )
        self.weights_ /= self._scales
        self.factors_ /= self._scales[:, None]

    def _store_sgd_parameters(self, parameters: FMParameters, usage_counts: AnyArray) -> None:
        parameters.factors[usage_counts == 0] = 0  # unused features still have their random values
        self._store_draws(
            [(parameters.bias[0], parameters.weights, parameters.factors, np.ones((1, 1)))]
        )

    def _score_draws(self, rows: Any) -> FloatArray:
        """Return the raw scores of `rows`, as float64 of shape (draw_count, row_count)."""

        def score_draw(draw: int) -> FloatArray:
            raw_scores: FloatArray = compute_coupled_scores(
                rows, self.weights_[draw], self.factors_[draw], self.groups_, self.couplings_[draw]
            )
            return np.asarray(raw_scores + self.intercepts_[draw], float)

        with np.errstate(over="ignore", invalid="ignore"):
            draw_scores = np.array(map_parallel(score_draw, range(len(self.factors_))))
        if not np.isfinite(draw_scores).all():
            raise DivergedError
        return draw_scores


def _compute_residual_std(term: FloatArray, columns: Any) -> float:
    """Return the standard deviation of `term` after a linear regression on `columns`."""
    if not term.any():
        return 0.0
    design = normalize(columns.astype(float), axis=0)  # unit-norm columns converge faster
    fitted = LinearRegression().fit(design, term).predict(design)
    return round(float(np.std(term - fitted)), 4)
