"""The values that every task of a flow run may need."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from prefect import runtime

from recsys.core.errors import RecsysError
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.memory import set_malloc_thresholds
from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunRecord
from recsys.flows.runtime.proxy import bypass_proxy_for_loopback
from recsys.flows.runtime.recording import record_run
from recsys.kernels.threads import set_thread_count, use_thread_count
from recsys.recommenders.plugins import add_plugins_to_sys_path

_DEPLOYED_LOCK_TIMEOUT_SECONDS = 12 * 3600
_COMMAND_LOCK_TIMEOUT_SECONDS = 1


@dataclass(frozen=True)
class RunContext:
    """The inputs of one flow run, and the run record that holds its outcome."""

    workspace: Workspace
    settings: Settings
    run_record: RunRecord
    scratch: TemporaryStore  # deleted when the run ends
    dates: RunDates

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle for a Dask worker, without secrets or the run record."""
        # Lists and arms override only the keys that they set, so unset keys must stay unset.
        settings_json = self.settings.copy_without_secrets().model_dump_json(exclude_unset=True)
        arguments = self.workspace, settings_json, self.scratch.directory, self.dates
        return _restore_on_worker, arguments


@lru_cache(1)
def _restore_on_worker(
    workspace: Workspace,
    settings_json: str,
    scratch_directory: Path,
    dates: RunDates,
) -> RunContext:
    """Set up a Dask worker for a run, and return the context that all its tasks share.

    Unpickling is the only step that precedes both Prefect's first request and the unpickling of
    plug-in objects, also on a worker that joins during the run.
    """
    bypass_proxy_for_loopback()
    add_plugins_to_sys_path(workspace)
    set_malloc_thresholds()
    settings = Settings.model_validate_json(settings_json)
    set_thread_count(settings.threads)
    scratch = TemporaryStore.from_directory(scratch_directory)
    return RunContext(workspace, settings, RunRecord(command=""), scratch, dates)


@contextmanager
def open_run(directory: Path, as_of: date | None, **options: Any) -> Iterator[RunContext]:
    """Lock the workspace in `directory`, and write the run log and the report however the run ends.

    `options` override the workspace's settings, unless they are None.
    """
    set_malloc_thresholds()
    workspace = find_workspace(directory)
    timeout = _DEPLOYED_LOCK_TIMEOUT_SECONDS if is_deployed() else _COMMAND_LOCK_TIMEOUT_SECONDS
    with workspace.acquire_lock(timeout), record_run(workspace) as run_record:
        settings = Settings.load(workspace.settings_file, **options)
        dates = _get_run_dates(as_of, settings)
        run_record.as_of = dates.data_cutoff
        settings.check_as_of(dates.data_cutoff)
        run_record.save(workspace)
        add_plugins_to_sys_path(workspace)
        with _open_scratch(workspace) as scratch, use_thread_count(settings.threads):
            yield RunContext(workspace, settings, run_record, scratch, dates)


def find_workspace(directory: Path) -> Workspace:
    """Return the workspace in `directory`. A mistyped path in a form must not create one."""
    if is_deployed() and not (directory.is_absolute() and directory.is_dir()):
        raise RecsysError(
            f"There is no workspace at {directory}. Give its absolute path.",
            code="workspace_not_found",
            path=directory,
        )
    workspace = Workspace(directory.resolve())
    if runtime.flow_run.flow_name not in ("nightly", "ingest"):
        workspace.require_data()
    return workspace


def is_deployed() -> bool:
    """Return True if a Prefect server started this run, by a schedule or from its UI."""
    return runtime.deployment.id is not None


def _get_run_dates(as_of: date | None, settings: Settings) -> RunDates:
    if as_of or not is_deployed():
        return RunDates.from_request(as_of, settings.get_local_date())
    scheduled_time = runtime.flow_run.scheduled_start_time.astimezone(settings.time_zone)
    return RunDates.from_schedule(scheduled_time.date(), settings.get_local_date())


@contextmanager
def _open_scratch(workspace: Workspace) -> Iterator[TemporaryStore]:
    directory = workspace.scratch_directory / "run"
    shutil.rmtree(directory, ignore_errors=True)  # left by a killed run
    try:
        yield TemporaryStore(directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)
