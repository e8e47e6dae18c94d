"""Logging conventions. Each module logs to its own logger, below the logger `recsys`.

INFO is progress for the user, WARNING needs the user's attention, and DEBUG is for developers.
"""

import logging
import re
from functools import cache

PACKAGE_LOGGER_NAME = "recsys"

# During a run, records also go to Prefect and warnings to the run log. A record that quotes the
# shop's data must be logged with `extra=TERMINAL_ONLY`.
TERMINAL_ONLY = {"terminal_only": True}
# A record that is logged with `extra=VERBOSE` reaches the terminal only with `--verbose`.
VERBOSE = {"verbose": True}


class TerminalFormatter(logging.Formatter):
    """Format a record as its message, with a label in front of a warning."""

    def format(self, record: logging.LogRecord) -> str:
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        return label + redact_email_addresses(super().format(record))


def is_terminal_only(record: logging.LogRecord) -> bool:
    """Return True if `record` was logged with `extra=TERMINAL_ONLY`."""
    return TERMINAL_ONLY.items() <= vars(record).items()


def is_verbose(record: logging.LogRecord) -> bool:
    """Return True if `record` was logged with `extra=VERBOSE`."""
    return VERBOSE.items() <= vars(record).items()


@cache
def warn_once(logger: logging.Logger, message: str) -> None:
    """Log `message` as a warning, unless `logger` has already done so in this process."""
    logger.warning(message)


def redact_email_addresses(text: str) -> str:
    # The lookbehind starts a match only at a word's first character, which keeps this linear.
    return re.sub(r"(?<![^\s,;'\"])[^\s,;'\"@]+@[^\s,;'\"]*", "(e-mail address)", text)
