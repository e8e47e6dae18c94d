"""The threads that run compiled kernels.

Kernels are serial and release the GIL. Work is split into blocks that do not depend on the number
of threads, so neither do the results.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from threading import Condition
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

_thread_count: int = joblib.cpu_count()
_active_loops: list[object] = []  # one entry per busy thread: the token of its parallel loop
_thread_released = Condition()


def get_thread_count() -> int:
    return _thread_count


def set_thread_count(count: int | None) -> Any:
    """Set the kernels' thread count, and return a limiter that restricts BLAS to one thread.

    BLAS's floating-point sums depend on how it splits the work.
    """
    global _thread_count
    _thread_count = count or _thread_count
    return threadpool_limits(1, "blas")


@contextmanager
def use_thread_count(count: int | None) -> Iterator[None]:
    global _thread_count
    previous_count = _thread_count
    try:
        with set_thread_count(count):
            yield
    finally:
        _thread_count = previous_count


def map_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to each of `items` in parallel, and return the results in order.

    Calls may nest, and all share `get_thread_count()` threads. Each call gets one thread in place
    of its blocked caller, so it cannot deadlock, and acquires more as they become free.
    """
    pending = deque(enumerate(items))
    loop = object()
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def process_pending() -> None:
        with suppress(IndexError):  # the queue is empty
            while not errors:
                index, item = pending.popleft()
                try:
                    results[index] = function(item)
                except BaseException as error:
                    errors[index] = error

    with ThreadPoolExecutor(_thread_count) as pool:
        try:
            workers: list[Future[None]] = []
            while len(workers) < _thread_count and pending and not errors:
                workers.append(_submit_task(loop, pool, process_pending))
            wait(workers)
        finally:
            pending.clear()  # so that Ctrl-C waits only for the items in progress
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in sorted(results)]


def prefetch_items[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, computing the next in the background, or in advance if no thread is free."""
    iterator = iter(items)
    loop = object()
    with ThreadPoolExecutor(1) as pool:
        future = _submit_task(loop, pool, lambda: list(islice(iterator, 1)))
        while next_items := future.result():
            future = _submit_task(loop, pool, lambda: list(islice(iterator, 1)))
            _acquire_thread(loop)
            try:
                yield next_items.pop()
            finally:
                _release_thread(loop)


def _submit_task[R](loop: object, pool: ThreadPoolExecutor, task: Callable[[], R]) -> Future[R]:
    """Submit `task` to `pool` as soon as `loop` can acquire a thread."""
    _acquire_thread(loop)
    future = pool.submit(task)
    future.add_done_callback(lambda _: _release_thread(loop))
    return future


def _acquire_thread(loop: object) -> None:
    """Wait for a free thread. A loop's first thread replaces its caller, and is not counted."""

    def is_thread_available() -> bool:
        if loop not in _active_loops:
            return True
        extra_thread_count = len(_active_loops) - len(set(_active_loops))
        return extra_thread_count < _thread_count - 1

    with _thread_released:
        _thread_released.wait_for(is_thread_available)
        _active_loops.append(loop)


def _release_thread(loop: object) -> None:
    with _thread_released:
        _active_loops.remove(loop)
        _thread_released.notify_all()


def split_rows[Rows: Any](rows: Rows, chunk_size: int) -> list[Rows]:
    """Split an array or a data frame into consecutive chunks of at most `chunk_size` rows."""
    return [rows[start : start + chunk_size] for start in range(0, len(rows), chunk_size)]
