"""Report a failed run to a webhook, and a successful nightly run to a heartbeat monitor."""

import html
import logging
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr

from recsys.core.settings.schema import NotificationSettings, Settings
from recsys.core.workspace.paths import Workspace

logger = logging.getLogger(__name__)

_RETRY_DELAYS_SECONDS = (1, 4, 15)
_MAX_RETRY_AFTER_SECONDS = 60
_RETRYABLE_STATUSES = (429, 500, 502, 503, 504)
_MAX_TEXT_LENGTH = 1500
_MAX_DISCORD_LENGTH = 2000
_WEBHOOK_LINE_PATTERN = re.compile(
    r"""^[ \t]*(?:notify\.)?webhook\s*=\s*["'](\S+)["']""", re.MULTILINE
)
_DISCORD_PATH_PATTERN = re.compile(r"/api(/v\d+)?/webhooks/\d+/[\w-]+/?(\?|$)")
_TEAMS_PATH = "/triggers/manual/paths/invoke"


@dataclass(frozen=True)
class FailedRun:
    flow_name: str
    run_id: str
    state_name: str  # such as "Failed" or "Crashed"
    message: str | None


def send_failure_alert(workspace: Workspace, run: FailedRun) -> None:
    """Post `run` to the webhook in the settings of `workspace`, if there is one."""
    if url := find_webhook_url(workspace.settings_file):
        _send_request("POST", url, build_payload(url.get_secret_value(), workspace, run))


def send_heartbeat(notify: NotificationSettings) -> None:
    if notify.heartbeat:
        _send_request("GET", notify.heartbeat, None)


def find_webhook_url(settings_file: Path) -> SecretStr | None:
    """Return the webhook's URL, even if `settings_file` is invalid: that may be the failure."""
    if url := Settings.load_valid_keys(settings_file).notify.webhook:
        return url
    if not settings_file.exists():
        return None
    match = _WEBHOOK_LINE_PATTERN.search(settings_file.read_text("utf-8-sig", "replace"))
    return SecretStr(match[1]) if match else None


def build_payload(url: str, workspace: Workspace, run: FailedRun) -> dict[str, Any]:
    """Return the JSON body for the chat service at `url`, with markup and mentions disabled."""
    summary = f"shop-recsys: {run.flow_name} {run.state_name.lower()} in {workspace.root}."
    text = f"{summary} {run.message}"[:_MAX_TEXT_LENGTH]
    payload: dict[str, Any] = {
        "flow": run.flow_name,
        "state": run.state_name,
        "run": run.run_id,
        "text": html.escape(text, quote=False),  # the field that Slack reads
    }
    if _DISCORD_PATH_PATTERN.search(url):
        content = re.sub(r"([\\*_~`|\[\]])", r"\\\1", text)[:_MAX_DISCORD_LENGTH]
        return payload | {"content": content, "allowed_mentions": {"parse": []}}
    if _TEAMS_PATH in url:
        text_block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}
        card = {"type": "AdaptiveCard", "version": "1.4", "body": [text_block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return payload | {"type": "message", "attachments": [attachment]}
    return payload


def _send_request(method: str, url: SecretStr, body: dict[str, Any] | None) -> None:
    """Send a request, retrying transient failures. Log a final failure instead of raising."""
    for delay_seconds in (*_RETRY_DELAYS_SECONDS, None):
        retry_after = None
        try:
            response = httpx.request(
                method, url.get_secret_value(), json=body, timeout=10, follow_redirects=not body
            )
            if response.is_success:
                return
            cause = f"status {response.status_code}"
            is_retryable = response.status_code in _RETRYABLE_STATUSES
            retry_after = re.fullmatch(r"\d+(\.\d+)?", response.headers.get("Retry-After", ""))
        except Exception as error:  # its message would show the URL, which holds a token
            cause = type(error).__name__
            is_retryable = isinstance(error, httpx.NetworkError | httpx.TimeoutException)
        if delay_seconds is None or not is_retryable:
            break
        if retry_after:
            time.sleep(min(float(retry_after[0]), _MAX_RETRY_AFTER_SECONDS))
        else:
            time.sleep(delay_seconds)
    logger.warning(f"The {'alert' if body else 'heartbeat'} was not delivered: {cause}.")
