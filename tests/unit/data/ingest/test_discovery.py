"""Expansion of a directory or a glob to source files."""

import pytest

from recsys.core.errors import InputError
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.discovery import find_sources
from support.native_rows import write_file


def find_event_files(source, directory):
    workspace = Workspace(directory / "workspace")
    return find_sources({"events": [str(source)]}, workspace, set())["events"]


def test_find_sources_lists_data_files(tmp_path):
    names = ["a.csv.gz", "b.parquet", "event=view/c.parquet", "notes.md", ".hidden.csv"]
    files = [write_file(tmp_path / "logs" / name, b"") for name in names]
    assert find_event_files(tmp_path / "logs", tmp_path) == files[:3]
    assert find_event_files(tmp_path / "logs/*.parquet", tmp_path) == [files[1]]


def test_find_sources_rejects_no_match(tmp_path):
    with pytest.raises(InputError) as caught:
        find_event_files(tmp_path / "*.csv", tmp_path)
    assert (caught.value.code, caught.value.path) == ("no_data_file", str(tmp_path / "*.csv"))
