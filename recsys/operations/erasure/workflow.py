"""The steps of an erasure: find the keys, record them as tombstones, and apply those everywhere.

Only the first step needs the customer's key. After an error or a kill, any later `forget` or run
finishes from the tombstones.
"""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from recsys.core.errors import RecsysError, SettingsError
from recsys.core.logs import warn_once
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog
from recsys.data.ingest.store_loader import open_store
from recsys.data.ingest.store_rewrites import erase_tombstoned_rows, list_customer_headers
from recsys.data.store.store import Store
from recsys.data.store.tombstones import TombstoneSet
from recsys.operations.erasure import output_files
from recsys.operations.erasure.customer_keys import find_customer_keys
from recsys.operations.report.html import write_brief_report, write_report
from recsys.outputs import database

logger = logging.getLogger(__name__)

# A location that may hold customer data: its name, its key in the row counts, and its eraser.
type ErasureTarget = tuple[str, str, Callable[[], int]]

_RECENT_PUBLICATION_COUNT = 30  # a database with no delivery among these is considered unused


class IncompleteErasureError(RecsysError):
    """An erasure that failed for some outputs. `failures` maps each name to its error."""

    def __init__(self, failures: dict[str, Exception]) -> None:
        causes = " ".join(f"{name}: {str(error).rstrip('.')}." for name, error in failures.items())
        super().__init__(
            f"An erased customer may still be in {format_count(len(failures), 'location')}; all "
            f"others are clear. {causes} Correct that, and run `recsys forget` again.",
            code="incomplete_erasure",
            failures=failures,
        )


def erase_customer(key: str, workspace: Workspace, settings: Settings) -> dict[str, int]:
    """Erase the customer that `key` identifies, and return the erased row counts by location."""
    with workspace.acquire_lock():
        _delete_scratch_directory(workspace)
        store = open_store(workspace, settings)
        _record_tombstones(store, key)
        store_row_count = erase_tombstoned_rows(store)
        with _hide_report_samples(workspace, settings):
            return {"store": store_row_count, **_erase_from_outputs(store, workspace)}


def finish_pending_erasure(store: Store, workspace: Workspace) -> None:
    """Finish an erasure that was interrupted, or warn. The caller holds the workspace's lock."""
    if not store.manifest.pending_erasure:
        return
    logger.info("Finishing an earlier `recsys forget`")
    try:
        _erase_from_outputs(store, workspace)
    except IncompleteErasureError as error:
        logger.warning(str(error))


def _record_tombstones(store: Store, key: str) -> None:
    customer_keys = find_customer_keys(store, key)
    tombstones = TombstoneSet(store.manifest)
    with store.files.begin_transaction():
        for scope, linked_key in customer_keys.tombstones:
            tombstones.add(scope, linked_key)
        for header in list_customer_headers(store):
            tombstones.add_header_tombstone(header, customer_keys.customer_id)
        store.manifest.pending_erasure = {"store", "outputs"}


def _delete_scratch_directory(workspace: Workspace) -> None:
    """Delete the shards of a killed run. This comes first, as a later run could not do it."""
    if workspace.scratch_directory.exists():
        shutil.rmtree(workspace.scratch_directory)


@contextmanager
def _hide_report_samples(workspace: Workspace, settings: Settings) -> Iterator[None]:
    """Remove the customer samples from the report during an erasure, then rebuild it.

    The samples have no ids, but may show the customer's purchases. If the erasure is killed, the
    next run rebuilds the report.
    """
    if not workspace.report_file.exists():
        yield
        return
    write_brief_report(workspace)
    try:
        yield
    finally:
        write_report(workspace, settings)


def _erase_from_outputs(store: Store, workspace: Workspace) -> dict[str, int]:
    """Erase from every target, continuing after failures, then raise if any target failed."""
    row_counts = Counter({"quarantine": 0, "lists": 0})
    failures: dict[str, Exception] = {}
    for name, count_key, erase in _iter_erasure_targets(store, workspace):
        try:
            row_counts[count_key] += erase()
        except (RecsysError, OSError) as error:
            failures[name] = error
    if failures:
        raise IncompleteErasureError(failures)
    with store.files.begin_transaction():
        store.manifest.pending_erasure = set()
    return dict(row_counts)


def _iter_erasure_targets(store: Store, workspace: Workspace) -> Iterator[ErasureTarget]:
    settings = store.settings
    tombstones = TombstoneSet(store.manifest)
    yield "The store", "lists", partial(_check_stored_files, store)
    yield "Temporary files", "lists", partial(output_files.delete_temporary_files, workspace)
    for file in workspace.quarantine_directory.glob("*.csv"):
        yield str(file), "quarantine", partial(output_files.erase_from_quarantine, file, tombstones)
    erase_from_lists_file = partial(
        database.erase_from_workspace, tombstones.has_customer_id, workspace.lists_file
    )
    yield str(workspace.lists_file), "lists", erase_from_lists_file
    for file in output_files.list_derived_files(workspace):
        yield str(file), "lists", partial(output_files.erase_from_derived_file, file, tombstones)
    yield (
        "outputs.database",
        "lists",
        partial(_erase_from_database, workspace, settings, tombstones),
    )
    for file in output_files.list_output_files(workspace, settings, store.manifest):
        erase = partial(output_files.erase_from_output_file, file, tombstones, workspace)
        yield str(file), "lists", erase


def _check_stored_files(store: Store) -> int:
    """Raise for a corrupt file, which `erase_tombstoned_rows` has skipped. Return 0 rows."""
    for file in store.manifest.raw_files:
        store.files.check_integrity(
            file, f"Restore it from a backup, or ingest the {file.table} again."
        )
    return 0


def _erase_from_database(workspace: Workspace, settings: Settings, tombstones: TombstoneSet) -> int:
    """Erase from the shop's database. Its URL may be set only in the nightly run's environment."""
    if url := settings.outputs.database:
        prefix = settings.outputs.table_prefix
        return database.erase_from_database(
            tombstones.has_customer_id, url.get_secret_value(), prefix
        )
    publications = (run.publication for run in RunLog(workspace).runs if run.publication)
    was_delivered = [publication.has_database for publication in publications]
    hint = "Set outputs.database or RECSYS_OUTPUTS__DATABASE."
    if any(was_delivered[:_RECENT_PUBLICATION_COUNT]):
        raise SettingsError(
            f"lists went to the shop's database, but its URL is not set. {hint}",
            code="database_not_set",
            setting="outputs.database",
        )
    if any(was_delivered):
        message = "Earlier lists were published to a database, whose tables may still exist."
        warn_once(logger, f"{message} {hint} Then run this again.")
    return 0
