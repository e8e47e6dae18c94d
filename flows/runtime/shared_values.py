"""Share a large value with tasks, so that each Dask worker loads it only once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Any, cast
from uuid import uuid4

import cloudpickle

from recsys.core.cache import cached
from recsys.core.io.temporary_store import TemporaryStore
from recsys.flows.runtime.context import RunContext

_lock = Lock()  # the threads of a Dask worker share the values


@dataclass(frozen=True)
class SharedValue[T]:
    """A small, picklable reference to a value that `share_value` has stored."""

    context: RunContext
    key: str

    def get(self) -> T:
        """Return the value. A worker loads it on the first call, and frees the previous one."""
        scratch = self.context.scratch
        with _lock:
            values = _get_loaded_values(scratch)
            if self.key not in values:
                values.clear()
                values[self.key] = cloudpickle.loads(scratch.get(self.key))
            return cast(T, values[self.key])


@contextmanager
def share_value[T](context: RunContext, value: T) -> Iterator[SharedValue[T]]:
    """Yield a reference to `value` that is valid inside the block."""
    key = str(uuid4())
    if context.settings.dask_scheduler:
        context.scratch.put(key, cloudpickle.dumps(value))
    values = _get_loaded_values(context.scratch)
    values[key] = value
    try:
        yield SharedValue(context, key)
    finally:
        values.pop(key, None)


@cached
def _get_loaded_values(scratch: TemporaryStore) -> dict[str, Any]:
    """Return the loaded values by key. They are freed with `scratch`, when the run ends."""
    return {}
