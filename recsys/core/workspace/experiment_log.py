"""Record the experiment under which each day's lists were published, to analyse each separately."""

import json
from datetime import date, timedelta

from pydantic import TypeAdapter

from recsys.core.errors import translate_decode_errors
from recsys.core.io.atomic_write import write_atomically
from recsys.core.settings.experiment import Experiment
from recsys.core.settings.schema import Settings
from recsys.core.stored_record import StoredRecord
from recsys.core.workspace.paths import Workspace


class ExperimentPeriod(StoredRecord):
    """Consecutive days with the same arms, shares and salt."""

    experiment: Experiment
    start: date
    end: date | None = None  # exclusive: the first day published under other settings

    def get_effective_end(self, day: date) -> date:
        """Return the period's exclusive end date, capped at `day`."""
        planned_end = min(self.experiment.until, day) + timedelta(1)
        return min(self.end or day, planned_end, day)


_PERIODS_ADAPTER = TypeAdapter(list[ExperimentPeriod])


class ExperimentLog:
    """The workspace's experiment periods, oldest first.

    A holdout may predate the log file, so without that file its `since` setting is trusted.
    """

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._path = workspace.experiment_log_file
        self._settings = settings
        self.periods: list[ExperimentPeriod] = []
        if settings.holdout:
            holdout = settings.holdout.to_experiment()
            self.periods = [ExperimentPeriod(experiment=holdout, start=holdout.since)]
        if self._path.exists():
            recovery_hint = "Delete it, and set `since` to the date when the arms last changed."
            with translate_decode_errors(self._path, recovery_hint):
                records = json.loads(self._path.read_bytes())
                self.periods = list(map(ExperimentPeriod.from_stored, records))

    def find_period(self, day: date) -> ExperimentPeriod | None:
        """Return the latest period that starts on or before `day`."""
        return next((period for period in reversed(self.periods) if period.start <= day), None)

    def record_publication(
        self, as_of: date, is_first_publish: bool = False, next_data_day: date = date.min
    ) -> str | None:
        """Record the experiment of the lists for `as_of`. Return a warning if its design changed.

        `next_data_day` follows the newest stored event. The lists cannot have affected an event
        that was stored before they were published, so their days count from then, or from today.
        """
        day = max(as_of, min(next_data_day, self._settings.get_local_date()))
        if is_first_publish and not self._path.exists():
            self.periods = []  # no lists have been live since the holdout's `since`
        experiment = self._settings.get_active_experiment(as_of)
        last_period = self.find_period(day)
        warning = None
        self.periods = [period for period in self.periods if period.start <= day]
        if (
            last_period
            and last_period.end is None
            and experiment
            and _is_same_design(last_period.experiment, experiment, last_period.start)
        ):
            last_period.experiment = experiment  # `until` may have changed
        else:
            if last_period and (last_period.end is None or last_period.end > day):
                last_period.end = day
            self.periods = [period for period in self.periods if period.start != period.end]
            if experiment:
                if self.periods:
                    warning = _describe_design_change(self.periods[-1], experiment, day)
                self.periods.append(ExperimentPeriod(experiment=experiment, start=day))
        with write_atomically(self._path) as temporary_path:
            content = _PERIODS_ADAPTER.dump_json(self.periods, indent=1, exclude_unset=True)
            temporary_path.write_bytes(content)
        return warning


def _is_same_design(previous: Experiment, current: Experiment, start: date) -> bool:
    """Return True if `current` continues the period that `previous` began on `start`.

    The order of the arms determines assignment, and a later `since` restarts the experiment.
    """
    designs = [
        (experiment.name, experiment.salt, list(experiment.arms.items()))
        for experiment in (previous, current)
    ]
    return designs[0] == designs[1] and current.since <= start


def _describe_design_change(
    last_period: ExperimentPeriod, experiment: Experiment, day: date
) -> str | None:
    """Return a restart warning, or None if `experiment` is new and `last_period` had ended."""
    is_reassigned = experiment.hash_salt != last_period.experiment.hash_salt
    if is_reassigned and last_period.end != day:
        return None
    message = (
        f"The experiment's settings have changed, so it restarts on {day}. "
        f"`recsys uplift --from {last_period.start}` analyses the earlier period."
    )
    advice = " Change its `name` or `salt`, or effects of the earlier arms will carry over."
    return message if is_reassigned else message + advice
