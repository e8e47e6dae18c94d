"""Start a Dask scheduler and its workers. Run this file with the arguments PORT WORKER_COUNT.

Each is a fork of this process, so that the flows are imported once and not by each of them.
"""

import gc
import importlib
import multiprocessing
import sys

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def run_cluster(port, worker_count):
    gc.disable()  # imports make many objects and no garbage
    importlib.import_module("recsys.flows.nightly")
    from distributed.cli import dask_scheduler, dask_worker

    gc.freeze()
    gc.enable()
    scheduler = dask_scheduler.main, ["--port", port]
    worker = dask_worker.main, [f"tcp://127.0.0.1:{port}", "--nthreads", "1", "--no-nanny"]
    context = multiprocessing.get_context("fork")
    for command, arguments in [scheduler, *[worker] * worker_count]:
        context.Process(target=command, args=[arguments + LOOPBACK_OPTIONS]).start()


if __name__ == "__main__":
    run_cluster(sys.argv[1], int(sys.argv[2]))
