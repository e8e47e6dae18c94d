import pandas as pd
import pyarrow as pa
import pytest

from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR, SOURCE_VERSION
from recsys.data.validation.quarantine import (
    QuarantineWriter,
    RejectionCause,
    format_field_count_error,
    has_too_many_bad_rows,
)


def build_rows(row_errors, first_line=2):
    return pa.table(
        {
            "event": ["kauf"] * len(row_errors),
            SOURCE_VERSION: [1] * len(row_errors),
            LINE_NUMBER: range(first_line, first_line + len(row_errors)),
            ROW_ERROR: pa.array(row_errors, pa.string()),
        }
    )


@pytest.mark.parametrize(
    ("bad_row_count", "row_count", "expected"),
    [(5, 10, False), (5, 9, True), (6, 50, True), (6, 60, False), (1, 1, True), (0, 0, False)],
)
def test_bad_share_tolerates_few_rows(bad_row_count, row_count, expected):
    assert has_too_many_bad_rows(bad_row_count, row_count, 0.1) == expected


def test_valid_rows_create_no_file(tmp_path):
    writer = QuarantineWriter(tmp_path)
    writer.add(build_rows([None]), {1: "log.csv"})
    report = writer.build_report()
    assert (report.path, report.sources, list(tmp_path.iterdir())) == (None, {}, [])


def test_unknown_events_are_sorted_by_count(tmp_path):
    writer = QuarantineWriter(tmp_path)
    writer.count_unknown_events(pa.chunked_array([["kauf", "korb"]]))
    writer.count_unknown_events(pa.chunked_array([["korb"]]))
    assert writer.build_report().unknown_event_names == ["korb", "kauf"]


def test_report_spans_batches(tmp_path):
    writer = QuarantineWriter(tmp_path)
    writer.add(
        build_rows([None, "unknown event kind", format_field_count_error(2, 3)]), {1: "log.csv"}
    )
    writer.add(build_rows(["unreadable price: secret"] * 6, first_line=5), {1: "log.csv"})
    report = writer.build_report()
    source = report.sources[1]
    assert (source.path, source.row_count, source.bad_row_count) == ("log.csv", 9, 8)
    assert source.causes[0] == RejectionCause("unreadable price", 6, [5, 6, 7, 8, 9])
    quarantined_rows = pd.read_csv(report.path)
    assert quarantined_rows.line.tolist() == list(range(3, 11))
    assert quarantined_rows.row[:2].tolist() == ['{"event": "kauf"}', "{}"]
