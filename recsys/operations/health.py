"""Evaluate the health of the nightly runs, for the report and `recsys status`."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Literal

from recsys.core.errors import CorruptFileError, RecsysError, SettingsError
from recsys.core.io.database import is_sqlite_corrupt
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog, RunRecord
from recsys.lookup import list_for

HealthLevel = Literal["good", "warning", "bad"]
_FAILURE_STATES = ("failed", "crashed")
_UNFINISHED_STATE_TEXTS = {"running": "has not finished", "cancelled": "was cancelled"}


@dataclass(frozen=True)
class HealthStatus:
    level: HealthLevel
    headline: str
    details: list[str]
    checked_at: datetime  # in the shop's time zone
    expires_at: datetime | None  # when the live lists become stale


def get_health_status(
    workspace: Workspace, run_log: RunLog, settings: Settings, is_full_check: bool = False
) -> HealthStatus:
    """Return the current health, after checking that the lists and the settings can be read.

    `is_full_check` reads every page of the lists, which takes time in proportion to their size.
    """
    has_lists = bool(run_log.last_publishing_run)
    return evaluate_health(
        run_log,
        settings,
        datetime.now(settings.time_zone),
        lists_error=_find_lists_error(workspace, is_full_check) if has_lists else None,
        settings_error=_find_settings_error(workspace),
    )


def evaluate_health(
    run_log: RunLog,
    settings: Settings,
    now: datetime,
    lists_error: str | None = None,
    settings_error: str | None = None,
) -> HealthStatus:
    """Return the health at `now`, from the last nightly run and the age of the live lists."""
    nightly_runs = [run for run in run_log.runs if _is_live_nightly_run(run)]
    # A running or cancelled run must not mask an earlier failure.
    last_run = next((run for run in nightly_runs if run.state not in _UNFINISHED_STATE_TEXTS), None)
    unfinished_run = nightly_runs[0] if nightly_runs and nightly_runs[0] is not last_run else None
    details = [
        line for run in (unfinished_run, last_run) if run for line in _describe_run(run, settings)
    ]
    lists_day = run_log.last_publishing_run.as_of if run_log.last_publishing_run else None
    expires_at = None
    if lists_day:
        expiry_day = lists_day + timedelta(settings.input.stale_days + 1)
        expires_at = datetime.combine(expiry_day, time(), settings.time_zone)
        details += [
            lists_error or f"The live lists are for {lists_day}.",
            *_describe_active_rollback(run_log),
        ]
    if failed_delivery := _find_failed_delivery(run_log):
        error_text = failed_delivery.error or ""
        details.append(
            f"The {failed_delivery.command} {failed_delivery.state}. {error_text}".strip()
        )
        details.append("The shop may still show earlier lists, until `recsys score` succeeds.")
    if settings_error and not (last_run and last_run.error == settings_error):  # never listed twice
        details.append(settings_error)

    level: HealthLevel
    if last_run and last_run.state in _FAILURE_STATES:
        level = "bad"
        headline = f"The last nightly run {last_run.state}"
    elif settings_error:
        level = "bad"
        headline = "The settings have a fault, so the next run will fail"
    elif failed_delivery:
        level = "bad"
        headline = "New lists were not delivered everywhere"
    elif not (lists_day and expires_at):
        level = "bad"
        headline = "There are no lists yet"
    elif lists_error:
        level = "bad"
        headline = "The lists cannot be read"
    elif now >= expires_at:
        age_days = (now.date() - lists_day).days
        level = "bad"
        headline = f"The lists are {format_count(age_days, 'day')} old"
    elif unfinished_run:
        level = "warning"
        headline = f"The last nightly run {_UNFINISHED_STATE_TEXTS[unfinished_run.state]}"
    elif last_run and last_run.warnings:
        level = "warning"
        headline = "The last nightly run finished with warnings"
    else:
        level = "good"
        headline = "Healthy"
    return HealthStatus(level, headline, details, now, expires_at)


def _find_failed_delivery(run_log: RunLog) -> RunRecord | None:
    """Return the last run that changed the lists, if it failed and was not a nightly run."""
    run = next((run for run in run_log.runs if run.publication or run.rollback), None)
    return run if run and run.state in _FAILURE_STATES and run.command != "nightly" else None


def _is_live_nightly_run(run: RunRecord) -> bool:
    """Return True for a nightly run, unless it finished without publishing (a file export)."""
    return run.command == "nightly" and (run.state != "finished" or bool(run.publication))


def _describe_run(run: RunRecord, settings: Settings) -> list[str]:
    subject = f"The nightly run of {run.started_at.astimezone(settings.time_zone):%Y-%m-%d %H:%M}"
    if run.state == "running":
        return [f"{subject} is under way, unless it has since been killed."]
    if run.state == "cancelled":
        return [f"{subject} was cancelled."]
    if run.state == "crashed":
        return [f"{subject} was killed, as by a restart or a lack of memory. Run it again."]
    if run.state == "failed":
        return [f"{subject} failed: {run.error}"]
    return [f"{subject} finished.", *run.warnings]


def _find_settings_error(workspace: Workspace) -> str | None:
    try:
        Settings.load(workspace.settings_file)
    except SettingsError as error:
        return str(error)
    return None


def _find_lists_error(workspace: Workspace, is_full_check: bool) -> str | None:
    path = workspace.lists_file
    if not path.exists() or (is_full_check and is_sqlite_corrupt(path)):
        return str(CorruptFileError(path, "`recsys score` makes it again."))
    try:
        list_for("", workspace.root)
    except RecsysError as error:
        return str(error)
    return None


def _describe_active_rollback(run_log: RunLog) -> list[str]:
    """Describe the latest rollback, while it still determines the live model version."""
    publishing_run = run_log.last_publishing_run
    if not (
        run_log.rollbacks and publishing_run and publishing_run.publication and publishing_run.as_of
    ):
        return []
    rollback = run_log.rollbacks[0]
    champion = run_log.champion
    versions = {
        publishing_run.publication.model_version,
        champion.model_version if champion else None,
    }
    if (
        versions != {rollback.restored_version}
        or publishing_run.as_of >= rollback.promotion_paused_until
    ):
        return []
    return [f"{rollback} No new version replaces it before {rollback.promotion_paused_until}."]
