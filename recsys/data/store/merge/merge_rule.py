"""Resolve each version's merge mode and key from the settings, or else from its defaults."""

from dataclasses import dataclass
from typing import Self

from recsys.core.settings.merge import MergeKey, MergeMode, MergeSettings
from recsys.core.settings.schema import InputSettings
from recsys.data.store.manifest import SourceVersion


@dataclass(frozen=True)
class MergeRule:
    """How a source version is merged with older versions."""

    mode: MergeMode
    key: MergeKey  # for rows without a row id
    disjoint_files: bool | None
    scope: MergeSettings  # the entry that set `mode`; a snapshot removes only from its sources

    @classmethod
    def from_version(cls, version: SourceVersion, settings: InputSettings) -> Self:
        """Apply the entries of `input.merge` that match `version`. Later entries override."""
        mode = version.merge_mode
        key = version.merge_key
        disjoint_files = None
        scope = MergeSettings()
        for entry in settings.merge:
            if not entry.matches_path(version.path):
                continue
            if entry.mode:
                mode = entry.mode
                scope = entry
            if entry.key and entry.key != "row_id":
                key = entry.key
            if entry.disjoint_files is not None:
                disjoint_files = entry.disjoint_files
        return cls(mode, "line" if mode == "append" else key, disjoint_files, scope)
