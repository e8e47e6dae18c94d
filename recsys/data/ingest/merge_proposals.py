"""Propose `input.merge` entries that make an ingest's default merge rules explicit."""

from recsys.core.settings.merge import SQL_SOURCE, MergeKey, MergeMode, MergeSettings
from recsys.core.settings.schema import InputSettings
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.merge.merge_rule import MergeRule


def propose_merge_settings(
    sources: list[str], versions: list[SourceVersion], settings: InputSettings
) -> list[MergeSettings]:
    """Return an entry for each of `sources`, or several if its files are merged differently."""
    entries = []
    for source in [*sources, SQL_SOURCE]:
        matches_path = MergeSettings(source=source).matches_path
        rules = {
            _get_mode_and_key(version, settings)
            for version in versions
            if matches_path(version.path)
        }
        entries += [MergeSettings(source=source, mode=mode, key=key) for mode, key in sorted(rules)]
    return entries


def _get_mode_and_key(
    version: SourceVersion, settings: InputSettings
) -> tuple[MergeMode, MergeKey]:
    rule = MergeRule.from_version(version, settings)
    return rule.mode, "row_id" if version.has_row_ids else rule.key
