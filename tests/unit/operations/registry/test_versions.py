from dataclasses import replace

import pytest

from recsys.core.migrations.model_version_tags import migrate_tags
from recsys.operations.registry.versions import ModelVersionInfo
from support.operations import build_tags, build_version


def test_version_matches_its_history(tiny_history):
    version = build_version(tiny_history)
    assert version.has_same_training_inputs(tiny_history, tiny_history.settings)
    assert not version.has_same_training_inputs(
        tiny_history, tiny_history.settings.copy_with_changes({"seed": 1})
    )


def test_version_reads_first_release_tags(tiny_history):
    names = ["method", "as_of", "horizon_days", "repeats", "recipe", "events", "verdict", "why"]
    tags = migrate_tags(build_tags(tiny_history))
    version = ModelVersionInfo.from_tags(
        1, "models:/model-id", {name: tags[name] for name in names}
    )
    assert version == build_version(tiny_history, last_source_version=0, features_version=1)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"horizon_days": 3}, True),
        ({"allows_repeats": False}, False),
        ({"allows_repeats": False, "method": "buy_again"}, True),
        ({"features_version": 0}, False),
        ({"text_model": "another/model"}, False),
        ({"plugin_digests": {"shop:Source": "digest"}}, False),
    ],
)
def test_version_can_score(tiny_history, changes, expected):
    version = build_version(tiny_history, **changes)
    assert version.can_score(tiny_history, tiny_history.settings) is expected


@pytest.mark.parametrize(
    ("trained_max_events", "max_events", "expected"),
    [(None, 200_000, False), (None, 50_000, True), (50_000, None, True), (50_000, 50_000, False)],
)
def test_version_outdated_by_sample_size(tiny_history, trained_max_events, max_events, expected):
    version = build_version(tiny_history, event_count=100_000, max_events=trained_max_events)
    settings = tiny_history.settings.copy_with_changes({"training": {"max_events": max_events}})
    assert bool(version.get_feature_mismatch_reason(settings)) is expected


@pytest.mark.parametrize(
    ("is_withdrawn", "expected"), [({1: True}, True), ({1: False, 2: True}, False)]
)
def test_version_detects_withdrawn_source(tiny_history, is_withdrawn, expected):
    history = replace(tiny_history, is_withdrawn=is_withdrawn)
    assert build_version(tiny_history).uses_withdrawn_source(history) is expected
