"""Size limits that bound a run's memory, and allocator tuning."""

import ctypes
import gc
import os
import platform

BLOCK_SIZE = 500  # customers that a thread scores at once; their candidates' features take 60 MB
MAX_SHARD_CUSTOMERS = 50 * BLOCK_SIZE
MAX_SHARD_EVENTS = 1_000_000
MIN_SAMPLE_EVENTS = 2_000_000  # above it, models train on a sample, unless the catalogue is large
MAX_BASKET_LINES = 4_000_000  # the latest order lines, used to find products bought together
FORWARD_BATCH_ROWS = 2048  # rows per forward pass of a network, sized to fit the CPU cache
MAX_PARALLEL_FIT_EVENTS = 20_000_000  # above it, methods are fitted serially to limit peak memory
TARGET_TRAINING_ROWS = 600_000  # enough examples for the ranker; they take 400 MB
_MIN_RELEASE_ELEMENTS = 300_000  # below it, releasing memory is not worth its time
_THREADS_PER_ARENA = 4
_MMAP_THRESHOLD_BYTES = 12_000_000
_TRIM_THRESHOLD_BYTES = 64_000_000

# Parameter numbers of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def release_memory(element_count: int) -> None:
    """Return free memory to the system after work on arrays of `element_count` elements.

    In a shop of 100,000 customers a call takes about 0.13 s and frees 100 to 270 MB. Call it only
    before a stage that would otherwise set the run's peak.
    """
    if element_count < _MIN_RELEASE_ELEMENTS:
        return
    # Arrow must not be imported before `configure_allocators` runs.
    from recsys.core.io.memory_map import release_pages

    gc.collect()  # cached views form reference cycles
    release_pages()


def configure_allocators() -> None:
    """Make threads and Arrow share free memory. Call it before Arrow is imported."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _set_malloc_option(_M_ARENA_MAX, 1 + (os.process_cpu_count() or 1) // _THREADS_PER_ARENA)


def set_malloc_thresholds() -> None:
    """Make glibc mmap each large array separately, so that it cannot fragment the heap."""
    _set_malloc_option(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    _set_malloc_option(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)


def _set_malloc_option(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
