"""Decide which days a backfill makes lists for, and which of them share a model."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import batched
from pathlib import Path

from recsys.core.errors import RecsysError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace


@dataclass(frozen=True)
class BackfillPlan:
    # Keyed by each period's first day. A period's days share one model, trained as of that day.
    pending_days_by_period: dict[date, list[date]]
    skipped_count: int  # days that an earlier backfill finished
    is_sequential: bool  # a rotating list depends on the previous days' lists

    @property
    def pending_count(self) -> int:
        return sum(map(len, self.pending_days_by_period.values()))


def list_backfill_days(start: date, end: date, first_valid: date, last_valid: date) -> list[date]:
    """Return the days from `start` to `end` inclusive, which must lie in the valid range."""
    if not first_valid <= start <= end <= last_valid:
        is_reversed = end < start
        cause = "the end precedes the start" if is_reversed else "the stored events do not cover it"
        raise RecsysError(
            f"Cannot backfill from {start} to {end}: {cause}. "
            f"The valid days are {first_valid} to {last_valid}.",
            code="reversed_date_range" if is_reversed else "date_range_not_covered",
            first_valid=first_valid,
            last_valid=last_valid,
        )
    return [start + timedelta(offset) for offset in range((end - start).days + 1)]


def plan_backfill(
    days: list[date], workspace: Workspace, settings: Settings, force: bool
) -> BackfillPlan:
    """Group `days` into periods of `training.every_days`. Without `force`, skip finished days."""
    pending = {day for day in days if force or not get_backfill_path(workspace, day).exists()}
    periods = {
        period[0]: pending_days
        for period in batched(days, settings.training.every_days, strict=False)
        if (pending_days := sorted(pending.intersection(period)))
    }
    is_sequential = any(definition.not_again_for_days for definition in settings.lists.values())
    return BackfillPlan(periods, len(days) - len(pending), is_sequential)


def get_backfill_path(workspace: Workspace, day: date) -> Path:
    return workspace.backfill_directory / str(day) / "lists.parquet"
