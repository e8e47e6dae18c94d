"""`recsys up`: the schedules, the two UIs and the service."""

import logging
import os
import signal
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import typer

from recsys.cli import options as o
from recsys.cli.bootstrap import prepare_workspace
from recsys.cli.servers import (
    SERVICE_PORT,
    ServerDiscoveryFile,
    ServerProcess,
    describe_token_location,
    generate_password,
    require_free_port,
    start_mlflow,
    start_prefect,
    start_service,
    write_secret,
)
from recsys.core.errors import RecsysError
from recsys.core.logs import warn_once
from recsys.core.workspace.paths import Workspace

logger = logging.getLogger(__name__)

if TYPE_CHECKING:
    from recsys.core.settings.schema import Settings


def run_servers(
    prefect_port: o.Port = 4200,
    mlflow_port: o.Port = 5000,
    service_port: o.Port = SERVICE_PORT,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Run the schedules, the Prefect and MLflow UIs and the list service, until Ctrl-C."""
    from recsys.core.settings.schema import Settings

    paths = prepare_workspace(workspace)
    settings = Settings.load(paths.settings_file)
    discovery_file = ServerDiscoveryFile(paths)
    discovery_file.acquire_lock()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as exit_stack, suppress(KeyboardInterrupt):
        password = _load_password(paths)
        prefect = _start_prefect(paths, prefect_port, password, exit_stack)
        mlflow = _start_mlflow(paths, settings, mlflow_port, password, exit_stack)
        service = _start_service(paths, service_port, exit_stack)
        from recsys.flows.runtime.artifacts import update_mlflow_links
        from recsys.flows.schedules import build_deployments, build_schedules, serve_until_stopped

        deployments = build_deployments(paths, settings)
        schedules = build_schedules(settings)
        for server in filter(None, [prefect, mlflow, service]):
            server.wait_until_ready()
        if prefect and mlflow:
            update_mlflow_links(mlflow.url)
        discovery_file.write_variables(
            ["PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "RECSYS_TRACKING__UI"]
        )
        typer.echo(f"Report      {paths.get_report_url()}")
        _print_server_urls(paths, prefect, mlflow)
        if service:
            typer.echo(
                f"Lists       {service.url}, with the token in {describe_token_location(paths)}"
            )
        for deployment in deployments:
            trigger = "by hand"
            if deployment.name in schedules:
                trigger = f"{schedules[deployment.name].cron} ({settings.time_zone})"
            typer.echo(f"  {deployment.name:16} {trigger}")
        typer.echo("Ready. Stop with Ctrl-C.")
        serve_until_stopped(deployments)


def _load_password(workspace: Workspace) -> str:
    """Read the `user:password` that both servers share, generating it if absent."""
    path = workspace.password_file
    if not path.exists():
        write_secret(path, generate_password())
    password = path.read_text("utf-8").strip()
    if not all(password.partition(":")):
        raise RecsysError(
            f"{path} must contain user:password. Delete it to have a new one generated.",
            code="invalid_password_file",
            path=path,
        )
    return password


def _start_prefect(
    workspace: Workspace, port: int, password: str, exit_stack: ExitStack
) -> ServerProcess | None:
    """Start a Prefect server, or return None if PREFECT_API_URL already names one."""
    if os.environ.get("PREFECT_API_URL"):
        return None
    server = start_prefect(workspace, require_free_port(port), password, enable_ui=True)
    exit_stack.callback(server.stop)
    return server


def _start_mlflow(
    workspace: Workspace, settings: Settings, port: int, password: str, exit_stack: ExitStack
) -> ServerProcess | None:
    """Start an MLflow server, or return None if the settings already name one."""
    from recsys.operations.registry.connection import resolve_store_uris

    store_uri, artifact_root = resolve_store_uris(workspace, settings.tracking)
    if not artifact_root:  # the tracking URI already points to a server
        return None
    server = start_mlflow(workspace, require_free_port(port), password, store_uri, artifact_root)
    exit_stack.callback(server.stop)
    os.environ["RECSYS_TRACKING__UI"] = settings.tracking.ui or server.url
    return server


def _start_service(workspace: Workspace, port: int, exit_stack: ExitStack) -> ServerProcess | None:
    """Start the list service, or warn and return None if `port` is in use.

    The schedules must start even if another process, such as `recsys serve`, has the port.
    """
    try:
        require_free_port(port)
    except RecsysError:
        warn_once(logger, f"Port {port} is in use, so lists are not served. Give --service-port.")
        return None
    server = start_service(workspace, port)
    exit_stack.callback(server.stop)
    workspace.report_url_file.write_text(f"{server.url}/report", "utf-8")
    exit_stack.callback(workspace.report_url_file.unlink, missing_ok=True)
    return server


def _print_server_urls(
    workspace: Workspace, prefect: ServerProcess | None, mlflow: ServerProcess | None
) -> None:
    if prefect:
        typer.echo(f"Prefect UI  {prefect.url}")
    typer.echo(f"MLflow UI   {_describe_mlflow_url(workspace)}")
    if prefect or mlflow:
        # Print the password only to a terminal: other output may be written to a log.
        credentials = (
            _load_password(workspace)
            if sys.stdout.isatty()
            else f"the contents of {workspace.password_file}"
        )
        typer.echo(f"Sign in     with {credentials}")
        typer.echo("            Prefect takes user:password in one field; the others take two.")


def _describe_mlflow_url(workspace: Workspace) -> str:
    """Return the MLflow URL, or the error message if it is unavailable.

    The schedules must start even while the shop's own MLflow server is down.
    """
    from recsys.core.settings.schema import Settings
    from recsys.operations.registry.registry import ModelRegistry

    try:
        return ModelRegistry(workspace, Settings.load(workspace.settings_file)).get_runs_url()
    except RecsysError as error:
        return str(error)
