"""Check that the newest events are recent enough to make lists from."""

import logging
from datetime import date

from recsys.core.errors import RecsysError
from recsys.core.text import format_count
from recsys.data.history import History

logger = logging.getLogger(__name__)


def check_event_gap(history: History, has_live_lists: bool) -> None:
    """Raise if more than `input.stale_days` days without events precede `history.as_of`.

    Without `has_live_lists` it only warns, because stale lists are better than none.
    """
    gap_days = (history.as_of - history.last_day).days - 1
    if gap_days <= history.settings.input.stale_days:
        return
    has_outlier_events = bool(history.log.age_days.min() < gap_days)
    event_description = (
        "only a few events with outlier dates" if has_outlier_events else "no events"
    )
    gap = format_count(gap_days, "day")
    message = f"There are {event_description} in the {gap} before {history.as_of}."
    if history.impressions:
        message += " Impressions do not count."
    if has_live_lists:
        raise RecsysError(
            f"{message} No lists were made for that day. Check the shop's exports; "
            "if it was closed, raise input.stale_days.",
            code="stale_events",
            setting="input.stale_days",
            gap_days=gap_days,
            has_outlier_events=has_outlier_events,
        )
    logger.warning(message)


def check_event_age(history: History, today: date) -> bool:
    """Return True if the newest event is within `input.stale_days` of `today`, or else warn."""
    age_days = (today - history.last_day).days
    if age_days - 1 <= history.settings.input.stale_days:
        return True
    logger.warning(
        f"The newest event is from {history.last_day}, {format_count(age_days, 'day')} ago."
    )
    return False
