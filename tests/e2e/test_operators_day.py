"""An operator's workflow in a browser: `recsys demo`, then `recsys up` on ports of its own."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from recsys.data.simulation import EXPORT_DIRECTORY_NAME
from support.histories import HEADER
from support.services import launch_chromium, list_artifacts, run_up, wait_for_flow_run

expect.set_options(timeout=60_000)
JARGON = re.compile(r"NDCG|\btrees?\b|candidate|quarantined|\bjoin|drift", re.IGNORECASE)


@pytest.fixture
def session(demo_shop):
    """Yield `recsys up` on the demo workspace, and a browser that is signed in to both UIs."""
    with run_up(demo_shop) as up, launch_chromium() as browser:
        prefect_url, mlflow_url = (f"http://127.0.0.1:{port}" for port in up.ports[:2])
        credentials = {"username": up.auth[0], "password": up.auth[1], "origin": mlflow_url}
        page = browser.new_page(http_credentials=credentials)
        page.set_default_timeout(60_000)
        page.goto(prefect_url)
        page.locator("input[type=password]").fill(":".join(up.auth))
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").wait_for()
        yield SimpleNamespace(
            up=up,
            workspace=demo_shop.workspace,
            browser=browser,
            page=page,
            prefect_url=prefect_url,
            mlflow_url=mlflow_url,
        )


def open_form(session, name):
    deployment = session.up.prefect.get(f"/deployments/name/{name}/{name}").json()["id"]
    session.page.goto(f"{session.prefect_url}/deployments/deployment/{deployment}/run")
    session.page.get_by_role("button", name="Submit").wait_for()


def submit_form(session):
    """Submit the form, wait for the run to end, and open its page."""
    with session.page.expect_response(re.compile("create_flow_run")) as response:
        session.page.get_by_role("button", name="Submit").click()
    run_id = response.value.json()["id"]
    session.page.goto("about:blank")  # an open Prefect page polls the server, and slows the run
    run = wait_for_flow_run(session.up.prefect, run_id)
    session.page.goto(f"{session.prefect_url}/runs/flow-run/{run['id']}")
    expect_text(session, run["name"])
    return run


def open_artifact(session, run, key):
    artifacts = list_artifacts(session.up.prefect, run["id"])
    [artifact] = [artifact for artifact in artifacts if artifact["key"] == key]
    session.page.goto(f"{session.prefect_url}/artifacts/artifact/{artifact['id']}")


def follow_mlflow_link(session, link_text):
    url = session.page.get_by_role("link", name=link_text).get_attribute("href")
    assert url.startswith(session.mlflow_url)
    session.page.goto(url)


def expect_text(session, text):
    expect(session.page.get_by_text(text).first).to_be_visible()


def read_health(session):
    session.page.goto(session.workspace.report_file.as_uri())
    return session.page.inner_text(".health")


def check_printed_mlflow_url(session):
    url = re.search(r"MLflow UI +(\S+)", session.up.stdout)[1]
    assert session.browser.new_page().request.get(url).status == 401
    session.page.goto(url)
    expect_text(session, re.compile(r"train \d{4}"))


def check_earlier_run_links_to_current_mlflow(session):
    [demo] = session.up.prefect.post(
        "/flow_runs/filter", json={"flow_runs": {"deployment_id": {"is_null_": True}}}
    ).json()
    open_artifact(session, demo, "gate-verdict")
    follow_mlflow_link(session, "Open this training in MLflow")
    expect_text(session, "fm/training_loss")


def check_nightly_form(session):
    open_form(session, "nightly")
    expect_text(session, "auto, allow or exclude")
    expect_text(session, "Unless recsys.toml sets it, 10.")
    run = submit_form(session)
    assert run["state_name"] == "Completed", run["state"]["message"]
    open_artifact(session, run, "mlflow")
    follow_mlflow_link(session, "Version 1, which scores")
    expect_text(session, "Promoted: there was no champion")
    assert read_health(session).startswith("Healthy")


def check_report_in_mobile_viewport(session):
    page = session.browser.new_page(viewport={"width": 360, "height": 640})
    page.goto(session.workspace.report_file.as_uri())
    assert not JARGON.findall(page.inner_text("main"))
    assert "the best simple list" in page.locator(".figures div").first.inner_text()
    overflowing_elements = "[...document.querySelectorAll('body, main *')].filter(e => e.clientWidth && e.scrollWidth > e.clientWidth)"
    assert page.evaluate(f"{overflowing_elements}.map(e => e.outerHTML)") == []


def check_compare_form(session):
    page = session.page
    open_form(session, "compare")
    windows = page.get_by_role("spinbutton")
    expect(windows).to_have_value("3")
    windows.fill("-1")
    page.get_by_role("button", name="Submit").click()
    assert windows.evaluate("field => field.validity.rangeUnderflow")
    windows.fill("1")
    page.get_by_role("tab", name="some").click()
    for method in ("best_sellers", "buy_again"):
        page.get_by_role("button", name="Add item").click()
        page.locator("textarea").last.fill(method)
    open_artifact(session, submit_form(session), "comparison")
    expect_text(session, "The winner is buy_again")
    follow_mlflow_link(session, "Open this comparison in MLflow")
    expect_text(session, "The winner is buy_again")


def check_rejected_runs_preserve_health(session):
    open_form(session, "rollback")
    run = submit_form(session)
    assert run["state"]["message"] == "There is no earlier champion to go back to."
    expect_text(session, "There is no earlier champion")
    log_filter = {"logs": {"flow_run_id": {"any_": [run["id"]]}}}
    logs = session.up.prefect.post("/logs/filter", json=log_filter).text
    assert "no earlier champion" in logs and not re.search("Traceback|exception", logs)

    open_form(session, "nightly")
    mistyped_path = session.workspace.root.with_name("worksapce")
    session.page.locator("textarea").first.fill(str(mistyped_path))
    assert f"no workspace at {mistyped_path}" in submit_form(session)["state"]["message"]
    assert not mistyped_path.exists()
    assert read_health(session).startswith("Healthy")


def check_invalid_export_fails_until_removed(session):
    invalid_file = session.workspace.root / EXPORT_DIRECTORY_NAME / "logs/invalid.csv"
    invalid_file.write_text(
        HEADER + "never,ann,P001,view,,,\n" * 9 + "2026-01-01,ann,P001,view,,,\n"
    )
    open_form(session, "nightly")
    open_artifact(session, submit_form(session), "failed-checks")
    [quarantine] = session.workspace.quarantine_directory.iterdir()
    expect_text(session, "9 of 10 rows are bad")
    expect_text(session, f"Quarantine file: {quarantine}")
    assert read_health(session).startswith("The last nightly run failed")
    invalid_file.unlink()
    open_form(session, "nightly")
    assert submit_form(session)["state_name"] == "Completed"
    assert read_health(session).startswith("Healthy")


def test_operator_workflow_in_browser(session):
    check_printed_mlflow_url(session)
    check_earlier_run_links_to_current_mlflow(session)
    check_nightly_form(session)
    check_report_in_mobile_viewport(session)
    check_compare_form(session)
    check_rejected_runs_preserve_health(session)
    check_invalid_export_fails_until_removed(session)
