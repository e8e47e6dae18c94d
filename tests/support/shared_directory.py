"""Build an expensive fixture once for all xdist workers."""

import os
import shutil

from filelock import FileLock


def build_shared_directory(tmp_path_factory, name, build):
    """Return a directory that `build(directory)` has filled. Tests must copy it before writing."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    directory = root / name
    completion_marker = root / f"{name}.complete"
    with FileLock(root / f"{name}.lock"):
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            completion_marker.touch()
    return directory
