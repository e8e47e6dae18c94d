"""The dates of a run: where its events end, and when its lists are displayed."""

from dataclasses import dataclass
from datetime import date
from typing import Self


@dataclass(frozen=True)
class RunDates:
    """A run's two dates.

    `data_cutoff` bounds the events. `effective_date` selects pins, blocklists, prices and rotation.
    """

    data_cutoff: date | None  # None means the day after the newest event
    effective_date: date
    is_latest: bool = False  # the attributes and stock ingested last apply, whatever their date

    @classmethod
    def from_day(cls, day: date) -> Self:
        """Return the dates of a backfill, or of a run for a named `day`."""
        return cls(day, day)

    @classmethod
    def from_request(cls, as_of: date | None, today: date) -> Self:
        """Return the dates of a command or an API call. Without `as_of`, it is for `today`."""
        return cls.from_day(as_of) if as_of else cls(None, today, is_latest=True)

    @classmethod
    def from_schedule(cls, scheduled_day: date, today: date) -> Self:
        """Return the dates of a deployed run, which may start days after `scheduled_day`."""
        return cls(scheduled_day, today, is_latest=scheduled_day == today)

    @classmethod
    def from_publication(cls, live_cutoff: date, effective_date: date) -> Self:
        """Return the dates for scoring the live lists' events again, with the newest stock."""
        return cls(live_cutoff, effective_date, is_latest=True)

    def is_before(self, live_cutoff: date) -> bool:
        """Return True if this run is too old to replace the live lists of `live_cutoff`."""
        return not self.is_latest and bool(self.data_cutoff and self.data_cutoff < live_cutoff)
