from datetime import date

from recsys.core.workspace.run_log import RunLog
from recsys.operations.run_changes import describe_changes
from support.operations import build_publication_record, build_run_record, save_run_records

FIRST_RUN = build_run_record(as_of=date(2024, 1, 1), publication=build_publication_record(1, 5))


def describe_second_run(workspace, as_of, publication):
    save_run_records(workspace, FIRST_RUN, build_run_record(as_of=as_of, publication=publication))
    run_log = RunLog(workspace)
    return describe_changes(run_log.runs[0], run_log, churn=0.25)


def test_changes_list_every_difference(workspace):
    assert describe_second_run(workspace, date(2024, 1, 2), build_publication_record(2, 4)) == (
        "Changes since the lists of 2024-01-01: model version 1 to 2; 1 fewer customer; "
        "25% of the recommendations are new"
    )


def test_changes_omit_churn_for_same_day(workspace):
    changes = describe_second_run(workspace, FIRST_RUN.as_of, FIRST_RUN.publication)
    assert changes == "Changes since the lists of 2024-01-01: same model"


def test_first_publication_has_no_changes(workspace):
    run_log = save_run_records(workspace, FIRST_RUN)
    assert describe_changes(run_log.runs[0], run_log, churn=None) is None
