"""The compose file's services, run as plain processes on a real PostgreSQL."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from recsys.lookup import list_for
from support.histories import HEADER
from support.services import (
    build_environment,
    find_free_port,
    is_port_open,
    require_program,
    wait_until,
)

ROOT = Path(__file__).parents[2]
SERVICE_PORTS = {"prefect": "4200", "serve": "4300", "mlflow": "5000", "worker": "8080"}
SECRETS = {
    "POSTGRES_PASSWORD": "one",
    "PREFECT_PASSWORD": "two",
    "SHOP_EXPORTS": "/srv/exports",
    "SHOP_TIME_ZONE": "Asia/Tokyo",
}


def run_compose_config(**variables):
    has_plugin = (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    program = (
        ["docker", "compose"]
        if has_plugin
        else [require_program("Docker Compose", shutil.which("docker-compose"))]
    )
    command = [*program, "-f", ROOT / "docker/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("secret", ["POSTGRES_PASSWORD", "PREFECT_PASSWORD"])
def test_compose_requires_password(secret):
    assert secret in run_compose_config(**SECRETS | {secret: ""}).stderr


@pytest.fixture(scope="module")
def services():
    return json.loads(run_compose_config(**SECRETS).stdout)["services"]


def test_compose_binds_only_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_services_have_health_checks(services):
    unchecked_names = [name for name, service in services.items() if "healthcheck" not in service]
    assert unchecked_names == ["deploy"]


def test_compose_builds_one_image(services):
    assert [name for name, service in services.items() if "build" in service] == ["prefect"]


def test_dockerfile_uses_unprivileged_user():
    final_stage = (ROOT / "docker/Dockerfile").read_text().rpartition("FROM ")[2]
    assert "\nUSER 1000\n" in final_stage


def test_dockerfile_copies_existing_paths():
    dockerfile = (ROOT / "docker/Dockerfile").read_text()
    copy_arguments = re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.MULTILINE)
    copied_paths = " ".join(copy_arguments).split()
    assert copied_paths and all((ROOT / path).exists() for path in copied_paths)


def localize_config(text, directory, ports):
    """Replace the containers' hosts, ports and volumes by loopback, `ports` and `directory`."""
    text = re.sub(
        r"(postgres|prefect|mlflow):(?=\d)|0\.0\.0\.0()",
        lambda match: "127.0.0.1" + ":" * bool(match[1]),
        text,
    )
    text = re.sub(r"\b(5432|4200|4300|5000|8080)\b", lambda match: str(ports[match[0]]), text)
    text = text.replace("/opt/recsys/prefect.yaml", str(ROOT / "deployments/prefect.yaml"))
    return re.sub(r'"(/data|/exports|/home/recsys)/', lambda match: f'"{directory}/', text)


@pytest.fixture
def stack(postgres, tmp_path):
    ports = {port: find_free_port() for port in SERVICE_PORTS.values()}
    ports["5432"] = sa.make_url(postgres).port
    compose = json.loads(localize_config(run_compose_config(**SECRETS).stdout, tmp_path, ports))
    with sa.create_engine(postgres, isolation_level="AUTOCOMMIT").connect() as connection:
        for statement in compose["configs"]["databases"]["content"].splitlines():
            connection.exec_driver_sql(statement)

    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/recsys.toml").write_text(
        '[schedule]\nnightly = "30 1 * * *"\nweekly-training = ""\n'
    )

    def start_service(name):
        service = compose["services"][name]
        environment = service["environment"] | {
            "PREFECT_HOME": str(tmp_path / name),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }
        return subprocess.Popen(
            service["command"],
            env=build_environment(**environment),
            cwd=tmp_path,
            start_new_session=True,
        )

    def is_healthy(name):
        assert processes[name].poll() is None
        check = compose["services"][name]["healthcheck"]["test"][1:]
        if not is_port_open(ports[SERVICE_PORTS[name]]):  # each check would start an interpreter
            return False
        return not subprocess.run(check, env=build_environment(), capture_output=True).returncode

    with ExitStack() as exit_stack:
        processes = {}
        for names in (["prefect", "mlflow", "serve"], ["worker"]):
            for name in names:
                processes[name] = exit_stack.enter_context(start_service(name))
                exit_stack.callback(os.killpg, processes[name].pid, signal.SIGKILL)
            wait_until(lambda names=names: all(map(is_healthy, names)))
        api = httpx.Client(base_url=f"http://127.0.0.1:{ports['4200']}/api", auth=("recsys", "two"))
        wait_until(lambda: api.get("/work_pools/shop").is_success)
        assert start_service("deploy").wait() == 0
        yield api, *(f"http://127.0.0.1:{ports[port]}" for port in ("5000", "4300"))


def test_work_pool_runs_nightly_deployment(stack, tmp_path):
    prefect, mlflow, service = stack
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/day.csv").write_text(HEADER + "2024-01-02,ann,rye,view,,,\n")
    assert len(prefect.post("/deployments/filter").json()) == 7
    nightly = prefect.get("/deployments/name/nightly/nightly").json()
    [schedule] = nightly["schedules"]
    assert schedule["active"] and schedule["schedule"]["cron"] == "30 1 * * *"
    assert schedule["schedule"]["timezone"] == "Asia/Tokyo"
    weekly = prefect.get("/deployments/name/train/weekly-training").json()
    assert not any(item["active"] for item in weekly["schedules"])
    run_id = prefect.post(f"/deployments/{nightly['id']}/create_flow_run", json={}).json()["id"]
    wait_until(lambda: prefect.get(f"/flow_runs/{run_id}").json()["end_time"])
    state = prefect.get(f"/flow_runs/{run_id}").json()["state"]
    assert state["name"] == "Completed", state["message"]
    assert [row["product_id"] for row in list_for("ann", tmp_path / "workspace")] == ["rye"]
    headers = {"Authorization": f"Bearer {(tmp_path / 'workspace/service-token.txt').read_text()}"}
    response = httpx.get(f"{service}/lists/recommendations?customer_id=ann", headers=headers)
    assert response.json()["items"][0]["product_id"] == "rye"
    alias_url = f"{mlflow}/api/2.0/mlflow/registered-models/alias?name=shop-recsys&alias=champion"
    assert httpx.get(alias_url).status_code == 401
    assert httpx.get(alias_url, auth=("recsys", "two")).json()["model_version"]["version"] == "1"
    assert list(tmp_path.glob("artifacts/**/MLmodel"))
