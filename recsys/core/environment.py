"""Set environment variables temporarily, for the libraries that read them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# By default, OpenMP's idle threads spin, which costs XGBoost minutes on a busy machine.
PASSIVE_OPENMP = {"OMP_WAIT_POLICY": "passive"}


@contextmanager
def use_environment_defaults(defaults: dict[str, str]) -> Iterator[None]:
    """Set the variables in `defaults` that are unset, and unset them on exit."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
