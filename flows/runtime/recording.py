"""Record the outcome of a run in the run log and the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import State, get_client, get_run_logger, runtime
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from recsys.core.errors import CancelledError, RecsysError, SettingsError, to_reportable_error
from recsys.core.logs import redact_email_addresses
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog, RunRecord
from recsys.flows.runtime.artifacts import create_report_link_artifact
from recsys.flows.runtime.log_forwarding import forward_logs
from recsys.operations.report.html import write_brief_report, write_report

_MAX_ERROR_CHARACTERS = 1000


@contextmanager
def record_run(workspace: Workspace) -> Iterator[RunRecord]:
    """Yield the run's RunRecord, and save its outcome. The caller holds the workspace lock."""
    run_record = RunRecord(command=runtime.flow_run.flow_name or "", run_id=runtime.flow_run.id)
    start_time = time.monotonic()

    def finalize_record() -> None:
        run_record.duration_seconds = time.monotonic() - start_time
        run_record.save(workspace)
        try:
            write_report(workspace, Settings.load(workspace.settings_file))
        except SettingsError:
            write_brief_report(workspace)

    _mark_killed_run_crashed(workspace)
    run_record.save(workspace)
    if run_record.command == "nightly":
        # Otherwise the report would still show the previous success if this run is killed.
        write_brief_report(workspace, is_running=True)
    try:
        create_report_link_artifact(workspace.get_report_url())
        with forward_logs(run_record.warnings):
            yield run_record
    except (Exception, KeyboardInterrupt) as error:
        reportable = to_reportable_error(error)
        run_record.state = "cancelled" if isinstance(reportable, CancelledError) else "failed"
        run_record.error = redact_email_addresses(str(reportable))[:_MAX_ERROR_CHARACTERS]
        if run_record.state == "failed":
            get_run_logger().error(run_record.error)
        with suppress(Exception):  # e.g. a full disk; do not mask the original error
            finalize_record()
        raise
    run_record.state = "finished"
    finalize_record()


def _mark_killed_run_crashed(workspace: Workspace) -> None:
    """Mark the previous run as crashed in Prefect if it was killed but is still "Running"."""
    for run_record in RunLog(workspace).runs[:1]:
        if run_record.state == "crashed" and run_record.run_id:
            with get_client(sync_client=True) as client, suppress(ObjectNotFound):
                run = client.read_flow_run(UUID(run_record.run_id))
                if run.state and run.state.is_running():
                    state: State[None] = Crashed(message="The run's process was killed.")
                    client.set_flow_run_state(run.id, state, force=True)


def record_interruption(flow: Any, flow_run: Any, state: Any) -> None:
    """Record a crash or cancellation that the run could not record itself. A Prefect hook."""
    workspace = Workspace(Path(flow_run.parameters["workspace"]))
    for run_record in RunLog(workspace).runs:
        if run_record.run_id == str(flow_run.id) and run_record.state == "crashed":
            run_record.state = "crashed" if state.is_crashed() else "cancelled"
            run_record.save(workspace)
            # If another run holds the lock, that run writes the report.
            with suppress(RecsysError), workspace.acquire_lock(5):
                write_brief_report(workspace)
