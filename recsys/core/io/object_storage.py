"""Files in S3 and Google Cloud Storage, as paths. They need the extra `s3` or `gs`."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any, cast

from recsys.core.errors import RecsysError, SettingsError

_URL_PATTERN = re.compile(r"(s3|gs):[/\\]+(.*)", re.DOTALL)  # Path collapses the double slash
_DRIVERS = {"s3": "s3fs", "gs": "gcsfs"}
_CHUNK_BYTES = 8 << 20


def resolve_path(name: str | Path, root: Path = Path()) -> Path:
    """Return the bucket path for a URL `name`, or else a local path relative to `root`."""
    if not (url := _URL_PATTERN.fullmatch(str(name))):
        return root / name
    scheme = url[1]
    key = url[2].replace("\\", "/")
    if "@" in key.partition("/")[0]:
        raise SettingsError(
            f"Remove the credentials from the {scheme}:// URL, and set them in the environment.",
            code="credentials_in_url",
        )
    if not (find_spec("upath") and find_spec(_DRIVERS[scheme])):
        raise SettingsError(
            f"{scheme}:// needs the extra `{scheme}`: pip install '.[{scheme}]'.",
            code="missing_extra",
            extra=scheme,
        )
    from upath import UPath

    options = _get_google_options() if scheme == "gs" else {}
    return cast(Path, UPath(f"{scheme}://{key}", **options))


def _get_google_options() -> dict[str, Any]:
    """Require credentials in a file. Without them, gcsfs would query a metadata server."""
    from google.auth._cloud_sdk import get_application_default_credentials_path

    has_file = bool(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))
    has_login = Path(get_application_default_credentials_path()).is_file()  # type: ignore[no-untyped-call]
    if not (has_file or has_login or os.environ.get("NO_GCE_CHECK") == "false"):
        raise SettingsError(
            "gs:// needs credentials. Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth "
            "application-default login`. For a Google Cloud machine's own, set NO_GCE_CHECK=false.",
            code="missing_credentials",
        )
    return {"token": "google_default"}  # with no fallback to another method


def is_bucket_url(name: str | Path) -> bool:
    return bool(_URL_PATTERN.match(str(name)))


def is_remote(path: Path) -> bool:
    return not isinstance(path, PurePath)


def open_binary(file: Path) -> io.BufferedReader:
    if not is_remote(file):
        return file.open("rb")
    # fsspec's file objects lack parts of the interface, and fetch 50 MB to read a line.
    return io.BufferedReader(_get_filesystem(file).open(str(file), block_size=_CHUNK_BYTES))


def open_if_remote(file: Path) -> Any:
    """Open a remote `file` and return a local one as is, for libraries that accept either."""
    return open_binary(file) if is_remote(file) else file


def read_change_token(file: Path) -> str:
    """Return a token that changes whenever `file` is modified."""
    if is_remote(file):
        info = _get_filesystem(file).info(str(file))
        return f"{info['size']}-{info.get('ETag') or info['generation']}"
    status = file.stat()  # unlike mtime, ctime cannot be reset by a program
    return f"{status.st_size}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"


def list_objects(source: Path) -> list[tuple[Path, Path]]:
    """Expand `source` (a key, prefix or glob) to pairs of an object and the match containing it."""
    filesystem = _get_filesystem(source)
    scheme = str(source).partition(":")[0]
    with translate_bucket_errors(source):
        filesystem.invalidate_cache()
        matches = [str(source)] if filesystem.exists(str(source)) else filesystem.glob(str(source))
        names = [
            (name, match)
            for match in matches
            for name in (filesystem.find(match) if filesystem.isdir(match) else [match])
        ]

    def to_path(name: str) -> Path:
        return resolve_path(name if is_bucket_url(name) else f"{scheme}://{name}")

    return [(to_path(name), to_path(match)) for name, match in names if not name.endswith("/")]


def check_bucket(file: Path) -> None:
    """Raise if the bucket of `file` is unreachable. Also clear the cache of earlier listings."""
    with translate_bucket_errors(file):
        _get_filesystem(file).invalidate_cache()
        if not (file.exists() or _get_filesystem(file).exists(file.anchor)):
            raise FileNotFoundError


def upload_file(local_path: Path, file: Path) -> None:
    """Upload `local_path`, atomically replacing the object `file`."""
    with translate_bucket_errors(file):
        _get_filesystem(file).put_file(str(local_path), str(file))


@contextmanager
def translate_bucket_errors(path: Path) -> Iterator[None]:
    """Convert client errors to a RecsysError. Their messages may quote a key or a signed URL."""
    try:
        yield
    except RecsysError:
        raise
    except Exception as error:  # the clients' errors have no common base
        causes: dict[type, str] = {
            FileNotFoundError: "there is no such bucket",
            PermissionError: "access is denied",
        }
        cause = causes.get(type(error), type(error).__name__)
        raise RecsysError(
            f"{path} cannot be reached ({cause}). Check the address, and the credentials and "
            "endpoint in the environment.",
            code="bucket_unreachable",
            path=path,
            cause=cause,
        ) from None


def _get_filesystem(path: Any) -> Any:
    return path.fs
