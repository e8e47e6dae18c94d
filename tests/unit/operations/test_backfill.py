from datetime import date

import pytest

from recsys.core.errors import RecsysError
from recsys.core.settings.schema import Settings
from recsys.operations.backfill import get_backfill_path, list_backfill_days, plan_backfill

DAYS = [date(2024, 1, day) for day in range(1, 8)]
SETTINGS = Settings(training={"every_days": 3})


def test_backfill_days_include_both_ends():
    assert list_backfill_days(DAYS[0], DAYS[-1], DAYS[0], DAYS[-1]) == DAYS


@pytest.mark.parametrize(
    ("start", "end", "code"),
    [
        (3, 2, "reversed_date_range"),
        (0, 2, "date_range_not_covered"),
        (2, 6, "date_range_not_covered"),
    ],
)
def test_backfill_days_reject_invalid_range(start, end, code):
    with pytest.raises(RecsysError) as raised:
        list_backfill_days(DAYS[start], DAYS[end], DAYS[1], DAYS[5])
    assert raised.value.code == code
    assert raised.value.values == {"first_valid": DAYS[1], "last_valid": DAYS[5]}


def test_plan_skips_finished_days_unless_forced(workspace):
    for day in [DAYS[0], *DAYS[3:6]]:
        path = get_backfill_path(workspace, day)
        path.parent.mkdir(parents=True)
        path.touch()
    plan = plan_backfill(DAYS, workspace, SETTINGS, force=False)
    assert plan.pending_days_by_period == {DAYS[0]: DAYS[1:3], DAYS[6]: DAYS[6:]}
    assert (plan.pending_count, plan.skipped_count, plan.is_sequential) == (3, 4, False)

    forced = plan_backfill(DAYS, workspace, SETTINGS, force=True)
    assert forced.pending_days_by_period == {
        DAYS[0]: DAYS[:3],
        DAYS[3]: DAYS[3:6],
        DAYS[6]: DAYS[6:],
    }


def test_plan_with_rotating_list_is_sequential(workspace):
    settings = Settings(lists={"newsletter": {"not_again_for_days": 7}})
    assert plan_backfill(DAYS, workspace, settings, force=False).is_sequential
