"""Forward the package's log records to Prefect, and its warnings to the run log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import get_run_logger
from prefect.exceptions import MissingContextError

from recsys.core.errors import RecsysError
from recsys.core.logs import (
    PACKAGE_LOGGER_NAME,
    TerminalFormatter,
    is_terminal_only,
    redact_email_addresses,
)


class _ForwardingHandler(logging.Handler):
    """Send each record, redacted, to the current task or flow run.

    A thread that has no Prefect context logs to `flow_logger`. Warnings are also appended to
    `warnings`.
    """

    def __init__(self, flow_logger: Any = None, warnings: list[str] | None = None) -> None:
        super().__init__(logging.INFO)
        self.setFormatter(TerminalFormatter())
        self.addFilter(lambda record: not is_terminal_only(record))
        self._flow_logger = flow_logger
        self._warnings = warnings

    def emit(self, record: logging.LogRecord) -> None:
        if self._warnings is not None and record.levelno >= logging.WARNING:
            self._warnings.append(redact_email_addresses(record.getMessage()))
        try:
            run_logger = get_run_logger()
        except MissingContextError:
            run_logger = self._flow_logger
        if run_logger:
            run_logger.log(record.levelno, self.format(record))


_WORKER_HANDLER = _ForwardingHandler()


@contextmanager
def forward_logs(warnings: list[str]) -> Iterator[None]:
    """Forward records to the current flow run inside the block, and collect the `warnings`."""
    package_logger = logging.getLogger(PACKAGE_LOGGER_NAME)
    level = package_logger.level
    propagate = package_logger.propagate
    handler = _ForwardingHandler(get_run_logger(), warnings)
    _attach_handler(package_logger, handler)
    try:
        yield
    finally:
        package_logger.removeHandler(handler)
        package_logger.setLevel(level)
        package_logger.propagate = propagate


def forward_worker_logs() -> None:
    """Forward records to their task runs for the rest of this Dask worker's lifetime."""
    _attach_handler(logging.getLogger(PACKAGE_LOGGER_NAME), _WORKER_HANDLER)


def suppress_duplicate_errors() -> None:
    """Stop Prefect from logging a failed deployed run's error again, with a traceback.

    It does so after the flow function has returned, so the filter is never removed.
    """
    logging.getLogger("prefect.flow_runs").addFilter(_is_unreported)


def _is_unreported(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], RecsysError | OSError))


def _attach_handler(package_logger: logging.Logger, handler: logging.Handler) -> None:
    package_logger.addHandler(handler)
    package_logger.setLevel(min(package_logger.getEffectiveLevel(), logging.INFO))
    # Prefect's run loggers propagate to the root logger, which would show each record twice.
    package_logger.propagate = False
