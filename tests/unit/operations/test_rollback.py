from datetime import date

import pytest

from recsys.core.errors import RecsysError
from recsys.core.settings.schema import Settings
from recsys.operations.rollback import (
    check_restorable,
    list_files_to_replace,
    restore_published_options,
)
from support.operations import (
    build_publication_record,
    build_run_record,
    build_version,
    save_run_records,
)

LIVE_DAY = date(2024, 1, 9)


def build_publishing_run(version, file_name, as_of=LIVE_DAY, **options):
    publication = build_publication_record(
        version, output_keys=[file_name], options={"repeats": "auto"} | options
    )
    return build_run_record(as_of=as_of, publication=publication)


def test_restorable_requires_learned_repeats(tiny_history):
    check_restorable(build_version(tiny_history), tiny_history)
    with pytest.raises(RecsysError) as raised:
        check_restorable(build_version(tiny_history, 4, allows_repeats=False), tiny_history)
    assert (raised.value.code, raised.value.values) == ("trained_without_repeats", {"version": 4})


def test_restored_settings_fill_unset_options(workspace):
    run_log = save_run_records(
        workspace,
        build_publishing_run(1, "a.csv", top_k=3),
        build_publishing_run(2, "a.csv", top_k=4),
    )
    assert restore_published_options(run_log, 1, Settings()).top_k == 3
    assert restore_published_options(run_log, 1, Settings(top_k=5)).top_k == 5


def test_rollback_replaces_only_live_files(workspace):
    run_log = save_run_records(
        workspace,
        build_publishing_run(2, "earlier_day.csv", as_of=date(2024, 1, 8)),
        build_publishing_run(1, "other_version.csv"),
        build_publishing_run(2, "other_repeats.csv", repeats="exclude"),
        build_publishing_run(2, "overwritten.csv"),
        build_run_record(ad_hoc_files=["overwritten.csv"]),
        build_publishing_run(2, "live.csv"),
    )
    for run_record in run_log.runs:
        for name in run_record.publication.output_keys if run_record.publication else ():
            workspace.resolve_path(name).touch()
    assert list_files_to_replace(workspace, run_log, 2, Settings()) == [
        workspace.resolve_path("live.csv")
    ]
