"""A structured warning from any stage of an ingest, which is formatted only for display."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

OUTLIER_DATES_CODE: Final = "stray_dates"


@dataclass(frozen=True)
class IngestWarning:
    """A warning, about the source at `path` if that is set.

    If `line_number` is set, ``{row}`` in `message` is a placeholder for that row's location.
    """

    message: str
    path: Path | str | None = None
    code: str | None = None
    line_number: int | None = None
    values: dict[str, Any] = field(default_factory=dict)
    separator: str = ": "  # after the source's name; a space makes it the subject of `message`

    def format_message(self, row_location: str) -> str:
        return self.message if self.line_number is None else self.message.format(row=row_location)

    def format(self, source_name: Path | str | None, row_location: str | None = None) -> str:
        """Return the message, prefixed with `source_name` if the warning has a `path`."""
        message = self.format_message(row_location or f"on line {self.line_number}")
        return f"{source_name}{self.separator}{message}" if self.path else message

    def __str__(self) -> str:
        return self.format(self.path)
