"""Retry the Prefect UI's requests to create a flow run while the database is locked.

While another request writes, SQLite rejects a transaction that began with a read, and Prefect
responds with 503. Its Python client then retries, but its UI does not.
"""

import asyncio
from typing import Any

from sqlalchemy.exc import OperationalError

_MAX_ATTEMPT_COUNT = 50
_RETRY_DELAY_SECONDS = 0.1


def add_retry_middleware(app: Any) -> Any:
    """Wrap the ASGI `app` to retry `create_flow_run` requests that fail with status 503."""

    async def handle_request(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if not scope.get("path", "").endswith("/create_flow_run"):
            await app(scope, receive, send)
            return
        request_messages: list[Any] = []
        for _ in range(_MAX_ATTEMPT_COUNT):
            response = await _attempt_request(app, dict(scope), request_messages, receive)
            if response[0]["status"] != 503:
                break
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
        for message in response:
            await send(message)

    return handle_request


async def _attempt_request(
    app: Any, scope: dict[str, Any], request_messages: list[Any], receive: Any
) -> list[Any]:
    """Return the response's messages. Received ones are added to `request_messages` for replay."""
    unread = request_messages.copy()
    response: list[Any] = []

    async def replay_message() -> Any:
        if unread:
            return unread.pop(0)
        request_messages.append(await receive())
        return request_messages[-1]

    async def buffer_message(message: Any) -> None:
        response.append(message)

    try:
        await app(scope, replay_message, buffer_message)
    except OperationalError:  # raised after the 503 is sent
        if not response:
            raise
    return response
