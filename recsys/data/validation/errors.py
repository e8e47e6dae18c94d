"""The errors of validation."""

from pathlib import Path
from typing import Any

from recsys.core.errors import InputError, RecsysError
from recsys.core.settings.schema import SafetyCheck


def format_override_hint(check: SafetyCheck) -> str:
    return f"If that is intended, run once with --accept {check}."


class CriticalExpectationError(RecsysError):
    """An expectation failed, and quarantining rows cannot resolve the failure."""


class RejectedSourceError(InputError):
    """A source failed validation, so the ingest stored nothing.

    `cause_message` states the cause, without the source's name. `hint` says what to do.
    """

    def __init__(
        self,
        cause_message: str,
        hint: str = "",
        detail: str = "",
        *,
        code: str,
        path: Path | str | None = None,
        **values: Any,
    ) -> None:
        message = f"{cause_message} Nothing was stored. {hint}".rstrip()
        super().__init__(message, detail, code=code, path=path, **values)
        self.cause_message = cause_message
