"""Run `recsys` in a subprocess, and write the simulated shop's files for it."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile

import duckdb
from big_shop import simulate_shop

# The environment variable RECSYS can point to another build.
RECSYS_PATH = Path(os.environ.get("RECSYS") or Path(sys.executable).with_name("recsys")).absolute()
UV_PATH = Path(__file__).resolve().parents[1] / ".uv/bin/uv"
SOURCE_ARGUMENTS = ["events.csv", "--products", "products.csv", "--customers", "customers.csv"]
# The OPENBLAS_* variables can select a slower BLAS kernel.
ENVIRONMENT = {name: value for name, value in os.environ.items() if "OPENBLAS_" not in name}


def measure_recsys(directory: Path, *arguments: object) -> tuple[float, float]:
    """Run `recsys` in `directory`. Return its seconds, including start-up, and its peak GB."""
    return measure_process(directory, [RECSYS_PATH, *arguments])


def measure_process(
    directory: Path, command: list, environment: Mapping[str, str] = ENVIRONMENT
) -> tuple[float, float]:
    """Run `command`, and return its seconds and the peak GB of its largest process.

    Exit with the command's output if it fails.
    """
    if not Path(command[0]).exists():
        sys.exit(f"{command[0]} is missing. Run `make install`.")
    with TemporaryFile("w+") as output:
        start = time.perf_counter()
        arguments = list(map(str, command))
        process = subprocess.Popen(
            arguments, cwd=directory, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            exit_code = os.waitstatus_to_exitcode(status)
            sys.exit(f"{output.read()}{arguments[0]} exited with code {exit_code}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def write_shop(directory: Path, customer_count: int = 100_000, product_count: int = 10_000) -> None:
    """Write the files of `SOURCE_ARGUMENTS`, and the last day's events to last-day.csv.

    The simulation runs in a child process, so that its memory is released afterwards.
    """
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_write_shop, directory, customer_count, product_count).result()


def _write_shop(directory: Path, customer_count: int, product_count: int) -> None:
    tables = vars(simulate_shop(customer_count, product_count))
    is_last_day = tables["events"].timestamp >= tables["events"].timestamp.max().normalize()
    event_tables = {
        "events": tables["events"][~is_last_day],
        "last-day": tables["events"][is_last_day],
    }
    for name, table in (tables | event_tables).items():
        duckdb.connect().from_df(table).write_csv(f"{directory}/{name}.csv")
