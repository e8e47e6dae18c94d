"""Serve the report over HTTP, because the Prefect UI cannot link to a local file."""

import secrets
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials

from recsys.core.workspace.paths import Workspace

REPORT_PATH = "/report"


def add_report_route(app: FastAPI, workspace: Workspace) -> None:
    """Add the report route, which requires the UIs' password and not the service token."""
    expected = workspace.password_file.read_text("utf-8").strip().encode()

    @app.get(REPORT_PATH, include_in_schema=False)
    def get_report(
        credentials: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())],
    ) -> HTMLResponse:
        received = f"{credentials.username}:{credentials.password}".encode()
        if not secrets.compare_digest(received, expected):
            raise HTTPException(401, "Wrong user or password.", {"WWW-Authenticate": "Basic"})
        if not workspace.report_file.exists():
            raise HTTPException(404, "There has been no run to report on.")
        return HTMLResponse(
            workspace.report_file.read_bytes(), headers={"Cache-Control": "no-store"}
        )
