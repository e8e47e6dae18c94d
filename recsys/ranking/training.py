"""One training, as stages that a flow can run as tasks.

A backtest ranker is evaluated on the latest window, the test window. It stops early on an earlier
validation window and trains on those before that, so the three label periods never overlap. The
live ranker is then fitted in the same way on all windows, since the newest are most informative.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from recsys.core.cache import clear_cache
from recsys.core.io.memory_map import spill_array
from recsys.core.memory import TARGET_TRAINING_ROWS, release_memory
from recsys.data.history import History
from recsys.data.history.sampling import get_max_sample_events
from recsys.evaluation.windows import LabelWindow, build_window, list_window_starts
from recsys.ranking.candidates import get_required_text_model, resolve_candidate_sources
from recsys.ranking.examples import build_examples, propose_candidates, sample_pairs
from recsys.ranking.features.columns import FeatureSpec
from recsys.ranking.features.custom import CustomFeature, resolve_custom_features
from recsys.ranking.learners.trainer import NetworkFit, fit_learners, fit_networks
from recsys.ranking.trained_ranker import TrainedRanker
from recsys.ranking.training_set import TrainingSet, WindowExamples

logger = logging.getLogger(__name__)

type WindowProcessor = Callable[[RankerTrainer, LabelWindow], WindowExamples]
type WindowStartsProcessor = Callable[[RankerTrainer, list[date]], Iterable[WindowExamples | None]]

MIN_PURCHASE_COUNT = 100  # with fewer, a ranker learns only noise
_EXPENSIVE_TOTAL_EVENT_COUNT = 8_000_000  # over all windows; above it, the row target is halved
MIN_WINDOW_COUNT = 3  # training, validation and test
_WINDOW_STEP_DAYS = 7  # between windows, so that each starts on the same weekday


@dataclass(frozen=True, eq=False, repr=False)
class Holdout:
    """The test window, whose History caches the fitted sources, and its candidates' `coverage`.

    The two counts describe the data before it, to explain why a ranker could not be trained.
    """

    window: LabelWindow
    coverage: dict[str, float]
    window_count: int = 1  # how many of the test, validation and first training window exist
    training_purchase_count: float = 0  # the sum of the training windows' labels


def process_window(trainer: RankerTrainer, window: LabelWindow) -> WindowExamples:
    """Run the stages of `recsys.ranking.examples` on `window`."""
    candidates = propose_candidates(window, trainer.candidate_sources, trainer.custom_features)
    return build_examples(candidates, sample_pairs(candidates))


def process_window_start(
    trainer: RankerTrainer, start: date, process: WindowProcessor = process_window
) -> WindowExamples | None:
    """Return the examples of the window from `start`, or None if it has too few buyers."""
    window = trainer.build_window(start)
    if not window.has_enough_buyers:
        return None
    examples = process(trainer, window)
    # Free the fitted sources now: a task runner may keep `window` referenced for a little longer.
    clear_cache(window.history)
    clear_cache(window.history.log)
    return examples


def process_window_starts(
    trainer: RankerTrainer, starts: Iterable[date], process: WindowProcessor = process_window
) -> Iterable[WindowExamples | None]:
    """Apply `process_window_start` lazily, so that only one window is in memory at a time."""
    return (process_window_start(trainer, start, process) for start in starts)


def split_window_starts(
    starts: list[date], test_start: date, horizon_days: int
) -> tuple[list[date], list[date]]:
    """Split `starts`, latest first, into at most one validation start and the training starts."""
    horizon = timedelta(horizon_days)
    validation_starts = [start for start in starts if start + horizon <= test_start][:1]
    training_starts = [
        start for start in starts if validation_starts and start + horizon <= validation_starts[0]
    ]
    return validation_starts, training_starts


class RankerTrainer:
    """The inputs of one training. Its stages take and return values, and keep no state.

    `sources` and `features` are added to those that the History's settings name.
    `sample_events` overrides `training.max_events`.
    """

    def __init__(
        self,
        history: History,
        sources: Mapping[Any, Any] | None = None,
        features: Iterable[str | CustomFeature] = (),
        sample_events: int | None = None,
    ) -> None:
        self.history = history
        self.settings = history.settings
        self.candidate_sources = resolve_candidate_sources(self.settings, sources)
        self.custom_features = resolve_custom_features(
            [*self.settings.training.features, *features]
        )
        self.allows_repeats = history.allows_repeats(self.settings.training_repeat_policy)
        self._temporary_store = history.create_temporary_store()
        history.clear_event_cache()  # the windows need the memory
        self.sample_events = sample_events or get_max_sample_events(self.settings, history.shape[1])
        self.sampled_history = history.draw_sample(self.sample_events)

    def fit(self) -> TrainedRanker | None:
        """Run all the stages. Return None if there is too little to learn from."""
        return self.fit_on_examples(*self.collect_examples())

    def fit_on_examples(
        self, examples: list[WindowExamples], holdout: Holdout | None
    ) -> TrainedRanker | None:
        """Run the stages that follow `collect_examples`. The list `examples` is consumed."""
        if not holdout or not (training_set := self.build_training_set(examples, holdout)):
            return None
        return self.fit_ranker(self.fit_networks(training_set, holdout))

    def list_examples(self) -> list[WindowExamples]:
        """Return the examples of as many windows as are needed, latest first."""
        return self.collect_examples()[0]

    def build_window(self, start: date) -> LabelWindow:
        return build_window(self.sampled_history, start, self.allows_repeats)

    def collect_examples(
        self,
        process_test: WindowProcessor = process_window,
        process_earlier: WindowStartsProcessor = process_window_starts,
    ) -> tuple[list[WindowExamples], Holdout | None]:
        """Return the examples of each window, latest first, and the test window if there is one.

        The test window is processed last, since what is fitted for it stays until evaluation.
        """
        if not (starts := self._find_window_starts()):
            return [], None
        earlier = self._collect_until_sufficient(process_earlier(self, starts[1:]), starts[0])
        test_window = self.build_window(starts[0])
        latest = process_test(self, test_window)
        release_memory(len(self.history.log))
        non_empty = [examples for examples in (latest, *earlier) if len(examples.labels)]
        return non_empty, self._build_holdout(test_window, latest.coverage, non_empty)

    def build_training_set(
        self, examples: list[WindowExamples], holdout: Holdout
    ) -> TrainingSet | None:
        """Move `examples` out of their list into one table; None if they are too few."""
        specs, purchase_count = self._summarize_training_windows(examples, holdout.window.start)
        if not specs or purchase_count < MIN_PURCHASE_COUNT:
            examples.clear()
            return None
        training_set = TrainingSet.from_consumed_examples(
            examples, specs, self._temporary_store.directory
        )
        release_memory(len(self.history.log))
        logger.debug("Training set: %d rows, %d features", *training_set.feature_matrix.shape)
        return training_set

    def fit_networks(self, training_set: TrainingSet, holdout: Holdout) -> NetworkFit:
        """Split `training_set` by window, and fit the live and backtest networks."""
        starts = [
            date.fromordinal(day) for day in np.unique(training_set.window_start_ordinals)[::-1]
        ]
        split = split_window_starts(starts, holdout.window.start, self.settings.horizon_days)
        validation_set, backtest_set = map(training_set.select_windows, split)
        return fit_networks(
            training_set,
            backtest_set,
            validation_set,
            self.settings,
            self._temporary_store.directory,
        )

    def fit_ranker(self, network_fit: NetworkFit, **changes: Any) -> TrainedRanker:
        """Fit the trees. `changes` override their settings in `[training]`."""
        live_learner, backtest_learner = fit_learners(
            network_fit, self.settings.copy_with_changes({"training": changes})
        )
        return TrainedRanker(
            negative_share=self.settings.training.negative_share,
            repeats=self.allows_repeats,
            sample_events=self.sample_events,
            sources=self.candidate_sources,
            custom_features=self.custom_features,
            text_model=get_required_text_model(self.candidate_sources, self.settings),
            specs=network_fit.full_set.specs,
            learner=live_learner,
            backtest_learner=backtest_learner,
        )

    @property
    def history_days(self) -> int:
        """The number of days from the first event to the data cutoff."""
        return (self.sampled_history.as_of - self.sampled_history.first_day).days

    def compute_required_days(self, window_count: int) -> int:
        """Return the least `history_days` that holds `window_count` non-overlapping windows."""
        horizon_days = self.settings.horizon_days
        spacing_days = math.ceil(horizon_days / self._step_days) * self._step_days
        lead_days = min(horizon_days, 7)  # before the earliest window, as in `list_window_starts`
        return lead_days + (window_count - 1) * spacing_days + horizon_days

    def count_max_window_buyers(self) -> int:
        """Return the largest number of buyers in any window. This builds every window."""
        starts = list_window_starts(self.sampled_history, self._step_days)
        return max((len(self.build_window(start).buyer_indices) for start in starts), default=0)

    @property
    def _step_days(self) -> int:
        horizon_days = self.settings.horizon_days
        return max(min(horizon_days, _WINDOW_STEP_DAYS), horizon_days // 2)

    def _build_holdout(
        self, window: LabelWindow, coverage: dict[str, float], examples: list[WindowExamples]
    ) -> Holdout:
        starts = [window_examples.window_start for window_examples in examples]
        splits = split_window_starts(starts, window.start, self.settings.horizon_days)
        training_windows = self._select_training_windows(examples, window.start)
        purchase_count = sum(window_examples.labels.sum() for window_examples in training_windows)
        return Holdout(window, coverage, 1 + sum(map(bool, splits)), float(purchase_count))

    def _find_window_starts(self) -> list[date]:
        """Return the start of the latest window with enough buyers, and all earlier starts."""
        starts = list_window_starts(self.sampled_history, self._step_days)
        for index, start in enumerate(starts):
            if self.build_window(start).has_enough_buyers:
                return starts[index:]
        return []

    def _collect_until_sufficient(
        self, results: Iterable[WindowExamples | None], test_start: date
    ) -> list[WindowExamples]:
        """Consume `results` until there are enough, spilling each feature matrix to disk."""
        collected = []
        for examples in filter(None, results):
            spilled_matrix = spill_array(examples.feature_matrix, self._temporary_store.directory)
            examples = replace(examples, feature_matrix=spilled_matrix)
            collected.append(examples)
            release_memory(len(self.sampled_history.log))
            if self._has_sufficient_examples(collected, test_start):
                break
        return collected

    def _has_sufficient_examples(self, collected: list[WindowExamples], test_start: date) -> bool:
        total_event_count = len(collected) * self.history.event_counts.sum()
        is_expensive = total_event_count >= _EXPENSIVE_TOTAL_EVENT_COUNT
        row_count = sum(len(examples.labels) for examples in collected)
        # Count half of the next window, to stop at the total that is nearest to the target.
        row_count += len(collected[-1].labels) // 2
        target_row_count = TARGET_TRAINING_ROWS // 2 if is_expensive else TARGET_TRAINING_ROWS
        has_enough_rows = row_count >= target_row_count
        window_count = len(self._select_training_windows(collected, test_start))
        return window_count >= (1 if has_enough_rows else self.settings.training.windows)

    def _select_training_windows(
        self, windows: list[WindowExamples], test_start: date
    ) -> list[WindowExamples]:
        starts = [examples.window_start for examples in windows if len(examples.labels)]
        _, training_starts = split_window_starts(starts, test_start, self.settings.horizon_days)
        return [examples for examples in windows if examples.window_start in training_starts]

    def _summarize_training_windows(
        self, windows: list[WindowExamples], test_start: date
    ) -> tuple[dict[str, FeatureSpec], float]:
        """Return the usable features of the backtest's training windows, and their label sum."""
        training_windows = self._select_training_windows(windows, test_start)
        label_sum = sum(float(examples.labels.sum()) for examples in training_windows)
        return self._select_features(training_windows), label_sum

    def _select_features(self, windows: list[WindowExamples]) -> dict[str, FeatureSpec]:
        varying = {
            name: spec for examples in windows for name, spec in examples.varying_specs.items()
        }
        for feature in self.custom_features:
            if varying and f"{feature.per}.custom.{feature.name}" not in varying:
                logger.warning(
                    f"The feature {feature.name} is excluded, as it is constant in the training "
                    "windows. If it reads a column of the products or customers file whose values "
                    "do not change over time, add that column to training.constant_attributes."
                )
        ignored = tuple(self.settings.training.ignore)
        return {name: spec for name, spec in varying.items() if not name.startswith(ignored)}
