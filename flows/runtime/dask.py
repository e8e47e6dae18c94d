"""Run a task over many items: sequentially, or on the workers of a Dask cluster."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.events.worker import EventsWorker

from recsys.core.errors import RecsysError
from recsys.core.progress import iter_with_progress
from recsys.flows.runtime.context import RunContext
from recsys.flows.runtime.decorators import TaskWrapper

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 1


class ClusterError(RecsysError):
    """The Dask cluster has no scheduler or no worker."""

    def __init__(self, problem: str, code: str, **values: Any) -> None:
        message = f"{problem} Start one, or remove dask_scheduler to run on this machine."
        super().__init__(message, code=code, setting="dask_scheduler", **values)


def map_task[T, R](
    task: TaskWrapper[[RunContext, T], R],
    context: RunContext,
    items: Iterable[T],
    tasks_per_worker: int = 2,
) -> Generator[R]:
    """Yield the result of `task` for each of `items`, in order.

    On a cluster, `tasks_per_worker` tasks are submitted ahead, so that a fast worker does not wait
    for a slow one. A caller that may stop early wastes less work with 1.
    """
    if not context.settings.dask_scheduler:
        yield from (task(context, item) for item in items)
        return
    timeout_minutes = context.settings.dask_wait_minutes
    with _connect_to_scheduler(context.settings.dask_scheduler) as runner:
        worker_count = _wait_for_workers(runner.client, timeout_minutes)
        runner.client.run(_close_event_connections, on_error="ignore")  # a worker may have died
        futures = (runner.submit(task.task, task.bind_parameters(context, item)) for item in items)
        running = deque(islice(futures, tasks_per_worker * worker_count))
        while running:
            result = _wait_for_result(running.popleft(), runner.client, timeout_minutes)
            running.extend(islice(futures, 1))
            yield result


def track_progress[R](results: Iterable[R], total_count: int, title: str) -> Iterator[R]:
    """Yield `results`, with a progress bar in the terminal, and for several in the Prefect UI."""
    artifact_id = create_progress_artifact(0.0, description=title) if total_count > 1 else None
    for finished_count, result in enumerate(iter_with_progress(results, total_count, title), 1):
        if isinstance(artifact_id, UUID):
            update_progress_artifact(artifact_id, 100 * finished_count / total_count)
        yield result


async def _close_event_connections() -> None:
    """Make a worker report its tasks to this run's Prefect server, and not to an earlier run's.

    `EventsWorker` is not part of Prefect's public API.
    """
    draining: Any = EventsWorker.drain_all(timeout=0, at_exit=False)
    await draining


def _wait_for_result(future: Any, client: Any, timeout_minutes: float) -> Any:
    """Return the result of `future`, unless the cluster has no worker for `timeout_minutes`."""
    future.wait(_POLL_INTERVAL_SECONDS)
    while not future.wrapped_future.done():
        _wait_for_workers(client, timeout_minutes)
        future.wait(_POLL_INTERVAL_SECONDS)
    return future.result()


def _wait_for_workers(client: Any, timeout_minutes: float) -> int:
    """Return the number of workers, as soon as there is one."""
    deadline = time.monotonic() + 60 * timeout_minutes
    timeout_text = f"{timeout_minutes:g} minute{'' if timeout_minutes == 1 else 's'}"
    if not client.nthreads():
        logger.info(f"Waiting up to {timeout_text} for a worker to join the Dask cluster")
    while not (workers := client.nthreads()):
        if time.monotonic() > deadline:
            raise ClusterError(
                f"The Dask cluster has had no worker for {timeout_text}.",
                "no_worker",
                timeout_minutes=timeout_minutes,
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
    return len(workers)


@contextmanager
def _connect_to_scheduler(address: str) -> Iterator[Any]:
    """Yield a task runner that is connected to the scheduler at `address`."""
    try:
        from distributed.comm.core import CommClosedError
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise RecsysError(
            "dask_scheduler is set, but the `dask` extra is not installed.",
            code="missing_extra",
            setting="dask_scheduler",
            extra="dask",
        ) from None
    logger.info(f"Connecting to the Dask scheduler at {address}")
    with DaskTaskRunner(address=address) as runner:
        try:
            _ = runner.client  # connects
        except OSError, ValueError:
            raise ClusterError(
                f"Cannot connect to a Dask scheduler at {address}.",
                "scheduler_unreachable",
                address=address,
            ) from None
        try:
            yield runner
        except CommClosedError, CancelledError:
            raise ClusterError(
                f"Lost the connection to the Dask scheduler at {address}.",
                "scheduler_lost",
                address=address,
            ) from None
