"""Distinguish ad hoc runs, which use one-off options, from runs that publish the live lists.

An option is not one-off if recsys.toml sets it, or if the champion and the live lists were made
with it, for example by a cron job that always passes it.
"""

from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog
from recsys.data.history import History
from recsys.operations.registry.versions import ModelVersionInfo


def is_ad_hoc_run(
    history: History, champion: ModelVersionInfo | None, workspace: Workspace
) -> bool:
    """Return True if the run's options change the champion's objective or the list options."""
    if needs_different_model(history, champion, workspace):
        return workspace.lists_file.exists()
    return has_different_list_options(history, workspace)


def can_promote(history: History, champion: ModelVersionInfo | None, workspace: Workspace) -> bool:
    """Return False if the run has a one-off objective and live lists already exist."""
    return not (
        needs_different_model(history, champion, workspace) and workspace.lists_file.exists()
    )


def needs_different_model(
    history: History, champion: ModelVersionInfo | None, workspace: Workspace
) -> bool:
    """Return True if the run's objective differs from both `champion`'s and recsys.toml's."""
    requested = history.settings
    saved = Settings.load(workspace.settings_file)
    if not champion or champion.has_same_objective(history, requested):
        return False
    policies = {
        history.allows_repeats(settings.training_repeat_policy) for settings in (requested, saved)
    }
    return requested.horizon_days != saved.horizon_days or len(policies) > 1


def has_different_list_options(history: History, workspace: Workspace) -> bool:
    """Return True if `top_k` or `repeats` differs from both recsys.toml and the live lists."""
    requested = history.settings
    saved = Settings.load(workspace.settings_file)
    publishing_run = RunLog(workspace).last_publishing_run
    if not publishing_run or not publishing_run.publication:
        return False
    standard_settings = [saved, saved.model_copy(update=publishing_run.publication.options)]
    has_different_length = all(settings.top_k != requested.top_k for settings in standard_settings)
    allows_repeats = history.allows_repeats
    return has_different_length or all(
        allows_repeats(settings.repeats) != allows_repeats(requested.repeats)
        for settings in standard_settings
    )
