"""Withdraw a source version from the store, or restore it."""

from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.source_versions import find_version
from recsys.data.ingest.store_loader import is_up_to_date, open_without_rebuild, rebuild_events
from recsys.data.store.manifest import Manifest
from recsys.data.store.transactions.commit import merge_all_versions


def withdraw_version(
    workspace: Workspace, settings: Settings, source: str, undo: bool = False
) -> str:
    """Withdraw the version that `source` names, or restore it if `undo`, and return a summary.

    The version's raw rows stay in the store, so a withdrawal is reversible.
    """
    # Do not rebuild first: this version may be the one that the current settings cannot parse.
    store = open_without_rebuild(workspace, settings)
    version = find_version(store.manifest, source, undo)
    previous_count = _count_live_events(store.manifest)
    version.is_withdrawn = not undo
    if not is_up_to_date(store):
        rebuild_events(store, workspace)
    else:
        with store.files.begin_transaction():
            if version.table == "events":
                merge_all_versions(store)
    message = f"{'Restored' if undo else 'Withdrew'} version {version.number}, {version.path}."
    if version.table == "events":
        row_count_text = format_count(_count_live_events(store.manifest), "row")
        message += f" The store has {row_count_text} of events, and had {previous_count:,}."
    return f"{message} The lists change at the next run."


def _count_live_events(manifest: Manifest) -> int:
    return sum(version.live_row_count for version in manifest.versions)
