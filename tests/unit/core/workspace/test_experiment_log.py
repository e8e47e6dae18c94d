"""The record of the experiments that lists were published under."""

from datetime import date, timedelta

import pytest

from recsys.core.settings.schema import Settings
from recsys.core.workspace.experiment_log import ExperimentLog
from recsys.core.workspace.paths import Workspace

START = date(2024, 2, 1)
ARMS = {"vendor": {"share": 0.5, "external": True}, "champion": {"share": 0.5}}


@pytest.mark.parametrize(
    "change",
    [
        {"salt": "pepper"},
        {"arms": {"vendor": ARMS["vendor"] | {"share": 0.3}, "champion": {"share": 0.7}}},
        {"arms": dict(reversed(ARMS.items()))},
        {"arms": ARMS | {"champion": {"share": 0.5, "method": "als"}}},
    ],
)
def test_changed_design_starts_new_period(tmp_path, change):
    workspace = Workspace(tmp_path)

    def record_day(offset, **changes):
        settings = Settings(experiment={"arms": ARMS, "since": START} | changes)
        return ExperimentLog(workspace, settings).record_publication(START + timedelta(offset))

    assert [record_day(0), record_day(1), record_day(2, until=START + timedelta(50))] == [None] * 3
    assert "2024-02-04" in record_day(3, **change)
    assert record_day(3, **change) is None
    assert "2024-02-06" in record_day(5)
    ExperimentLog(workspace, Settings()).record_publication(START + timedelta(7))
    periods = ExperimentLog(workspace, Settings()).periods
    assert [(period.start.day, period.end.day) for period in periods] == [(1, 4), (4, 6), (6, 8)]


@pytest.mark.parametrize(("is_first_publish", "skipped_days"), [(True, 28), (False, 0)])
def test_holdout_starts_with_first_publish(tmp_path, is_first_publish, skipped_days):
    log = ExperimentLog(Workspace(tmp_path), Settings(holdout={"share": 0.5, "since": START}))
    log.record_publication(START + timedelta(28), is_first_publish)
    assert [period.start for period in log.periods] == [START + timedelta(skipped_days)]


def test_backdated_period_starts_at_publication(tmp_path):
    log = ExperimentLog(Workspace(tmp_path), Settings(holdout={"share": 0.5, "since": START}))
    for day_offset in (1, 2):
        log.record_publication(
            START + timedelta(day_offset), True, next_data_day=START + timedelta(30)
        )
    assert [period.start for period in log.periods] == [START + timedelta(30)]
