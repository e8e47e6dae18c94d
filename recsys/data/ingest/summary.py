"""Row counts and the summary of an ingest."""

from dataclasses import astuple, dataclass
from operator import add

from recsys.core.columns import TableName
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.manifest import SourceVersion
from recsys.data.validation.quarantine import QuarantineReport

type ColumnMapping = dict[str, str | None]  # from a header to its native name, if it is read


@dataclass(frozen=True)
class _SummaryLabels:
    """The terms that differ between the operator's log and the owner's report."""

    table_titles: dict[TableName, str]
    quarantined: str
    ignored: str
    quarantined_rows: str


_LOG_LABELS = _SummaryLabels(
    table_titles={
        "events": "Events",
        "products": "Products",
        "customers": "Customers",
        "stock": "Stock",
    },
    quarantined="quarantined",
    ignored="no product interaction",
    quarantined_rows="The quarantined rows",
)
_REPORT_LABELS = _SummaryLabels(
    table_titles={
        "events": "Rows of the logs",
        "products": "Rows of the products file",
        "customers": "Rows of the customers file",
        "stock": "Rows of the stock file",
    },
    quarantined="set aside as faulty",
    ignored="that are no sign of interest",
    quarantined_rows="The rows that were set aside",
)


@dataclass(frozen=True)
class RowCounts:
    """read = stored + quarantined + skipped, where skipped has several causes."""

    read: int = 0
    stored: int = 0
    quarantined: int = 0
    blank: int = 0
    summary_rows: int = 0  # totals and repeated headers
    stock_correction: int = 0
    ignored: int = 0
    erased: int = 0
    duplicate: int = 0
    superseded: int = 0

    @property
    def skipped(self) -> int:
        return sum(self._count_skip_reasons(_LOG_LABELS).values())

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(*map(add, astuple(self), astuple(other), strict=True))

    def __str__(self) -> str:
        return self.format(_LOG_LABELS)

    def _count_skip_reasons(self, labels: _SummaryLabels) -> dict[str, int]:
        return {
            "blank": self.blank,
            "totals or repeated headers": self.summary_rows,
            "with a quantity of 0, or neither price nor customer": self.stock_correction,
            labels.ignored: self.ignored,
            "of erased customers": self.erased,
            "already stored": self.duplicate,
            "superseded by a newer version": self.superseded,
        }

    def format_skip_reasons(self, labels: _SummaryLabels = _LOG_LABELS) -> str:
        counts_by_reason = self._count_skip_reasons(labels)
        return ", ".join(
            f"{count:,} {reason}" for reason, count in counts_by_reason.items() if count
        )

    def format(self, labels: _SummaryLabels) -> str:
        detail = self.format_skip_reasons(labels)
        return (
            f"{self.read:,} read = {self.stored:,} stored + "
            f"{self.quarantined:,} {labels.quarantined} + {self.skipped:,} skipped"
            + (f" ({detail})" if detail else "")
        )


@dataclass(frozen=True)
class ReadReport:
    """The result of reading the sources of one table, before validation."""

    counts: RowCounts | None  # None if the table's only source is withdrawn
    column_mapping: ColumnMapping
    warnings: list[IngestWarning]


@dataclass(frozen=True)
class IngestSummary:
    versions: list[SourceVersion]  # the versions that were read
    counts: dict[TableName, RowCounts]
    column_mappings: dict[TableName, ColumnMapping]
    quarantine: QuarantineReport
    notes: list[str]  # on earlier rows that were replaced, removed or kept
    warnings: list[IngestWarning]
    has_events: bool  # in the store, after the commit

    def format_log_lines(self) -> list[str]:
        return self._format_lines(_LOG_LABELS)

    def format_report_lines(self) -> list[str]:
        return self._format_lines(_REPORT_LABELS)

    def _format_lines(self, labels: _SummaryLabels) -> list[str]:
        """Return the counts, the renamed columns and the notes, but not the warnings."""
        lines = [
            f"{labels.table_titles[table]}: {counts.format(labels)}"
            for table, counts in self.counts.items()
        ]
        renamed = [
            f"{header} as {native_name}"
            for header, native_name in self.column_mappings.get("events", {}).items()
            if native_name not in (None, header)
        ]
        if renamed:
            lines.append(f"Columns read: {', '.join(renamed)}")
        if self.quarantine.path:
            lines.append(f"{labels.quarantined_rows} are in {self.quarantine.path}")
        return lines + self.notes
