"""Replace files atomically."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from recsys.core.io.object_storage import is_remote, upload_file


@contextmanager
def write_atomically(
    path: Path, permissions_from: Path | None = None, upload_directory: Path | None = None
) -> Iterator[Path]:
    """Yield a temporary path to write to, which atomically replaces `path` on success.

    An existing file keeps its mode and ownership. A new one copies those of `permissions_from`, if
    that exists. A remote file is staged in `upload_directory`, where erasure finds it after a kill.
    """
    if is_remote(path):
        if upload_directory:
            upload_directory.mkdir(0o700, exist_ok=True)
        with TemporaryDirectory(prefix="recsys-", dir=upload_directory) as directory:
            yield Path(directory, path.name)
            upload_file(Path(directory, path.name), path)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = get_temporary_path(path)
    template = next((file for file in (path, permissions_from) if file and file.exists()), None)
    try:
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(0o600 if template else 0o666)
        yield temporary_path
        sync_file(temporary_path)
        if template:
            _copy_permissions(template, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def get_temporary_path(path: Path) -> Path:
    """Return where `write_atomically` writes the local file `path` before it renames it."""
    return path.with_name(f".{path.name}.draft")


def _copy_permissions(template: Path, file: Path) -> None:
    status = template.stat()
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
        with suppress(PermissionError):  # only root can change a file's owner
            os.chown(file, owner, status.st_gid)
    shutil.copymode(template, file)


def sync_file(path: Path) -> None:
    """Flush `path` to disk. Call it before another file refers to it."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
