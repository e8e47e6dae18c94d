"""Resolve file names, directories, globs and bucket URLs to data files."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from recsys.core.columns import TableName
from recsys.core.errors import InputError
from recsys.core.io.object_storage import check_bucket, is_bucket_url, list_objects, resolve_path
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.readers.dispatch import is_data_file

_HIDDEN_PREFIXES = (".", "~$", "__MACOSX", "_temporary", "_delta_log")


class NoDataFileError(InputError):
    """A directory, prefix or glob has no file that can be read."""

    def __init__(self, source: Path | str) -> None:
        super().__init__(
            f"{source}: no data file found. Check the path.", code="no_data_file", path=source
        )


def find_sources(
    sources: dict[TableName, list[str]], workspace: Workspace, non_event_paths: set[Path]
) -> dict[TableName, list[Path]]:
    """Return the files of each table in `sources`.

    A directory or glob of events excludes `non_event_paths`, the files of the other tables and the
    files that `workspace` manages.
    """
    output_paths = {file.resolve() for file in OutputManifest(workspace).list_files()}
    paths_by_table: dict[TableName, list[Path]] = {
        table: _find_files(table_sources, workspace, output_paths)
        for table, table_sources in sources.items()
        if table != "events"
    }
    excluded_paths = output_paths.union(non_event_paths, *paths_by_table.values())
    paths_by_table["events"] = _find_files(sources.get("events", []), workspace, excluded_paths)
    return paths_by_table


def _find_files(sources: list[str], workspace: Workspace, excluded_paths: set[Path]) -> list[Path]:
    paths: list[Path] = []
    for source in sources:
        if is_bucket_url(source):
            paths += _find_bucket_files(resolve_path(source), excluded_paths)
            continue
        path = Path(source).expanduser()
        if path.is_file():
            if len(sources) == 1 or path.resolve() not in excluded_paths:  # as in a shell's `*.csv`
                paths.append(path.resolve())
            continue
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = {
            file for match in matches for file in _iter_data_files(match.resolve())
        } - excluded_paths
        data_files = sorted(file for file in files if not _is_workspace_file(file, workspace))
        if not data_files and not (paths and path.resolve() == workspace.root):
            raise NoDataFileError(source)
        paths += data_files
    return list(dict.fromkeys(paths))


def _find_bucket_files(source: Path, excluded_paths: set[Path]) -> list[Path]:
    """List the data files at the bucket URL `source`, by the same rules as in a directory."""
    paths = []
    for file, match in list_objects(source):
        relative_parts = file.parts[len(match.parts) :]
        is_hidden = any(part.startswith(_HIDDEN_PREFIXES) for part in relative_parts)
        is_included = not relative_parts or (not is_hidden and is_data_file(file))
        if file == source or (file not in excluded_paths and is_included):
            paths.append(file)
    if not paths:
        check_bucket(source)
        raise NoDataFileError(source)
    return sorted(paths, key=str)


def _iter_data_files(path: Path) -> Iterator[Path]:
    """Yield the data files at or under `path`, skipping hidden entries and nested workspaces."""
    if not path.is_dir():
        yield path
    for directory, subdirectories, file_names in os.walk(path):
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(_HIDDEN_PREFIXES)
            and not Workspace(Path(directory, name)).has_store()
        ]
        files = (
            Path(directory, name) for name in file_names if not name.startswith(_HIDDEN_PREFIXES)
        )
        yield from (file for file in files if file.is_file() and is_data_file(file))


def _is_workspace_file(file: Path, workspace: Workspace) -> bool:
    return file.is_relative_to(workspace.root) and workspace.is_managed_path(file)
