"""`recsys serve`: the published lists as JSON."""

from typing import Annotated

import typer

from recsys.cli import options as o
from recsys.cli.servers import (
    LOOPBACK_HOST,
    SERVICE_PORT,
    describe_token_location,
    load_service_token,
    require_free_port,
)
from recsys.core.errors import RecsysError
from recsys.core.workspace.paths import Workspace

Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]


def serve_lists(
    port: o.Port = SERVICE_PORT,
    host: Host = LOOPBACK_HOST,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Serve the published lists as JSON, until Ctrl-C."""
    from recsys.outputs.service.app import create_app
    from recsys.outputs.service.server import create_server

    paths = Workspace(workspace.resolve())
    if not paths.root.is_dir():
        raise RecsysError(
            f"There is no workspace at {paths.root}.", code="workspace_not_found", path=paths.root
        )
    app = create_app(paths.lists_file, load_service_token(paths))
    require_free_port(port)
    if not paths.lists_file.exists():
        typer.echo(f"{paths.root} has no lists yet. They are served once a run publishes them.")
    token_location = describe_token_location(paths)
    typer.echo(f"Serving lists on http://{host}:{port}, with the token in {token_location}")
    create_server(app, host, port).run()
