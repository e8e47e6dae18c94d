"""Failures that the user can correct. The command line prints them without a traceback."""

import errno
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recsys.core.logs import redact_email_addresses

_REPORTED_FRAME_COUNT = 8
_DISK_FULL_TEXTS = (os.strerror(errno.ENOSPC), "Disk quota exceeded", "database or disk is full")


class RecsysError(Exception):
    """An error in the shop's data or settings. The message names the cause and how to fix it.

    The message goes to Prefect, the run log and the webhook, so it never quotes the shop's data.
    Text that may quote a value belongs in `detail`, which only the terminal shows.

    Attributes
    ----------
    path : pathlib.Path, str or None
        The file or other source that the error is about.
    setting : str or None
        The key of the invalid setting, such as ``"rules.pins"``.
    code : str or None
        A short identifier of the cause, such as ``"unterminated_quote"``.
    values : dict
        Other values that the message names, such as ``line_number``.

    Examples
    --------
    >>> try:
    ...     recsys.History.from_frames(events, top_k=0)
    ... except recsys.RecsysError as error:
    ...     error.setting
    'top_k'
    """

    def __init__(
        self,
        message: str,
        detail: str = "",
        *,
        code: str | None = None,
        path: Path | str | None = None,
        setting: str | None = None,
        **values: Any,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.detail = redact_email_addresses(detail)
        self.code = code
        self.path = path
        self.setting = setting
        self.values = values
        self.context: list[str] = []  # labels shown before the message, outermost first

    def __str__(self) -> str:
        return ": ".join([*self.context, self.message])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the attributes without calling `__init__`, whose parameters vary by subclass."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class InputError(RecsysError):
    """A file cannot be read, or too many of its rows are invalid."""


class SettingsError(RecsysError):
    """A setting is unknown or out of range."""


class DatabaseError(RecsysError):
    """A database rejected a connection or a statement."""


class TransientError(DatabaseError):
    """A database is unreachable or locked, and a retry may succeed."""


class CorruptFileError(RecsysError):
    """A file of the workspace is truncated, corrupt or missing."""

    def __init__(self, path: Path | str, recovery_hint: str) -> None:
        is_missing = isinstance(path, Path) and not path.exists()
        code = "missing" if is_missing else "damaged"
        super().__init__(f"{path} is {code}. {recovery_hint}", code=code, path=path)


class StoredFieldsError(RecsysError):
    """The fields of a stored record or object are not those that this version declares."""

    def __init__(
        self, class_name: str, unknown: Iterable[str] = (), missing: Iterable[str] = ()
    ) -> None:
        fields = {"unknown": sorted(unknown), "missing": sorted(missing)}
        differences = [f"{kind}: {', '.join(names)}" for kind, names in fields.items() if names]
        super().__init__(
            f"The fields of a stored {class_name} do not match this version of shop-recsys "
            f"({'; '.join(differences)}). Use the version that wrote it, or a later one.",
            code="stored_fields",
            class_name=class_name,
            unknown=fields["unknown"],
            missing=fields["missing"],
        )


class CancelledError(RecsysError):
    """The run was cancelled."""


class DiskFullError(RecsysError):
    def __init__(self) -> None:
        message = "The disk is full. Free some space, and run the command again."
        super().__init__(message, code="disk_full")


class UnexpectedError(RecsysError):
    """A replacement for an unexpected exception, whose message may quote the shop's data."""


@contextmanager
def add_error_context(
    *, path: Path | str | None = None, setting: str | None = None
) -> Iterator[None]:
    """Attach `path` or `setting` to any RecsysError raised inside, as a message prefix."""
    try:
        yield
    except RecsysError as error:
        error.path = error.path or path
        error.setting = error.setting or setting
        error.context.insert(0, str(path or setting))
        raise


@contextmanager
def translate_decode_errors(path: Path | str, recovery_hint: str) -> Iterator[None]:
    """Convert a failure to decode the workspace file at `path` to a CorruptFileError."""
    try:
        yield
    except MemoryError, RecsysError:
        raise
    except Exception as error:  # decoders raise many unrelated types
        if getattr(error, "errno", None) not in (None, errno.ENOENT):  # such as ENOSPC
            raise
        raise CorruptFileError(path, recovery_hint) from None


def is_disk_full(error: BaseException | None) -> bool:
    """Match the text of `error` and its causes: DuckDB, Arrow and MLflow keep no error number."""
    while error:
        if any(text in str(error) for text in _DISK_FULL_TEXTS):
            return True
        error = error.__cause__ or error.__context__
    return False


def to_reportable_error(error: Exception | KeyboardInterrupt) -> Exception:
    """Return `error` without the shop's data, for Prefect, the run log and the webhook."""
    # For a signal during a query, DuckDB raises a plain RuntimeError with these arguments.
    if isinstance(error, KeyboardInterrupt) or error.args == ("Query interrupted",):
        return CancelledError("The run was cancelled.")
    # An error that names a setting is about a remote server's disk.
    if is_disk_full(error) and not getattr(error, "setting", None):
        return DiskFullError()
    if not isinstance(error, RecsysError) and not getattr(error, "strerror", None):
        frames = traceback.extract_tb(error.__traceback__)[-_REPORTED_FRAME_COUNT:]
        locations = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        error = UnexpectedError(
            f"Unexpected {type(error).__name__}. Stack frames: {locations}.",
            "\n" + "".join(traceback.format_exception(error)),
            error_type=type(error).__name__,
        )
    error.__cause__ = None
    error.__suppress_context__ = True
    return error
