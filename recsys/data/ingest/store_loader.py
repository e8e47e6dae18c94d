"""Open the store, migrating or rebuilding it first if necessary."""

import logging

from recsys.core.migrations.store import read_contents
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.store_rewrites import erase_tombstoned_rows
from recsys.data.store.manifest import FORMAT_VERSION, ImportRequiredError
from recsys.data.store.schema import connect_duckdb
from recsys.data.store.store import Store
from recsys.data.store.transactions.importer import import_contents

logger = logging.getLogger(__name__)


def open_store(workspace: Workspace, settings: Settings) -> Store:
    """Return the store, after any migration, rebuild or interrupted erasure that it needs."""
    try:
        store = Store(workspace.store_directory, settings)
        if is_up_to_date(store) and "store" not in store.manifest.pending_erasure:
            return store
    except ImportRequiredError:
        pass
    with workspace.acquire_lock():
        store = open_without_rebuild(workspace, settings)
        if store.manifest.is_from_backup:
            store.manifest.save(store.directory)
        if not is_up_to_date(store):
            rebuild_events(store, workspace)
        if "store" in store.manifest.pending_erasure:
            erase_tombstoned_rows(store)
    return store


def open_without_rebuild(workspace: Workspace, settings: Settings) -> Store:
    """Open the store in the current format, though its merged events may be out of date.

    The caller must hold the workspace lock.
    """
    try:
        return Store(workspace.store_directory, settings)
    except ImportRequiredError:
        logger.info("Upgrading %s to format %d", workspace.store_directory, FORMAT_VERSION)
    with connect_duckdb(workspace.store_directory / "spill") as connection:
        contents = read_contents(
            workspace.store_directory, connection, settings.input, settings.time_zone.key
        )
        import_contents(workspace.store_directory, contents)
    return Store(workspace.store_directory, settings)


def rebuild_events(store: Store, workspace: Workspace) -> None:
    """Rebuild the events of `store` from its raw rows. The caller must hold the workspace lock."""
    from recsys.data.ingest.rebuild import rebuild_store  # slow to import, and seldom needed

    rebuild_store(store, workspace)


def is_up_to_date(store: Store) -> bool:
    """Return False if changed settings, a backup manifest or a corrupt file require a rebuild."""
    manifest = store.manifest
    if manifest.versions and manifest.settings_digest != store.settings_digest:
        return False
    event_files = [
        *manifest.partitions.values(),
        *(file for file in manifest.raw_files if file.table == "events"),
    ]
    return not manifest.is_from_backup and all(map(store.files.has_valid_checksum, event_files))
