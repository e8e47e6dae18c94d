"""Stale input, as-of dates before the live lists', and when a heartbeat is sent."""

import json
import logging
from datetime import UTC, datetime, timedelta

import pandas as pd

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.histories import HEADER
from support.services import run_deployment, wait_until
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import FIRST_DAY, get_last_run, read_lists, write_settings


def format_notify_settings(listener):
    return f'notify = {{ webhook = "{listener.url}/alert", heartbeat = "{listener.url}/beat" }}\n'


def test_stale_input_fails_run(cli, trained_shop, listener):
    shop = trained_shop
    live_lists = read_lists(trained_shop)
    write_settings(shop, MINIMAL_TRAINING_TOML + format_notify_settings(listener))
    result = cli("run", "--as-of", DEFAULT_END_DATE, cwd=shop.directory, code=1)
    assert "no events in the 8 days" in result.stderr
    assert get_last_run(shop).state == "failed"
    assert read_lists(shop).equals(live_lists)
    assert "nightly run failed" in shop.workspace.report_file.read_text()
    [request] = listener.requests
    assert request.path == "/alert"
    assert "no events" in json.loads(request.body)["text"]


def test_earlier_day_keeps_later_lists(cli, trained_shop, listener):
    shop = trained_shop
    later_day = FIRST_DAY + timedelta(2)
    write_settings(shop, MINIMAL_TRAINING_TOML + format_notify_settings(listener))
    cli("run", "next.csv", "--as-of", later_day, "--output", "out.csv", cwd=shop.directory)
    assert not listener.requests  # no heartbeat, because `later_day` is long before today
    result = cli("score", "--as-of", FIRST_DAY, "--output", "out.csv", cwd=shop.directory, code=1)
    assert "holds the later lists" in result.stderr
    assert set(read_lists(shop).as_of) == {str(later_day)}
    assert set(pd.read_csv(shop.directory / "out.csv").as_of) == {str(later_day)}


def test_heartbeat_requires_fresh_publication(cli, up, shop, listener):
    today = datetime.now(UTC).date()
    write_settings(shop, f'notify.heartbeat = "{listener.url}/beat"\n')
    shop.write_file(HEADER + f"{today - timedelta(30)},ann,rye,purchase,1,3,1\n", "old.csv")
    assert "30 days ago" in cli("run", "old.csv", cwd=shop.directory).stderr
    assert not listener.requests

    shop.write_file(HEADER + f"{today - timedelta(1)},bob,pie,purchase,1,3,2\n", "new.csv")
    cli("run", "new.csv", "--as-of", today + timedelta(1), cwd=shop.directory)
    assert [request.path for request in listener.requests] == ["/beat"]

    result = cli("score", "--as-of", today + timedelta(3), cwd=shop.directory, code=1)
    assert "beyond tomorrow" in result.stderr
    parameters = {"workspace": str(shop.workspace.root), "as_of": str(today)}
    run = run_deployment(up.prefect, "nightly/nightly", parameters=parameters)
    assert run["state_name"] == "Failed"
    assert "Nothing was published" in run["state"]["message"]
    assert len(listener.requests) == 1
    query = {"logs": {"flow_run_id": {"any_": [run["id"]]}, "level": {"ge_": logging.ERROR}}}
    logs = wait_until(lambda: up.prefect.post("/logs/filter", json=query).json())
    assert logs[0]["message"] == run["state"]["message"]

    output = {"output": str(shop.directory / "past.csv")}
    run = run_deployment(up.prefect, "nightly/nightly", parameters=parameters | output)
    assert run["state_name"] == "Completed" and (shop.directory / "past.csv").exists()
    run = run_deployment(
        up.prefect, "nightly/nightly", parameters={"workspace": parameters["workspace"]}
    )
    assert run["state_name"] == "Completed"
    assert set(read_lists(shop).as_of) == {str(today)}
