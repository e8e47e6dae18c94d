from datetime import date, timedelta

import pytest

from recsys.core.errors import RecsysError
from recsys.operations.freshness import check_event_age, check_event_gap
from support.histories import HEADER, build_history, build_purchase_log


@pytest.fixture(scope="module")
def stale_history():
    return build_history(build_purchase_log(ann=["rye"]), as_of="2024-01-05")


def test_event_gap_at_limit_passes(caplog):
    check_event_gap(
        build_history(build_purchase_log(ann=["rye"]), as_of="2024-01-04"), has_live_lists=True
    )
    assert not caplog.records


def test_event_gap_protects_live_lists(stale_history):
    with pytest.raises(RecsysError) as raised:
        check_event_gap(stale_history, has_live_lists=True)
    assert (raised.value.code, raised.value.setting) == ("stale_events", "input.stale_days")
    assert raised.value.values == {"gap_days": 3, "has_outlier_events": False}


def test_event_gap_warns_without_live_lists(stale_history, caplog):
    check_event_gap(stale_history, has_live_lists=False)
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_event_gap_ignores_outlier_dates():
    rows = [f"2024-01-{1 + i % 20:02},c{i},rye,purchase,,,\n" for i in range(2000)]
    history = build_history(HEADER + "".join(rows) + "2025-06-01,ann,rye,purchase,,,\n")
    with pytest.raises(RecsysError) as raised:
        check_event_gap(history, has_live_lists=True)
    assert raised.value.values["has_outlier_events"]


@pytest.mark.parametrize(("age_days", "expected"), [(3, True), (4, False)])
def test_event_age(tiny_history, caplog, age_days, expected):
    assert check_event_age(tiny_history, date(2024, 1, 1) + timedelta(age_days)) is expected
    assert len(caplog.records) == (0 if expected else 1)
