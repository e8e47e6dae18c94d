"""Set up this process to run flows."""

import atexit
import gc
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys.cli.servers import (
    ServerDiscoveryFile,
    generate_password,
    require_free_port,
    start_prefect,
)
from recsys.core.errors import DiskFullError
from recsys.core.logs import PACKAGE_LOGGER_NAME, TerminalFormatter, is_verbose
from recsys.core.progress import enable_progress
from recsys.core.workspace.paths import Workspace
from recsys.flows.runtime.proxy import bypass_proxy_for_loopback

_MIN_FREE_BYTES = 8 << 20  # below this, Prefect's server fails and cannot log the cause


@contextmanager
def start_flow_runtime(
    directory: Path, requires_data: bool = True, verbose: bool = False
) -> Iterator[Path]:
    """Start a Prefect server unless one is configured, and yield the workspace's root.

    Import the flows inside the `with` block, while the server starts on another core. Prefect and
    MLflow read their settings on import, so nothing may import them earlier.
    """
    if requires_data:
        Workspace(directory.resolve()).require_data()
    workspace = prepare_workspace(directory, verbose)
    if sys.stderr.isatty():
        enable_progress()
    server = None
    server_variables = ServerDiscoveryFile(workspace).read_variables()
    if os.environ.get("PREFECT_API_URL"):
        # Use the user's Prefect server. The MLflow server may still be that of `recsys up`.
        server_variables = {
            name: value for name, value in server_variables.items() if "PREFECT" not in name
        }
    os.environ |= server_variables
    if not os.environ.get("PREFECT_API_URL"):
        server = start_prefect(workspace, require_free_port(), generate_password(), enable_ui=False)
        atexit.register(server.stop)  # registered before Prefect's handlers, so runs after them
    gc.disable()  # imports allocate many objects and no garbage
    yield workspace.root
    gc.freeze()
    gc.enable()
    if server:
        server.wait_until_ready()


def prepare_workspace(directory: Path, verbose: bool = False) -> Workspace:
    """Create the workspace, keep Prefect's files in it, and silence the libraries' logging."""
    workspace = Workspace(directory.resolve())
    workspace.create()
    if shutil.disk_usage(workspace.root).free < _MIN_FREE_BYTES:
        raise DiskFullError
    workspace.prefect_directory.mkdir(exist_ok=True)
    os.environ.setdefault("PREFECT_HOME", str(workspace.prefect_directory))
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # the default takes 4 minutes
    bypass_proxy_for_loopback()
    configure_logging(verbose)
    return workspace


class _TerminalHandler(logging.Handler):
    """Write each record to the current `sys.stderr`, which a progress bar replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed pipe or a full disk must not fail the run
            print(self.format(record), file=sys.stderr, flush=True)


def configure_logging(verbose: bool = False) -> None:
    """Send this package's log records of level INFO and above to standard error."""
    handler = _TerminalHandler()
    handler.setFormatter(TerminalFormatter())
    handler.addFilter(lambda record: verbose or not is_verbose(record))
    package_logger = logging.getLogger(PACKAGE_LOGGER_NAME)
    package_logger.handlers = [handler]
    package_logger.propagate = False
    package_logger.setLevel(logging.INFO)
