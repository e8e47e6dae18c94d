"""A workspace of the `recsys` command, opened from Python."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.settings.schema import Settings
from recsys.core.workspace import paths
from recsys.data.history import History
from recsys.data.history.load import load_checked_history
from recsys.recommenders.plugins import add_plugins_to_sys_path
from recsys.scoring.model import Model, apply_setting_overrides, build_model


class Workspace:
    """The data, settings and champion in a directory that `recsys run` has populated.

    No method changes the champion or the live lists.

    Parameters
    ----------
    path : str or pathlib.Path, default "workspace"

    Examples
    --------
    >>> recsys.Workspace(directory / "workspace").history().as_of
    datetime.date(2026, 6, 1)
    """

    def __init__(self, path: str | Path = "workspace") -> None:
        self._workspace = paths.Workspace(Path(path).expanduser().resolve())
        self._workspace.require_data()
        add_plugins_to_sys_path(self._workspace)

    def history(self, as_of: date | str | None = None, **settings: Any) -> History:
        """Read the stored events and tables, with the workspace's settings.

        Parameters
        ----------
        as_of : date or str, optional
            Only events before this day are used. By default, the day after the newest.
        **settings
            As for `Recommender.fit`.
        """
        history = load_checked_history(
            self._workspace, Settings.load(self._workspace.settings_file), as_of
        )
        return apply_setting_overrides(history, settings)

    def champion(self, as_of: date | str | None = None, **settings: Any) -> Model:
        """Fit the champion on the stored events, as `recsys score` does. This loads MLflow.

        Parameters
        ----------
        as_of, **settings
            As for `history`.
        """
        from recsys.operations.registry.registry import ModelRegistry

        saved_settings = Settings.load(self._workspace.settings_file)
        temporary_store = TemporaryStore(self._workspace.scratch_directory)
        sample = load_checked_history(self._workspace, saved_settings, as_of, temporary_store)
        sample = apply_setting_overrides(replace(sample, stored_shards=None), settings)
        full_history = self.history(as_of, **settings) if sample.totals else sample
        registry = ModelRegistry(self._workspace, sample.settings)
        version = registry.get_scoring_version(sample.as_of)
        return build_model(
            registry.load_recommender(version), version.selection_reason, full_history, sample
        )
