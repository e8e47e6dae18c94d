"""MLflow's server behind HTTP Basic authentication: `mlflow server --app-name shop-recsys`.

It requires the credentials in its own MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, the
same variables that clients use. MLflow's `basic-auth` app would need a user database.
"""

import base64
import os
import secrets
import signal
import sys
import threading
from typing import Any

from recsys.core.errors import SettingsError

_AUTH_CHALLENGE_HEADERS = [(b"www-authenticate", b'Basic realm="MLflow", charset="UTF-8"')]


def create_app() -> Any:
    if not (password := os.environ.get("MLFLOW_TRACKING_PASSWORD")):
        raise SettingsError(
            "Set MLFLOW_TRACKING_PASSWORD for the MLflow server.",
            code="missing_password",
            variable="MLFLOW_TRACKING_PASSWORD",
        )
    credentials = f"{os.environ.get('MLFLOW_TRACKING_USERNAME', 'recsys')}:{password}"
    expected = b"Basic " + base64.b64encode(credentials.encode())
    # The app that `mlflow server` runs. It is private, and slow to import.
    from mlflow.server.fastapi_app import app

    if os.environ.get("RECSYS_STOP_WITH_STDIN"):
        threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()

    async def authenticate_request(scope: dict[str, Any], receive: Any, send: Any) -> None:
        authorization = dict(scope.get("headers", [])).get(b"authorization", b"")
        is_public = scope["type"] == "lifespan" or scope["path"] == "/health"
        if is_public or secrets.compare_digest(authorization, expected):
            await app(scope, receive, send)
        elif scope["type"] == "http":
            await send(
                {"type": "http.response.start", "status": 401, "headers": _AUTH_CHALLENGE_HEADERS}
            )
            await send({"type": "http.response.body", "body": b"MLflow needs its password."})
        else:
            await send({"type": "websocket.close"})

    return authenticate_request


def _stop_when_stdin_closes() -> None:
    """Stop when the parent `recsys up` exits. This works on any platform and after a kill."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)
