"""The servers of `recsys up`, and runs of its deployments."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx

from recsys.lookup import list_for
from support.services import build_environment, list_artifacts, run_deployment, start_deployment
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import write_settings


def create_scheduled_state(timestamp):
    return {"type": "SCHEDULED", "state_details": {"scheduled_time": timestamp}}


def test_up_schedules_in_shop_time_zone(up):
    deployments = {item["name"]: item for item in up.prefect.post("/deployments/filter").json()}
    [schedule] = [item["schedule"] for item in deployments["nightly"]["schedules"]]
    assert (schedule["cron"], schedule["timezone"]) == ("0 3 * * *", "Asia/Tokyo")
    assert deployments["nightly"]["parameters"] == {"workspace": str(up.shop.workspace.root)}
    start = deployments["backfill"]["parameter_openapi_schema"]["properties"]["start"]
    assert (start["format"], start["description"]) == ("date", "The first day to make lists for.")


def test_up_requires_credentials(up):
    _, mlflow_port, service_port = up.ports
    assert httpx.post(f"{up.prefect.base_url}deployments/filter").status_code == 401
    assert httpx.get(f"http://127.0.0.1:{mlflow_port}/health").status_code == 200
    assert httpx.get(f"http://127.0.0.1:{service_port}/lists").status_code == 401
    assert up.environment["PREFECT_API_AUTH_STRING"] not in up.stdout
    assert str(mlflow_port) in up.stdout


def test_up_accepts_concurrent_submissions(up):
    state = create_scheduled_state("2200-01-01T00:00:00Z")
    with ThreadPoolExecutor(8) as pool:
        futures = [
            pool.submit(start_deployment, up.prefect, "nightly/nightly", state=state)
            for _ in range(16)
        ]
    assert len({future.result() for future in futures}) == 16


def test_scheduled_run_uses_scheduled_day(up, shop, small_bakery):
    write_settings(shop, MINIMAL_TRAINING_TOML + 'time_zone = "Asia/Tokyo"\n')
    source = shop.write_file(small_bakery.events, "log.csv")
    run = run_deployment(
        up.prefect,
        "nightly/nightly",
        state=create_scheduled_state("2026-05-29T18:00:00Z"),
        parameters={"workspace": str(shop.workspace.root), "sources": [str(source)]},
    )
    assert run["state_name"] == "Completed", run["state"]["message"]
    assert list_for("C00001", shop.workspace.root)[0]["as_of"] == "2026-05-30"
    artifacts = {item["key"]: item["data"] for item in list_artifacts(up.prefect, run["id"])}
    assert set(artifacts) == {
        "report",
        "data-checks",
        "candidate-recall",
        "gate-verdict",
        "mlflow",
        "sample-lists",
    }
    assert f":{up.ports[1]}/#/experiments" in artifacts["gate-verdict"]
    assert "C00" not in str(artifacts)  # no customer id


def test_command_reports_to_running_up(up):
    command = ["recsys", "ingest", "--as-of", "2026-01-02"]  # no source, so it stores nothing
    subprocess.run(command, cwd=up.shop.directory, env=build_environment(), check=True)
    run_filter = {"flow_runs": {"name": {"any_": ["ingest 2026-01-02"]}}}
    assert up.prefect.post("/flow_runs/count", json=run_filter).json() == 1

    report_url = f"http://127.0.0.1:{up.ports[2]}/report"
    [artifact, *_] = up.prefect.post(
        "/artifacts/filter", json={"flow_runs": run_filter["flow_runs"]}
    ).json()
    assert report_url in artifact["data"] and report_url in up.stdout
    assert "Reading files" in httpx.get(report_url, auth=up.auth).text
    for auth in (None, ("recsys", "x")):
        assert httpx.get(report_url, auth=auth).status_code == 401
