"""Errors and warnings about a source. Their attributes let a caller render them for DataFrames."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from recsys.core.errors import DatabaseError, InputError, add_error_context

_LIBRARY_ERRORS = (
    pa.ArrowException,
    duckdb.Error,
    ValueError,
    LookupError,
    OSError,
    csv.Error,
    lzma.LZMAError,
    zlib.error,
)


class TruncatedFileError(InputError):
    """A file ends in the middle of a row."""

    def __init__(self) -> None:
        super().__init__(
            "the file ends in the middle of a row. Retry when it is fully written.",
            code="truncated_file",
        )


class SettingRequiredError(InputError):
    """A source cannot be read until `setting` is given.

    In `template`, ``{settings}`` stands for the location of the settings.
    """

    def __init__(
        self, template: str, detail: str = "", *, code: str, setting: str, **values: Any
    ) -> None:
        self.template = template
        message = self.format_message("recsys.toml")
        super().__init__(message, detail, code=code, setting=setting, **values)

    def format_message(self, settings_location: str) -> str:
        return self.template.format(settings=settings_location)


@contextmanager
def add_source_to_errors(path: Path | str) -> Iterator[None]:
    """Raise any failure to read the source at `path` as an error that has that `path`."""
    try:
        with _translate_library_errors():
            yield
    except InputError, DatabaseError:  # a SettingsError is not about the source
        with add_error_context(path=path):
            raise


@contextmanager
def _translate_library_errors() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise TruncatedFileError from None
    except zipfile.BadZipFile:
        raise InputError(
            "the file is corrupt or is not a zip archive.", code="invalid_zip"
        ) from None
    except _LIBRARY_ERRORS as error:
        # The library's message may quote a row, so it goes in `detail`.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(
            f"the source cannot be read ({cause}).",
            str(error)[:200],
            code="unreadable_source",
            cause=cause,
        ) from None
