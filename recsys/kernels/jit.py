"""Compile kernels with numba, and cache their code on disk where a directory is writable."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba

logger = logging.getLogger(__name__)

# Omits "nnan" and "ninf", so that tests for NaN and infinity still work.
_FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` with numba: no GIL, fast math, and cached on disk if possible."""
    options = {"nogil": True, "fastmath": _FAST_MATH_FLAGS, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # a read-only install with no writable home
        _warn_uncached()
        return cast(F, numba.njit(**options)(function))


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` into kernels. Define it in their file, or their cache can go stale."""
    return cast(F, numba.njit(inline="always")(function))


@cache  # once, not for each kernel
def _warn_uncached() -> None:
    logger.warning(
        "Kernels are compiled anew in each process, as no cache directory is writable. "
        "To cache them, set NUMBA_CACHE_DIR to a directory that only you can write to."
    )
