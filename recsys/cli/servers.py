"""The servers that commands start, always on the loopback interface."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

from recsys.core.errors import CorruptFileError, RecsysError
from recsys.core.workspace.paths import Workspace

LOOPBACK_HOST = "127.0.0.1"
SERVICE_PORT = 4300
TOKEN_VARIABLE = "RECSYS_SERVICE_TOKEN"


class ServerProcess:
    """A server that runs as `python -m <arguments>` in a child process."""

    def __init__(
        self, arguments: list[str], port: int, environment: dict[str, str], log_file: Path
    ) -> None:
        self.port = port
        self.log_file = log_file
        self.url = f"http://{LOOPBACK_HOST}:{port}"
        with log_file.open("wb") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", *arguments],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                env=os.environ | environment,
                start_new_session=True,  # survives Ctrl-C, to record the run's final state
            )

    def wait_until_ready(self) -> None:
        """Wait until the port accepts connections. Raise an error if the process exits first."""
        while self.process.poll() is None:
            with socket.socket() as probe_socket:
                if probe_socket.connect_ex((LOOPBACK_HOST, self.port)) == 0:
                    return
            time.sleep(0.05)
        from recsys.core.io.database import is_sqlite_corrupt  # slow to import

        for database_path in filter(is_sqlite_corrupt, self.log_file.parent.glob("*.db")):
            raise CorruptFileError(
                database_path, "Restore it from a backup, or delete it and lose its records."
            )
        raise RecsysError(
            f"A server did not start. See {self.log_file}.",
            code="server_start_failed",
            path=self.log_file,
        )

    def stop(self) -> None:
        """Close the server's standard input, which signals it to stop, and wait for it to exit."""
        self.process.communicate()


def require_free_port(port: int = 0) -> int:
    """Return `port` if it is free, or any free port if it is 0. Raise an error if it is in use."""
    try:
        with socket.create_server((LOOPBACK_HOST, port)) as probe_socket:
            return int(probe_socket.getsockname()[1])
    except OSError:
        raise RecsysError(
            f"Port {port} is in use. Choose another with the command's port option.",
            code="port_in_use",
            port=port,
        ) from None


def start_prefect(workspace: Workspace, port: int, password: str, enable_ui: bool) -> ServerProcess:
    """Start a Prefect server, and set this process's environment variables to use it."""
    url = f"http://{LOOPBACK_HOST}:{port}"
    os.environ |= {"PREFECT_API_URL": f"{url}/api", "PREFECT_API_AUTH_STRING": password}
    environment = {
        "PREFECT_HOME": str(workspace.prefect_directory),
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "500",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_ENABLED": str(enable_ui),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.prefect_directory / "ui"),
    }
    arguments = ["recsys.flows.runtime.prefect_server", str(port), str(workspace.settings_file)]
    return ServerProcess(arguments, port, environment, workspace.prefect_directory / "server.log")


def start_mlflow(
    workspace: Workspace, port: int, credentials: str, store_uri: str, artifact_root: str
) -> ServerProcess:
    """Start an MLflow server that requires `credentials`, given as `user:password`."""
    user, _, password = credentials.partition(":")
    environment = {
        "MLFLOW_BACKEND_STORE_URI": store_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_TRACKING_USERNAME": user,
        "MLFLOW_TRACKING_PASSWORD": password,
        "RECSYS_STOP_WITH_STDIN": "1",
    }
    arguments = [
        "mlflow",
        "server",
        "--app-name",
        "shop-recsys",
        "--host",
        LOOPBACK_HOST,
        "--port",
        str(port),
    ]
    arguments += [
        "--workers",
        "1",
        "--no-serve-artifacts",
        "--default-artifact-root",
        artifact_root,
    ]
    workspace.mlflow_directory.mkdir(exist_ok=True)
    return ServerProcess(arguments, port, environment, workspace.mlflow_directory / "server.log")


def start_service(workspace: Workspace, port: int) -> ServerProcess:
    arguments = ["recsys.outputs.service.server", str(port), str(workspace.lists_file)]
    return ServerProcess(
        arguments,
        port,
        {TOKEN_VARIABLE: load_service_token(workspace)},
        workspace.prefect_directory / "service.log",
    )


def load_service_token(workspace: Workspace) -> str:
    """Read the token from the environment, or else from the workspace, generating it if absent."""
    if not (token := os.environ.get(TOKEN_VARIABLE)):
        if not workspace.token_file.exists():
            write_secret(workspace.token_file, secrets.token_urlsafe(24))
        token = workspace.token_file.read_text("utf-8-sig")
    if not re.fullmatch(r"[!-~]{16,}", token.strip()):
        raise RecsysError(
            f"The token in {describe_token_location(workspace)} must be 16 or more ASCII "
            "characters, with no spaces. Remove it to have one generated.",
            code="invalid_token",
        )
    return token.strip()


def describe_token_location(workspace: Workspace) -> str:
    return TOKEN_VARIABLE if os.environ.get(TOKEN_VARIABLE) else str(workspace.token_file)


def generate_password() -> str:
    return f"recsys:{secrets.token_urlsafe(18)}"


def write_secret(path: Path, text: str) -> None:
    """Write `text` to `path`. A new file is readable only by its owner."""
    path.touch(0o600)
    path.write_text(text, encoding="utf-8")


class ServerDiscoveryFile:
    """The file through which commands find the servers of a running `recsys up`."""

    def __init__(self, workspace: Workspace) -> None:
        from filelock import FileLock  # slow to import, and `--help` needs no lock

        self.path = workspace.prefect_directory / "up.json"
        self.lock = FileLock(workspace.prefect_directory / "up.lock")

    def acquire_lock(self) -> None:
        try:
            self.lock.acquire(timeout=1)
        except TimeoutError:
            raise RecsysError(
                "`recsys up` is already running for this workspace.", code="already_running"
            ) from None
        self.path.unlink(missing_ok=True)

    def write_variables(self, names: list[str]) -> None:
        variables = {name: os.environ[name] for name in names if name in os.environ}
        write_secret(self.path, json.dumps(variables))

    def read_variables(self) -> dict[str, str]:
        """Return the saved environment variables, or none if their writer has released the lock."""
        try:
            with self.lock.acquire(timeout=0):
                return {}
        except TimeoutError:
            return dict(json.loads(self.path.read_bytes())) if self.path.exists() else {}
