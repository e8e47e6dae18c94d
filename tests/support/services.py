"""Real servers and processes for tests, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import httpx
import pytest
import sqlalchemy as sa

BIN = Path(sys.executable).parent
STARTUP_DIRECTORY = Path(__file__).with_name("startup")
NO_HOME = os.devnull  # not even root can create a directory inside a file
TERMINAL_STATE_TYPES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def require_program(program, path):
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def build_environment(**overrides):
    prefixes = ("PREFECT", "MLFLOW", "RECSYS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    paths = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(STARTUP_DIRECTORY)}
    return inherited | paths | overrides


def run_without_home_directory(*command, cwd, home=NO_HOME):
    """Run `command` with HOME set to `home`, and no variable that names a cache directory."""
    environment = {
        name: value
        for name, value in build_environment(HOME=str(home)).items()
        if not name.startswith(("XDG_", "NUMBA_", "MPL"))
    }
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def wait_until(condition, timeout_seconds=180):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was not met within {timeout_seconds=}."
        time.sleep(0.25)
    return result


@contextmanager
def run_postgres_server(durable=False):
    """Yield the port. The user is `shop`, with any password."""
    debian_initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    initdb = require_program("PostgreSQL", shutil.which("initdb") or debian_initdb)
    port = find_free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program("initdb", "--no-sync", "-U", "shop", "-A", "trust", "-E", "UTF8")
        run_program(
            "pg_ctl",
            "start",
            "-o",
            f"-p {port} -h 127.0.0.1 -k {directory} {'' if durable else '-F'}",
        )
        try:
            yield port
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def run_pgbouncer(postgres_port):
    """Yield the port of a pooler in transaction mode, whose clients share one server connection."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    program = require_program("PgBouncer", shutil.which("pgbouncer", path=path))
    port = find_free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        config_path = Path(directory, "pgbouncer.ini")
        config_path.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres_port} user=shop\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        options = {"user": user, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([program, config_path], **options) as process:
            try:
                assert any("listening on" in line for line in process.stderr)
                yield port
            finally:
                process.terminate()


@contextmanager
def run_mariadb_server():
    """Yield the port. The user is `root`, with no password."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    server = require_program("MariaDB", shutil.which("mariadbd", path=path))
    port = find_free_port()
    with TemporaryDirectory() as directory:
        options = ["--no-defaults", f"--datadir={directory}/data", "--innodb-log-file-size=8M"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={directory}/socket"]
        with subprocess.Popen([server, *options], stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: Path(directory, "socket").exists() or process.poll())
                yield port
            finally:
                process.kill()


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    program = require_program("Chromium", shutil.which("chromium") or shutil.which("google-chrome"))
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[loopback_only])


@contextmanager
def run_s3_server(directory):
    """Run SeaweedFS in `directory`, and yield the environment variables that its clients need."""
    weed = require_program("SeaweedFS", shutil.which("weed"))
    port = find_free_port()
    keys = {"accessKey": "shop-key", "secretKey": "shop-secret"}
    identity = {"name": "shop", "credentials": [keys], "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer")
    ports = [
        f"-{part}.{kind}={find_free_port()}" for part in parts for kind in ("port", "port.grpc")
    ]
    ports += [f"-s3.port={port}", f"-s3.port.grpc={find_free_port()}", "-s3.port.iceberg=0"]
    options = ["-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=s3.json", "-master.telemetry=false"]
    sizes = ["-master.volumeSizeLimitMB=16", "-volume.max=100", "-volume.minFreeSpace=10MiB"]
    server = subprocess.Popen(
        [weed, "server", *options, *sizes, *ports], cwd=directory, stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: server.poll() is not None or is_port_open(port))
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()


def is_port_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def run_dask_cluster(directory, environment, workers=2):
    """Run a scheduler and `workers` worker processes, and yield their `address` and a `client`."""
    from distributed import Client

    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    environment = environment | {
        "DASK_LOGGING__DISTRIBUTED": "warning",
        "PREFECT_HOME": str(directory),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR",
    }
    launcher = Path(__file__).with_name("dask_launcher.py")
    command = [sys.executable, "-P", launcher, str(port), str(workers)]
    with subprocess.Popen(command, env=environment, cwd=directory, process_group=0) as process:
        try:
            with Client(address, timeout=120) as client:
                client.wait_for_workers(workers, timeout=120)
                yield SimpleNamespace(address=address, client=client)
        finally:
            with suppress(ProcessLookupError):  # the test has killed them all
                os.killpg(process.pid, signal.SIGKILL)


def inject_worker_crash(client, is_immediate=False):
    """Kill one worker when it starts its next task or, with `is_immediate`, on `client.run`."""

    def replace_handlers(dask_worker):
        dask_worker.execute = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        if is_immediate:
            dask_worker.handlers["run"] = dask_worker.execute
            dask_worker._get_handler_cache.clear()

    client.run(replace_handlers, workers=[min(client.nthreads())])


def inject_scheduler_crash(client):
    """Kill the scheduler when a client next asks it for its workers."""

    def replace_handler(dask_scheduler):
        dask_scheduler.handlers["ncores"] = lambda **_: os.kill(os.getpid(), signal.SIGKILL)
        dask_scheduler._get_handler_cache.clear()

    client.run_on_scheduler(replace_handler)


@contextmanager
def run_up(shop, **variables):
    """Run `recsys up` on free ports, and yield its details with a client of its Prefect server."""
    ports = find_free_port(), find_free_port(), find_free_port()
    command = ["recsys", "up", "--prefect-port", str(ports[0]), "--mlflow-port", str(ports[1])]
    command += ["--service-port", str(ports[2])]
    environment = build_environment(PREFECT_RUNNER_POLL_FREQUENCY="1", **variables)
    with subprocess.Popen(
        command, cwd=shop.directory, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            stdout = "".join(takewhile(lambda line: "Ready" not in line, process.stdout))
            server_environment = json.loads(
                (shop.workspace.prefect_directory / "up.json").read_text()
            )
            auth = tuple(shop.workspace.password_file.read_text().split(":"))
            prefect = create_prefect_client(server_environment)
            wait_until(lambda: len(prefect.post("/deployments/filter").json()) == 7)
            yield SimpleNamespace(
                shop=shop,
                stdout=stdout,
                ports=ports,
                environment=server_environment,
                auth=auth,
                prefect=prefect,
                process=process,
            )
        finally:
            process.terminate()
    assert process.returncode == 0
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()  # raises if a server still listens


def start_deployment(prefect, name, **request):
    """Create a flow run of the deployment `name`, and return its id."""
    deployment_id = prefect.get(f"/deployments/name/{name}").json()["id"]
    return prefect.post(f"/deployments/{deployment_id}/create_flow_run", json=request).json()["id"]


def wait_for_flow_run(prefect, run_id):
    """Wait until a flow run is in a terminal state, and return its record."""

    def get_terminal_record():
        record = prefect.get(f"/flow_runs/{run_id}").json()
        return record if record["state_type"] in TERMINAL_STATE_TYPES else None

    return wait_until(get_terminal_record)


def list_artifacts(prefect, run_id):
    artifact_filter = {"artifacts": {"flow_run_id": {"any_": [run_id]}}}
    return prefect.post("/artifacts/filter", json=artifact_filter).json()


def run_deployment(prefect, name, **request):
    return wait_for_flow_run(prefect, start_deployment(prefect, name, **request))


@contextmanager
def run_http_listener():
    """Run an HTTP server that records `requests`, and responds with `statuses`, then with 200."""
    requests = []
    statuses = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            requests.append(SimpleNamespace(path=self.path, body=body))
            self.send_response(statuses.pop(0) if statuses else 200)
            self.send_header("Retry-After", "0.1")
            self.end_headers()

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            yield SimpleNamespace(url=url, requests=requests, statuses=statuses)
        finally:
            server.shutdown()


def get_sqlite_url(file):
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def create_prefect_client(environment):
    """Return a client of the Prefect server that the variables in `environment` name."""
    auth = tuple(environment["PREFECT_API_AUTH_STRING"].split(":"))
    return httpx.Client(base_url=environment["PREFECT_API_URL"], auth=auth, timeout=180)


class CommandRunner:
    """Runs `recsys` in forks of one process, so that imports and server startup happen only once.

    All its commands report to one Prefect server, which has no UI and runs no deployments.
    `environment` points other processes at that server, and `prefect` is a client of it.
    """

    def __init__(self, directory):
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("forking.py"), directory],
            env=build_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.environment = self._read_response()
        self.prefect = create_prefect_client(self.environment)
        self.prefect_directory = directory / "prefect"

    def __call__(self, *arguments, cwd, code=0, **faults):
        """Run a command, assert that its exit code is `code`, and return its output.

        `faults` are `kill=(target, call_number[, signal_number])`, `fail=(target, key)` and
        `file_limit=byte_count`, where `target` is the dotted name of a function.
        """
        request = {"arguments": list(map(str, arguments)), "cwd": str(cwd), **faults}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        result = SimpleNamespace(**self._read_response())
        hint = f" Is the target of {faults} still called under that name?" if faults else ""
        assert result.code == code, (
            f"{request['arguments']} exited with {result.code}, not {code}.{hint}\n{result.stderr}"
        )
        return result

    def close(self):
        self.prefect.close()
        self._process.communicate()

    def _read_response(self):
        line = self._process.stdout.readline()
        assert line, f"The fork server exited with code {self._process.wait()}."
        return json.loads(line)
