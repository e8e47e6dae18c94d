"""Time a nightly run on Dask workers: `python benchmarks/cluster.py [--customers N] [--hosts]`.

The second run of race.py executes locally, on one worker, on two, and on two of which one is
killed. Each worker is pinned to its own core, and all lists must equal the local ones. With
`--hosts`, which needs root and iproute2, each worker has its own network namespace, and reaches the
scheduler and a Prefect server over a private bridge.
"""

import argparse
import filecmp
import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from distributed import Client
from running import (
    ENVIRONMENT,
    RECSYS_PATH,
    SOURCE_ARGUMENTS,
    measure_process,
    measure_recsys,
    write_shop,
)

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.services import BIN, find_free_port, inject_worker_crash, wait_until

NIGHTLY_ARGUMENTS = ["run", "last-day.csv", "--as-of", "2026-07-01"]
SUBNET_PREFIX = "10.77.0"
NO_DASHBOARD_ARGUMENTS = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def run_ip_commands(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def isolate_network() -> None:
    """Move this process and its children to a network namespace that has only a bridge."""
    os.unshare(os.CLONE_NEWNET)
    run_ip_commands(
        "link set lo up", "link add hub type bridge", f"addr add {SUBNET_PREFIX}.1/24 dev hub"
    )
    run_ip_commands("link set hub up")


@contextmanager
def create_host(worker_index: int) -> Iterator[tuple[list[str], str]]:
    """Create a network namespace. Yield the command prefix that enters it, and its IP address."""
    name = f"recsys-{secrets.token_hex(3)}"
    address = f"{SUBNET_PREFIX}.{worker_index + 2}"
    run_ip_commands(f"netns add {name}")
    try:
        run_ip_commands(
            f"link add {name} type veth peer name eth0 netns {name}",
            f"link set {name} master hub up",
        )
        namespace_commands = [
            "link set lo up",
            f"addr add {address}/24 dev eth0",
            "link set eth0 up",
        ]
        for command in namespace_commands:
            subprocess.run(["ip", "-n", name, *command.split()], check=True)
        yield ["ip", "netns", "exec", name], address
    finally:
        run_ip_commands(f"netns delete {name}")


class Cluster(ExitStack):
    """A Prefect server, a Dask scheduler and its workers."""

    def __init__(self, directory: Path, use_namespaces: bool) -> None:
        super().__init__()
        self.directory = directory
        self.use_namespaces = use_namespaces
        self.workers = []
        self.server_host = f"{SUBNET_PREFIX}.1" if use_namespaces else "127.0.0.1"
        self.prefect_port = find_free_port()
        self.scheduler_port = find_free_port()
        credentials = f"shop:{secrets.token_hex()}"
        self.address = f"tcp://{self.server_host}:{self.scheduler_port}"
        self.environment = ENVIRONMENT | {
            "PREFECT_HOME": str(directory / "prefect"),
            "PREFECT_API_URL": f"http://{self.server_host}:{self.prefect_port}/api",
            "PREFECT_API_AUTH_STRING": credentials,
            "PREFECT_SERVER_API_AUTH_STRING": credentials,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }

    def start(self) -> None:
        host_option = ["--host", self.server_host]
        self.start_process(
            BIN / "prefect", "server", "start", *host_option, "--port", self.prefect_port
        )
        scheduler_command = [BIN / "dask", "scheduler", *host_option, "--port", self.scheduler_port]
        self.start_process(*scheduler_command, *NO_DASHBOARD_ARGUMENTS)
        wait_until(self.is_ready)
        self.client = self.enter_context(Client(self.address, timeout=120))

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            health_url = f"{self.environment['PREFECT_API_URL']}/health"
            return httpx.get(health_url, trust_env=False).is_success
        return False

    def start_process(self, *arguments: object) -> subprocess.Popen:
        log_file = self.enter_context((self.directory / "servers.log").open("a"))
        options = {
            "env": self.environment,
            "cwd": self.directory,
            "stdout": log_file,
            "stderr": log_file,
        }
        process = self.enter_context(subprocess.Popen(list(map(str, arguments)), **options))
        self.callback(process.terminate)
        return process

    def add_worker(self) -> None:
        worker_index = len(self.workers)
        command_prefix, address = (
            self.enter_context(create_host(worker_index))
            if self.use_namespaces
            else ([], self.server_host)
        )
        core = sorted(os.sched_getaffinity(0))[worker_index]
        worker_command = [BIN / "dask", "worker", self.address, "--host", address, "--nthreads", 1]
        options = ["--memory-limit", "2GB", "--no-nanny", "--preload", "recsys.flows.nightly"]
        self.workers.append(
            self.start_process(
                *command_prefix,
                "taskset",
                "-c",
                core,
                *worker_command,
                *options,
                *NO_DASHBOARD_ARGUMENTS,
            )
        )
        self.client.wait_for_workers(len(self.workers))

    def measure_nightly_run(self, title: str) -> None:
        """Run on a copy of the trained workspace, check the lists, and print time and memory."""
        workspace = shutil.copytree(self.directory / "trained-workspace", self.directory / title)
        (workspace / "recsys.toml").write_text(f'dask_scheduler = "{self.address}"\n')
        command = [
            RECSYS_PATH,
            *NIGHTLY_ARGUMENTS,
            "--workspace",
            workspace,
            "--output",
            f"{title}.csv",
        ]
        seconds, gigabytes = measure_process(self.directory, command, self.environment)
        assert filecmp.cmp(
            self.directory / f"{title}.csv", self.directory / "local.csv", shallow=False
        )
        worker_gigabytes = max(
            read_peak_gigabytes(worker.pid) for worker in self.workers if worker.poll() is None
        )
        memory = f"{gigabytes:.2f} GB; a worker {worker_gigabytes:.2f} GB"
        print(f"{title:12} {seconds:6.1f} s, {memory}", flush=True)
        shutil.rmtree(workspace)


def read_peak_gigabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1e6


def main(directory: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000)
    parser.add_argument("--hosts", action="store_true")
    options = parser.parse_args()
    if options.hosts:
        isolate_network()
    write_shop(directory, options.customers)
    measure_recsys(directory, "ingest", *SOURCE_ARGUMENTS, "--as-of", "2026-06-30")
    measure_recsys(directory, "train", "--as-of", "2026-06-30")
    shutil.copytree(directory / "workspace", directory / "trained-workspace")
    seconds, gigabytes = measure_recsys(directory, *NIGHTLY_ARGUMENTS, "--output", "local.csv")
    print(f"{'local':12} {seconds:6.1f} s, {gigabytes:.2f} GB")
    with Cluster(directory, options.hosts) as cluster:
        cluster.start()
        for title in ("one worker", "two workers"):
            cluster.add_worker()
            cluster.measure_nightly_run(title)
        inject_worker_crash(cluster.client)
        cluster.measure_nightly_run("one killed")
        assert len(cluster.client.nthreads()) == 1


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
