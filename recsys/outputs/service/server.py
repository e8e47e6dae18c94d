"""Run the service. `recsys up` does so as `python -m recsys.outputs.service.server PORT LISTS`."""

import asyncio
import os
import sys
import threading
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from recsys.core.workspace.paths import Workspace
from recsys.outputs.service.app import create_app
from recsys.outputs.service.report_route import add_report_route

_MAX_REQUEST_HEAD_BYTES = 64_000  # the request line and headers


class _IdleTimeoutProtocol(H11Protocol):
    """Apply the keep-alive timeout before a request too. Uvicorn starts it after a response."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timeout()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)  # which cancels the timeout
        if self.cycle is None or self.cycle.response_complete:
            self._start_timeout()

    def _start_timeout(self) -> None:
        self._unset_keepalive_if_required()
        delay_seconds = self.timeout_keep_alive
        self.timeout_keep_alive_task = self.loop.call_later(delay_seconds, self.transport.close)


def create_server(app: FastAPI, host: str, port: int) -> uvicorn.Server:
    """Create the server, with no access log because request URLs contain customer ids."""
    config = uvicorn.Config(
        app,
        host,
        port,
        http=_IdleTimeoutProtocol,
        h11_max_incomplete_event_size=_MAX_REQUEST_HEAD_BYTES,
        ws="none",
        lifespan="off",
        access_log=False,
        log_level="warning",
    )
    return uvicorn.Server(config)


def _serve_until_stdin_closes(port: int, lists_file: Path) -> None:
    """Serve until stdin closes, so that the service cannot outlive a killed parent process."""
    app = create_app(lists_file, os.environ["RECSYS_SERVICE_TOKEN"])
    add_report_route(app, Workspace(lists_file.parent))
    server = create_server(app, "127.0.0.1", port)

    def stop_when_stdin_closes() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
    server.run()


if __name__ == "__main__":
    _serve_until_stdin_closes(int(sys.argv[1]), Path(sys.argv[2]))
