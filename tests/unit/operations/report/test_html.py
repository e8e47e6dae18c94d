"""The report's statements about the live lists and recent runs."""

import re

import pytest

from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import TrainingRecord
from recsys.operations.report.html import write_brief_report
from support.operations import build_publication_record, build_run_record, save_run_records


def render_text(directory, *run_records):
    workspace = Workspace(directory)
    save_run_records(workspace, *run_records)
    write_brief_report(workspace)
    return " ".join(re.sub(r"<[^>]*>", " ", workspace.report_file.read_text()).split())


@pytest.mark.parametrize(
    ("method", "expected"),
    [("best_sellers", "10 customers get best"), ("ranker", "7 customers have their own list")],
)
def test_report_counts_only_personal_lists(tmp_path, method, expected):
    training = TrainingRecord(model_version=1, method=method, promotion_summary="")
    publication = build_publication_record(customers=10, best_seller_customer_count=3)
    text = render_text(
        tmp_path, build_run_record(as_of="2024-01-01", training=training, publication=publication)
    )
    assert expected in text
    assert ("own list" in text) == (method == "ranker")


def test_failed_run_shows_its_error(tmp_path):
    assert "No such file." in render_text(
        tmp_path, build_run_record("ingest", "failed", error="No such file.")
    )
