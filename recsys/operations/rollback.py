"""Select the lists that a rollback restores, and the files that it rewrites."""

import logging
from datetime import date
from pathlib import Path

from recsys.core.errors import RecsysError
from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import PublicationRecord, RunLog
from recsys.data.history import History
from recsys.operations.registry.versions import ModelVersionInfo

logger = logging.getLogger(__name__)


def check_restorable(version: ModelVersionInfo, history: History) -> None:
    """Raise if `version` cannot score the repeats that the settings of `history` allow."""
    if version.is_missing_repeats(history, history.settings):
        raise RecsysError(
            f"Version {version.number} was trained without repeats, and the settings now "
            "allow them. Exclude them again, or keep the champion.",
            code="trained_without_repeats",
            setting="repeats",
            version=version.number,
        )
    if version.uses_withdrawn_source(history):
        logger.warning(
            f"Version {version.number} was trained on a source that has been withdrawn, "
            "so the next run replaces it."
        )


def get_rollback_dates(run_log: RunLog, settings: Settings) -> RunDates:
    """Return the live lists' data cutoff with today as the effective date.

    Lists that were published for a past or a future effective date keep that date.
    """
    publishing_run = run_log.last_publishing_run
    if not (publishing_run and publishing_run.as_of and publishing_run.publication):
        return RunDates.from_request(None, settings.get_local_date())
    effective_date = publishing_run.publication.effective_date
    run_date = publishing_run.started_at.astimezone(settings.time_zone).date()
    if not effective_date or effective_date >= run_date:
        effective_date = max(settings.get_local_date(), effective_date or date.min)
    return RunDates.from_publication(publishing_run.as_of, effective_date)


def restore_published_options(run_log: RunLog, version: int, settings: Settings) -> Settings:
    """Return `settings` with its unset options taken from the last publication of `version`."""
    publications = (run.publication for run in run_log.runs if run.publication)
    options = next(
        (
            publication.options
            for publication in publications
            if publication.model_version == version
        ),
        {},
    )
    unset_options = {
        name: value for name, value in options.items() if name not in settings.model_fields_set
    }
    return settings.model_copy(update=unset_options)


def list_files_to_replace(
    workspace: Workspace, run_log: RunLog, version: int, settings: Settings
) -> list[Path]:
    """Return the files that `version` wrote for the live day with the current repeat policy."""
    publishing_run = run_log.last_publishing_run
    should_replace = dict[str, bool]()
    for run in reversed(run_log.runs):
        if run.publication and publishing_run:
            has_same_repeats = run.publication.options.get("repeats") == settings.repeats
            is_stale = (
                run.as_of == publishing_run.as_of and run.publication.model_version == version
            )
            should_replace |= dict.fromkeys(
                _list_owned_files(run.publication, workspace), has_same_repeats and is_stale
            )
        should_replace |= dict.fromkeys(run.ad_hoc_files, False)
    files = (
        workspace.resolve_path(name) for name, is_selected in should_replace.items() if is_selected
    )
    return [file for file in files if file.is_file()]


def _list_owned_files(publication: PublicationRecord, workspace: Workspace) -> list[str]:
    """Return the output keys of `publication`. A workspace copy owns only the files inside it."""
    original = Workspace(Path(publication.workspace_path or workspace.root))
    if original.root == workspace.root or not original.has_store():
        return publication.output_keys
    return [
        name
        for name in publication.output_keys
        if workspace.resolve_path(name).is_relative_to(workspace.root)
    ]
