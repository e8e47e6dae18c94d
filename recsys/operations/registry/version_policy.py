"""Decide when to train, and which versions to hold, restore and delete. Needs no MLflow.

Every `versions` argument is sorted by `as_of`, and then by number.
"""

from datetime import date, timedelta

from recsys.core.errors import RecsysError
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.data.history import History
from recsys.operations.registry.versions import ModelVersionInfo, compute_config_digest

_MAX_EVENT_GROWTH_RATIO = 1.5  # relative to the last training's event count
_MAX_FUTURE_DAYS = 2  # a champion whose `as_of` is further in the future has a wrong date


def get_training_reason(
    current: ModelVersionInfo,
    latest: ModelVersionInfo,
    history: History,
    settings: Settings,
    drift: float,
) -> str | None:
    """Return the reason that training is due, given the `current` and `latest` versions."""
    age_days = (history.as_of - latest.as_of).days
    if not current.has_same_objective(history, settings):
        return "the horizon or the repeat policy has changed"
    if latest.config_digest != compute_config_digest(settings):
        return "a training setting has changed"
    if age_days >= settings.training.every_days:
        return f"the last training was {format_count(age_days, 'day')} ago"
    if history.event_counts.sum() > _MAX_EVENT_GROWTH_RATIO * latest.event_count:
        return "there is much more data"
    if age_days > 0 and drift > settings.training.max_drift:
        return f"the features have drifted by {drift:.2f}"
    return None


def find_hold_end(
    champion: ModelVersionInfo | None,
    versions: list[ModelVersionInfo],
    history: History,
    settings: Settings,
) -> date | None:
    """Return the day until which a rollback blocks promotions, unless the settings have changed."""
    champion_has_objective = champion and champion.has_same_objective(history, settings)
    hold_ends = [
        version.hold_end_date
        for version in versions
        if version.config_digest == compute_config_digest(settings)
        and (champion_has_objective or version.has_same_objective(history, settings))
    ]
    return max((day for day in hold_ends if day and day > history.as_of), default=None)


def is_superseded(champion: ModelVersionInfo | None, history: History, today: date) -> bool:
    """Return True if a model of `history` must leave the alias on a `champion` of a later day."""
    if not champion or champion.uses_withdrawn_source(history):
        return False
    return history.as_of < champion.as_of <= today + timedelta(_MAX_FUTURE_DAYS)


def find_rollback_versions(
    champion: ModelVersionInfo | None,
    versions: list[ModelVersionInfo],
    published_numbers: list[int],
) -> tuple[ModelVersionInfo, ModelVersionInfo]:
    """Return `champion` and the version that a rollback restores.

    `published_numbers` are the versions that made lists, newest first. They identify the
    predecessor of a champion whose alias was moved by hand.
    """
    if champion:
        by_number = {version.number: version for version in versions}
        previous_number = champion.previous_champion_number
        candidate_numbers = [previous_number] if previous_number else published_numbers
        for number in candidate_numbers:
            target = by_number.get(number)
            if target and target != champion and not target.hold_end_date:
                return champion, target
    raise RecsysError("There is no earlier champion to go back to.", code="no_earlier_champion")


def find_expired_versions(
    champion: ModelVersionInfo | None,
    versions: list[ModelVersionInfo],
    settings: Settings,
    cutoff: date,
) -> list[ModelVersionInfo]:
    """Return the `versions` from before `cutoff` that nothing needs.

    The newest version, the champion, its rollback target and an experiment's arms are kept.
    """
    retained_numbers = {champion.number, champion.previous_champion_number} if champion else set()
    if settings.experiment:
        retained_numbers |= {arm.version for arm in settings.experiment.arms.values()}
    return [
        version
        for version in versions[:-1]
        if version.as_of < cutoff and version.number not in retained_numbers
    ]
