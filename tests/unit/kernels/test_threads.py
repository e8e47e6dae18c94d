"""The threads that run kernels."""

from contextlib import contextmanager
from threading import Barrier, Event, Lock

import numpy as np
import pytest

from recsys.kernels.threads import map_parallel, prefetch_items, use_thread_count

TIMEOUT_SECONDS = 60  # after which a wait counts as a deadlock


class ConcurrencyCounter:
    """Counts the threads that are active concurrently."""

    def __init__(self):
        self.lock = Lock()
        self.active_count = 0
        self.max_count = 0

    @contextmanager
    def count_thread(self):
        with self.lock:
            self.active_count += 1
            self.max_count = max(self.max_count, self.active_count)
        yield
        with self.lock:
            self.active_count -= 1

    def process_item(self, item):
        with self.count_thread():
            Event().wait(0.002)  # lets the other threads run
        return item


@pytest.mark.parametrize("thread_count", [1, 2, 3])
def test_nested_loops_share_threads(thread_count):
    counter = ConcurrencyCounter()
    numbers = np.arange(64).reshape(4, 4, 4)
    with use_thread_count(thread_count):
        results = map_parallel(
            lambda table: map_parallel(lambda row: map_parallel(counter.process_item, row), table),
            numbers,
        )
    assert results == numbers.tolist()
    assert counter.max_count <= thread_count


@pytest.mark.parametrize("thread_count", [1, 3])
def test_prefetch_counts_as_thread(thread_count):
    counter = ConcurrencyCounter()
    with use_thread_count(thread_count):
        results = map_parallel(
            lambda _: [
                counter.process_item(item)
                for item in prefetch_items(map(counter.process_item, range(5)))
            ],
            range(3),
        )
    assert results == [[0, 1, 2, 3, 4]] * 3
    assert counter.max_count <= thread_count


def test_prefetch_runs_concurrently():
    barrier = Barrier(2, timeout=TIMEOUT_SECONDS)

    def generate_items():
        yield "first"
        barrier.wait()

    with use_thread_count(2):
        for _ in prefetch_items(generate_items()):
            barrier.wait()


@pytest.mark.parametrize("quick_item_count", [0, 7])
@pytest.mark.parametrize("depth", [1, 2])
def test_last_long_item_gets_every_thread(quick_item_count, depth):
    barrier = Barrier(3, timeout=TIMEOUT_SECONDS)

    def run_nested(levels):
        if levels == 1:
            return sorted(map_parallel(lambda _: barrier.wait(), range(3)))
        return levels and map_parallel(run_nested, [levels - 1] + [0] * quick_item_count)[0]

    with use_thread_count(3):
        assert run_nested(depth + 1) == [0, 1, 2]


def test_locked_inner_loop_avoids_deadlock():
    lock = Lock()

    def sum_range(count):
        assert lock.acquire(timeout=TIMEOUT_SECONDS)
        total = sum(map_parallel(ConcurrencyCounter().process_item, range(count)))
        lock.release()
        return total

    with use_thread_count(2):
        assert map_parallel(sum_range, range(6)) == [0, 0, 1, 3, 6, 10]


def test_error_cancels_remaining_items():
    started = []
    barrier = Barrier(3, timeout=TIMEOUT_SECONDS)

    def raise_index_error(number):
        started.append(number)
        barrier.wait()
        raise IndexError(number)

    with use_thread_count(3):
        with pytest.raises(IndexError, match=r"^0$"):
            map_parallel(raise_index_error, range(100))
        assert sorted(started) == [0, 1, 2]
        assert sorted(map_parallel(lambda _: barrier.wait(), range(3))) == [0, 1, 2]
        assert map_parallel(raise_index_error, []) == []
