"""Fit a factorization machine to targets, by Gibbs sampling, least squares or SGD."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_consistent_length

from recsys.core.arrays import FloatArray
from recsys.models.base import DivergedError
from recsys.models.fm.base import BaseFM
from recsys.models.fm.gibbs import CoordinateSolver
from recsys.models.fm.sgd import INITIAL_STD, FMParameters, Loss, TrainingRows

_BURN_IN_FRACTION = 0.1  # of the iterations; their draws depend on the initialization
_MAX_TRAINING_RMSE = 2.0  # training RMSE on standardised targets, where the mean alone scores 1


@dataclass(eq=False, repr=False, kw_only=True)
class BaseSupervisedFM(BaseFM):
    """The parameters and solvers of an FM with one target for each row."""

    n_factors: int = 16
    solver: Literal["gibbs", "als", "sgd"] = "gibbs"
    n_iter: int = 200
    n_draws: int = 100
    l2: float | Mapping[str, float] = 10.0
    learning_rate: float = 0.2
    biased: bool = True
    fields: Any = None
    random_state: int | None = 0

    def _fit(self, rows: Any, targets: FloatArray, loss: Loss) -> None:
        check_consistent_length(rows, targets)
        supported_solvers = ["gibbs", "als"] if self._has_couplings else ["gibbs", "als", "sgd"]
        if self.solver not in supported_solvers:
            raise ValueError(f"solver must be one of {supported_solvers}, got {self.solver!r}.")
        with np.errstate(all="ignore"):  # reported as divergence
            run_solver = self._fit_sgd if self.solver == "sgd" else self._fit_coordinatewise
            run_solver(rows, targets, loss, np.random.default_rng(self.random_state))

    def _fit_sgd(
        self, rows: Any, targets: FloatArray, loss: Loss, rng: np.random.Generator
    ) -> None:
        parameters = FMParameters.create_random(rows.shape[1], self.n_factors, INITIAL_STD, rng)
        penalties = self._compute_sgd_penalties(rows)
        for _ in range(self.n_iter):
            order = rng.permutation(len(targets))
            parameters.train_epoch(
                TrainingRows.from_matrix(rows, order, targets[order]),
                loss,
                self.learning_rate,
                penalties,
                self.biased,
            )
        if loss == Loss.SQUARED:
            rmse = np.sqrt(np.mean((parameters.predict(rows) - targets) ** 2))
            if rmse > _MAX_TRAINING_RMSE:
                raise DivergedError
        self._store_sgd_parameters(parameters, rows.count_nonzero(axis=0))

    def _fit_coordinatewise(
        self, rows: Any, targets: FloatArray, loss: Loss, rng: np.random.Generator
    ) -> None:
        penalties = self._get_field_penalties() if self.solver == "als" else None
        solver = CoordinateSolver(
            rows, self.fields_, self.groups_, self.n_factors, penalties, self.biased, rng
        )
        draw_count = self.n_draws if penalties is None else 1
        burn_in_count = int(self.n_iter * _BURN_IN_FRACTION)
        draw_iterations = np.linspace(self.n_iter - 1, burn_in_count, draw_count).astype(int)
        draws = []
        for iteration in range(self.n_iter):
            if loss == Loss.LOGISTIC:
                solver.run_probit_iteration(targets)
            else:
                solver.run_iteration(targets)
            if iteration in draw_iterations:
                draws.append(
                    (
                        solver.bias,
                        solver.weights.copy(),
                        solver.factors.copy(),
                        solver.couplings.copy(),
                    )
                )
        self._store_draws(draws)
