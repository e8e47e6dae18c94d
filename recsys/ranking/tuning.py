"""Search hyperparameters with Optuna, on windows that precede the test window."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna

from recsys.core.arrays import FloatArray
from recsys.core.errors import RecsysError
from recsys.data.history import History
from recsys.evaluation.backtest import run_backtest
from recsys.evaluation.metrics import ConfidenceInterval, bootstrap_mean
from recsys.evaluation.windows import MIN_BUYER_COUNT, LabelWindow, build_latest_windows
from recsys.ranking.learners.trainer import NetworkFit
from recsys.ranking.ranker import Ranker
from recsys.ranking.training import RankerTrainer
from recsys.recommenders.base import Recommender
from recsys.recommenders.registry import create_configured_method

Hyperparameters = dict[str, Any]
type _TrainerAndFit = tuple[RankerTrainer, NetworkFit | None]
_SEARCH_WINDOW_COUNT = 2


@dataclass(frozen=True)
class TuningResult:
    settings_section: tuple[str, ...]  # of recsys.toml
    hyperparameters: Hyperparameters
    trial_count: int
    ndcg_gain: ConfidenceInterval  # over the current settings, on the held-out test window
    differs_from_current: bool

    @property
    def should_adopt(self) -> bool:
        return self.ndcg_gain.mean > 0

    @property
    def summary(self) -> str:
        if not self.differs_from_current:
            return "No trial beat the current settings"
        return f"On the latest window, which the search never saw, NDCG changes by {self.ndcg_gain}"

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "gain": self.ndcg_gain.mean,
            "gain_low": self.ndcg_gain.low,
            "gain_high": self.ndcg_gain.high,
        }


class HyperparameterTuner:
    """A hyperparameter search for one method, or for the ranker's trees."""

    def __init__(self, name: str, history: History) -> None:
        settings = history.settings
        self.method_name = name
        self.settings = settings
        self.is_ranker = name == Ranker.name
        current = settings.training if self.is_ranker else create_configured_method(name, settings)
        self.search_space = (
            Ranker.space if self.is_ranker else create_configured_method(name, settings).space
        )
        self.current_hyperparameters = current.model_dump(
            include=set(self.search_space), exclude_none=True
        )
        windows = build_latest_windows(history, 1 + _SEARCH_WINDOW_COUNT)
        if not self.search_space:
            raise RecsysError(
                f"{name} has no settings to tune.", code="nothing_to_tune", method=name
            )
        if len(windows) < 2:
            raise RecsysError(
                "There is too little history. Tuning needs 2 windows with at least "
                f"{MIN_BUYER_COUNT} buyers each, and the history has {len(windows)}.",
                code="too_little_history",
                window_count=len(windows),
            )
        self.test_window, *self.search_windows = windows
        self._network_fits_by_window: dict[LabelWindow, _TrainerAndFit] = {}

    def search(
        self,
        seconds: float,
        max_trials: int | None,
        record: Callable[[Hyperparameters, float], None],
    ) -> TuningResult:
        """Run trials for `seconds` or up to `max_trials`, passing each result to `record`.

        The first trial evaluates the current settings. A running trial is not interrupted.
        """

        def run_trial(trial: optuna.Trial) -> float:
            options = {
                key: _suggest_value(trial, key, choices)
                for key, choices in self.search_space.items()
            }
            trial.set_user_attr("options", options)
            ndcg = self._compute_search_ndcg(options)
            record(options, ndcg)
            return ndcg

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=self.settings.seed)
        )
        current_ndcg = self._compute_search_ndcg(self.current_hyperparameters)
        record(self.current_hyperparameters, current_ndcg)
        study.optimize(run_trial, max_trials, seconds)
        is_better = study.best_value > current_ndcg
        best_options = (
            study.best_trial.user_attrs["options"] if is_better else self.current_hyperparameters
        )
        self._network_fits_by_window.clear()
        gain = bootstrap_mean(
            self._compute_ndcg(best_options, self.test_window)
            - self._compute_ndcg(self.current_hyperparameters, self.test_window)
        )
        section = ("training",) if self.is_ranker else ("methods", self.method_name)
        return TuningResult(section, best_options, len(study.trials) + 1, gain, is_better)

    def _compute_search_ndcg(self, options: Hyperparameters) -> float:
        ndcgs = [self._compute_ndcg(options, window).mean() for window in self.search_windows]
        return float(np.mean(ndcgs))

    def _compute_ndcg(self, options: Hyperparameters, window: LabelWindow) -> FloatArray:
        recommender = self._build_recommender(options, window)
        if not recommender.is_applicable(window.history):
            raise RecsysError(
                f"The shop lacks {recommender.needs} that {self.method_name} needs.",
                code="method_not_applicable",
                method=self.method_name,
            )
        ndcg = run_backtest(recommender, window).ndcg
        if not self.is_ranker:  # the ranker reuses its fitted sources across trials
            window.history.clear_cache()
        return ndcg

    def _build_recommender(self, options: Hyperparameters, window: LabelWindow) -> Recommender:
        if not self.is_ranker:
            return create_configured_method(self.method_name, self.settings, **options)
        if window not in self._network_fits_by_window:
            trainer = RankerTrainer(window.history)
            self._network_fits_by_window[window] = trainer, _fit_networks(trainer)
        trainer, network_fit = self._network_fits_by_window[window]
        if not network_fit:
            return create_configured_method("buy_again", self.settings)
        return trainer.fit_ranker(network_fit, **options)


def _fit_networks(trainer: RankerTrainer) -> NetworkFit | None:
    examples, holdout = trainer.collect_examples()
    if not holdout or not (training_set := trainer.build_training_set(examples, holdout)):
        return None
    return trainer.fit_networks(training_set, holdout)


def _suggest_value(trial: optuna.Trial, key: str, choices: list[Any] | tuple[float, float]) -> Any:
    if isinstance(choices, list):
        return trial.suggest_categorical(key, choices)
    low, high = choices
    if isinstance(low, int):
        return trial.suggest_int(key, low, int(high), log=True)
    return float(f"{trial.suggest_float(key, low, high, log=True):.3g}")  # for readability
