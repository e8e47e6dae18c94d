from dataclasses import replace

import pytest

from recsys.operations.ad_hoc_runs import can_promote, is_ad_hoc_run
from support.operations import (
    build_publication_record,
    build_run_record,
    build_version,
    save_run_records,
)


@pytest.fixture
def champion(workspace, tiny_history):
    """Return the model version of live lists that were published with `--top-k 5`."""
    workspace.settings_file.write_text('repeats = "allow"')
    workspace.lists_file.touch()
    save_run_records(
        workspace, build_run_record(publication=build_publication_record(options={"top_k": 5}))
    )
    return build_version(tiny_history)


@pytest.mark.parametrize(
    ("options", "expected_ad_hoc", "expected_promotion"),
    [
        ({}, False, True),
        ({"top_k": 5}, False, True),
        ({"top_k": 3}, True, True),
        ({"horizon_days": 3}, True, False),
        ({"repeats": "exclude"}, True, False),
    ],
)
def test_options_determine_ad_hoc_run(
    workspace, tiny_history, champion, options, expected_ad_hoc, expected_promotion
):
    history = replace(tiny_history, settings=tiny_history.settings.copy_with_changes(options))
    assert is_ad_hoc_run(history, champion, workspace) is expected_ad_hoc
    assert can_promote(history, champion, workspace) is expected_promotion


def test_first_run_is_never_ad_hoc(workspace, tiny_history):
    history = replace(
        tiny_history, settings=tiny_history.settings.copy_with_changes({"horizon_days": 3})
    )
    champion = build_version(tiny_history)
    assert not is_ad_hoc_run(history, champion, workspace)
    assert can_promote(history, champion, workspace)
