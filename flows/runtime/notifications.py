"""The Prefect hook that sends an alert."""

from pathlib import Path
from typing import Any

from recsys.core.workspace.paths import Workspace
from recsys.flows.runtime.proxy import bypass_proxy_for_loopback
from recsys.operations.alerts import FailedRun, send_failure_alert


def send_alert(flow: Any, flow_run: Any, state: Any) -> None:
    """Report a run that failed or crashed to the workspace's webhook."""
    bypass_proxy_for_loopback()  # after a crash, the hook runs in the supervising process
    workspace = Workspace(Path(flow_run.parameters["workspace"]))
    send_failure_alert(workspace, FailedRun(flow.name, str(flow_run.id), state.name, state.message))
