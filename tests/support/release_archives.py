"""Extract the archives in tests/releases."""

import tarfile
from pathlib import Path

ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "releases"


def extract_archive(name, output_directory):
    with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory
