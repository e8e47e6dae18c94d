import json

import pytest

from recsys.core.settings.schema import NotificationSettings
from recsys.operations.alerts import (
    FailedRun,
    build_payload,
    find_webhook_url,
    send_failure_alert,
    send_heartbeat,
)

RUN = FailedRun("nightly", "run-id", "Failed", "No file is named @everyone <b>*no*.csv.")
HOST = "https://chat.invalid"  # never contacted


def test_slack_payload_escapes_html(workspace):
    payload = build_payload(f"{HOST}/services/T1/B2/token", workspace, RUN)
    text = payload.pop("text")
    assert "&lt;b&gt;*no*" in text
    assert str(workspace.root) in text
    assert payload == {"flow": "nightly", "state": "Failed", "run": "run-id"}


def test_discord_payload_is_plain_text(workspace):
    payload = build_payload(f"{HOST}/api/webhooks/123/to-ken", workspace, RUN)
    assert r"<b>\*no\*" in payload["content"]
    assert payload["allowed_mentions"] == {"parse": []}


def test_teams_payload_is_adaptive_card(workspace):
    payload = build_payload(
        f"{HOST}/workflows/1/triggers/manual/paths/invoke?sig=x", workspace, RUN
    )
    [attachment] = payload["attachments"]
    assert (payload["type"], attachment["content"]["type"]) == ("message", "AdaptiveCard")
    assert "<b>*no*" in attachment["content"]["body"][0]["inlines"][0]["text"]


@pytest.mark.parametrize("first_line", ["", "top_kk = 3", 'time_zone = "Europe/London'])
def test_webhook_found_in_invalid_settings(workspace, first_line):
    workspace.settings_file.write_text(f'{first_line}\n[notify]\nwebhook = "{HOST}/hook"\n')
    assert find_webhook_url(workspace.settings_file).get_secret_value() == f"{HOST}/hook"


def test_webhook_is_optional(workspace):
    assert find_webhook_url(workspace.settings_file) is None


@pytest.mark.parametrize(
    ("statuses", "request_count", "warning_count"),
    [([429, 503], 3, 0), ([503] * 9, 4, 1), ([404], 1, 1)],
)
def test_alert_retries_busy_server(
    workspace, listener, caplog, statuses, request_count, warning_count
):
    workspace.settings_file.write_text(f'notify.webhook = "{listener.url}/token"')
    listener.statuses += statuses
    send_failure_alert(workspace, RUN)
    run_ids = [json.loads(request.body)["run"] for request in listener.requests]
    assert run_ids == ["run-id"] * request_count
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == warning_count
    assert "/token" not in "".join(warnings)


def test_heartbeat_has_no_body(listener):
    send_heartbeat(NotificationSettings(heartbeat=f"{listener.url}/heartbeat"))
    assert [(request.path, request.body) for request in listener.requests] == [("/heartbeat", b"")]
