"""Cache a function's results in the object that they are derived from, for that object's lifetime.

For a cached property, put `@property` above `@cached`.
"""

from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, cast

CACHE_ATTRIBUTE = "_cache"


class _Cache:
    """Results and their locks, keyed by the function and its arguments."""

    def __init__(self) -> None:
        self.results: dict[tuple[Any, ...], Any] = {}
        self.locks: dict[tuple[Any, ...], Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty cache, because locks cannot be pickled."""
        return _Cache, ()


def cached[F: Callable[..., Any]](function: F) -> F:
    """Cache the results of `function` in its first argument. Concurrent calls compute once."""

    @wraps(function)
    def get_result(owner: object, *arguments: Any) -> Any:
        cache = vars(owner).get(CACHE_ATTRIBUTE)
        if cache is None:
            cache = vars(owner).setdefault(CACHE_ATTRIBUTE, _Cache())
        key = (function, *arguments)
        with cache.locks.setdefault(key, Lock()):
            if key not in cache.results:
                cache.results[key] = function(owner, *arguments)
            return cache.results[key]

    return cast(F, get_result)


def clear_cache(owner: object, *function_names: str) -> None:
    """Free the results cached in `owner` for `function_names`, or by default all of them."""
    cache = vars(owner).get(CACHE_ATTRIBUTE)
    if cache is None:
        return
    for key in list(cache.results):
        if not function_names or key[0].__name__ in function_names:
            cache.results.pop(key, None)
