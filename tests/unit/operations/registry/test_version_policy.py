from dataclasses import replace
from datetime import timedelta

import pytest

from recsys.core.errors import RecsysError
from recsys.operations.registry.version_policy import (
    find_expired_versions,
    find_hold_end,
    find_rollback_versions,
    get_training_reason,
    is_superseded,
)
from support.operations import build_version


@pytest.mark.parametrize(
    ("age_days", "drift", "changes", "expected"),
    [
        (6, 0, {}, False),
        (7, 0, {}, True),
        (1, 0.2, {}, True),
        (0, 0.2, {}, False),
        (0, 0, {"event_count": 1}, True),
        (0, 0, {"allows_repeats": False}, True),
        (0, 0, {"horizon_days": 3}, True),
        (0, 0, {"config_digest": "another"}, True),
    ],
)
def test_training_reason(tiny_history, age_days, drift, changes, expected):
    version = build_version(tiny_history, as_of=tiny_history.as_of - timedelta(age_days), **changes)
    reason = get_training_reason(version, version, tiny_history, tiny_history.settings, drift)
    assert bool(reason) is expected


@pytest.mark.parametrize(
    ("remaining_days", "changes", "is_hold_active"),
    [(1, {}, True), (0, {}, False), (1, {"seed": 1}, False), (1, {"horizon_days": 3}, False)],
)
def test_find_hold_end(tiny_history, remaining_days, changes, is_hold_active):
    hold_end = tiny_history.as_of + timedelta(remaining_days)
    versions = [build_version(tiny_history), build_version(tiny_history, 2, hold_end_date=hold_end)]
    settings = tiny_history.settings.copy_with_changes(changes)
    expected = hold_end if is_hold_active else None
    assert find_hold_end(versions[0], versions, tiny_history, settings) == expected


@pytest.mark.parametrize(("days_later", "expected"), [(0, False), (1, True), (2, True), (3, False)])
def test_later_champion_supersedes(tiny_history, days_later, expected):
    today = tiny_history.as_of
    champion = build_version(tiny_history, as_of=today + timedelta(days_later))
    assert is_superseded(champion, tiny_history, today) is expected
    assert not is_superseded(champion, replace(tiny_history, is_withdrawn={1: True}), today)


@pytest.mark.parametrize(("previous_number", "expected"), [(1, 1), (None, 2)])
def test_rollback_target(tiny_history, previous_number, expected):
    versions = [build_version(tiny_history, number) for number in (1, 2)]
    versions.append(build_version(tiny_history, 3, hold_end_date=tiny_history.as_of))
    versions.append(
        champion := build_version(tiny_history, 4, previous_champion_number=previous_number)
    )
    assert find_rollback_versions(champion, versions, [4, 3, 2, 1])[1].number == expected


def test_rollback_requires_predecessor(tiny_history):
    version = build_version(tiny_history)
    for champion in (version, None):
        with pytest.raises(RecsysError) as raised:
            find_rollback_versions(champion, [version], [1])
        assert raised.value.code == "no_earlier_champion"


def test_expiry_skips_referenced_versions(tiny_history):
    versions = [build_version(tiny_history, number) for number in range(1, 7)]
    champion = replace(versions[3], previous_champion_number=2)
    day = tiny_history.as_of
    arms = {"control": {"share": 0.5}, "old": {"share": 0.5, "version": 3}}
    experiment = {"since": day, "arms": arms}
    settings = tiny_history.settings.copy_with_changes({"experiment": experiment})
    expired = find_expired_versions(champion, versions, settings, day + timedelta(1))
    assert [version.number for version in expired] == [1, 5]
    assert not find_expired_versions(champion, versions, settings, day)
