"""Write bad rows to a file, and reject a source that has too many."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import add_error_context
from recsys.core.text import format_count
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR, SOURCE_VERSION
from recsys.data.validation.errors import RejectedSourceError

_MAX_EVENT_NAMES = 20  # in a report
_MAX_LINE_NUMBERS = 5  # for each cause in a report
_MAX_EVENT_NAME_LENGTH = 40
_TOLERATED_BAD_ROW_COUNT = 5  # per file, so that one typo does not reject a small file
# ROW_ERROR holds "cause" or "cause: value", from a reader or from an expectation's description.
_FIELD_COUNT_ERROR_TEMPLATE = "has {} fields where the header has {}"


@dataclass(frozen=True)
class RejectionCause:
    description: str  # never quotes a value from the rows
    row_count: int
    line_numbers: list[int]  # the first few


@dataclass(frozen=True)
class SourceRejections:
    """The quarantined rows of the source at `path`, of which `row_count` were checked."""

    path: str
    row_count: int
    causes: list[RejectionCause]  # the most frequent first

    @property
    def bad_row_count(self) -> int:
        return sum(cause.row_count for cause in self.causes)


@dataclass(frozen=True)
class QuarantineReport:
    path: Path | None  # None if no row was quarantined
    sources: dict[int, SourceRejections]  # by version number; only those with a bad row
    unknown_event_names: list[str]  # the most frequent first

    def count_bad_rows(self, version_number: int) -> int:
        return self.sources[version_number].bad_row_count if version_number in self.sources else 0

    def describe_unknown_events(self) -> str:
        """Return a sentence that quotes values from the rows, and so is only for the terminal."""
        names = ", ".join(map(repr, self.unknown_event_names))
        return f"The unknown kinds of event are {names}." if names else ""


class QuarantineWriter:
    """A writer of bad rows to one new CSV file in `directory`, created at the first bad row."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.csv"
        self._source_paths: dict[int, str] = {}
        self._row_counts: Counter[int] = Counter()
        self._cause_counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._line_numbers: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        self._unknown_event_counts: Counter[str] = Counter()

    def add(self, rows: pa.Table, source_paths: Mapping[int, str]) -> None:
        """Count all `rows` by version, and write those that have a ROW_ERROR."""
        self._source_paths |= source_paths
        for entry in rows[SOURCE_VERSION].value_counts().to_pylist():
            self._row_counts[entry["values"]] += entry["counts"]
        if rows[ROW_ERROR].null_count == len(rows):
            return
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            if not self._cause_counts:
                writer.writerow(["source", "line", "reason", "row"])
            for batch in rows.filter(pc.is_valid(rows[ROW_ERROR])).to_batches(10_000):
                for row in batch.to_pylist():
                    self._count_bad_row(row)
                    source_path = self._source_paths[row[SOURCE_VERSION]]
                    writer.writerow(
                        [source_path, row[LINE_NUMBER], row[ROW_ERROR], _encode_row_as_json(row)]
                    )

    def count_unknown_events(self, names: pa.ChunkedArray) -> None:
        for entry in names.value_counts().to_pylist():
            self._unknown_event_counts[entry["values"][:_MAX_EVENT_NAME_LENGTH]] += entry["counts"]

    def build_report(self) -> QuarantineReport:
        event_counts = self._unknown_event_counts.most_common(_MAX_EVENT_NAMES)
        return QuarantineReport(
            self._path if self._cause_counts else None,
            {
                version_number: self._build_rejections(version_number)
                for version_number in self._cause_counts
            },
            [name for name, _ in event_counts],
        )

    def _build_rejections(self, version_number: int) -> SourceRejections:
        causes = [
            RejectionCause(cause, row_count, self._line_numbers[version_number, cause])
            for cause, row_count in self._cause_counts[version_number].most_common()
        ]
        return SourceRejections(
            self._source_paths[version_number], self._row_counts[version_number], causes
        )

    def _count_bad_row(self, row: dict[str, Any]) -> None:
        version_number = row[SOURCE_VERSION]
        cause = row[ROW_ERROR].partition(": ")[0]
        self._cause_counts[version_number][cause] += 1
        line_numbers = {*self._line_numbers[version_number, cause], int(row[LINE_NUMBER])}
        self._line_numbers[version_number, cause] = sorted(line_numbers)[:_MAX_LINE_NUMBERS]


def format_field_count_error(field_count: int, header_field_count: int) -> str:
    """Return the ROW_ERROR of a malformed row, whose values the quarantine file omits."""
    return _FIELD_COUNT_ERROR_TEMPLATE.format(field_count, header_field_count)


def _is_field_count_error(row_error: str) -> bool:
    return bool(re.fullmatch(_FIELD_COUNT_ERROR_TEMPLATE.format(r"\d+", r"\d+"), row_error))


def _encode_row_as_json(row: dict[str, Any]) -> str:
    """Return the values of `row` as JSON, where a leading "=" cannot become a spreadsheet formula.

    A malformed row's values are omitted: they are in the wrong columns, and may be any customer's.
    """
    names = [] if _is_field_count_error(row[ROW_ERROR]) else list(row)
    values = {name: row[name] for name in names if row[name] is not None and name[:2] != "__"}
    return json.dumps(values, default=str, ensure_ascii=False)


def has_too_many_bad_rows(bad_row_count: int, row_count: int, max_bad_share: float) -> bool:
    """Return True above `max_bad_share`, unless the bad rows are few and at most half of all."""
    is_tolerated = bad_row_count <= _TOLERATED_BAD_ROW_COUNT and 2 * bad_row_count <= row_count
    return bad_row_count > max_bad_share * row_count and not is_tolerated


def check_bad_shares(report: QuarantineReport, max_bad_share: float) -> None:
    """Raise RejectedSourceError for the first source with too many bad rows."""
    for source in report.sources.values():
        if not has_too_many_bad_rows(source.bad_row_count, source.row_count, max_bad_share):
            continue
        cause = source.causes[0]
        with add_error_context(path=source.path):
            raise RejectedSourceError(
                f"{source.bad_row_count:,} of {format_count(source.row_count, 'row')} "
                f"{'is' if source.bad_row_count == 1 else 'are'} bad. The most frequent "
                f"cause, first on line {cause.line_numbers[0]}: {cause.description}. "
                "Correct them, or raise input.max_bad_share.",
                f"The rows are in {report.path}.",
                report.describe_unknown_events(),
                code="too_many_bad_rows",
                bad_row_count=source.bad_row_count,
                row_count=source.row_count,
                cause=cause.description,
                line_number=cause.line_numbers[0],
                quarantine_path=report.path,
            )
