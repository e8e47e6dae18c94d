"""Check that output paths overwrite neither a data source nor a workspace file."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from recsys.core import columns as c
from recsys.core.errors import InputError, RecsysError, add_error_context
from recsys.core.io.database import resolve_database_url
from recsys.core.io.object_storage import check_bucket, is_remote, resolve_path
from recsys.core.settings.lists import BUILT_IN_LISTS
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.discovery import find_sources
from recsys.data.store.manifest import Manifest
from recsys.outputs.files import check_output_path, get_sidecar_path


def check_output_targets(
    outputs: list[Path], workspace: Workspace, settings: Settings, manifest: Manifest
) -> None:
    """Check `outputs`, the configured outputs and their sidecar files."""
    _check_database_url(settings)
    targets = list_configured_outputs(workspace, settings, outputs)
    for file in filter(is_remote, targets):
        check_bucket(file)
    for file in [*outputs, *map(workspace.resolve_path, settings.outputs.files)]:
        check_output_path(file)
    source_paths = _list_source_paths(workspace, settings, manifest) if targets else set()
    for file, count in Counter(file.resolve() for file in targets).items():
        if count > 1:
            raise RecsysError(
                f"{file} would hold two different outputs. Rename one.",
                code="duplicate_output",
                path=file,
            )
    for target in targets:
        if workspace.is_managed_path(target.resolve()):
            raise RecsysError(
                f"{target} belongs to the workspace. Name another output.",
                code="output_owned_by_workspace",
                path=target,
            )
        if target.resolve() in source_paths or _is_source_file(target, source_paths):
            raise RecsysError(
                f"{target} is one of the shop's sources. Name another output.",
                code="output_is_source",
                path=target,
            )


def _check_database_url(settings: Settings) -> None:
    """Check the URL without connecting: a server that is down may be up by publication time."""
    if url := settings.outputs.database:
        with add_error_context(setting="outputs.database"):
            resolve_database_url(url.get_secret_value(), for_lists=True)


def list_configured_outputs(
    workspace: Workspace, settings: Settings, extra_paths: Sequence[Path] = ()
) -> list[Path]:
    """Return every output file that `settings` and `extra_paths` imply, with sidecar files."""
    paths = [*extra_paths, *(workspace.resolve_path(file) for file in settings.outputs.files)]
    list_paths = list({file.resolve(): file for file in paths}.values())
    outputs = settings.outputs
    export_paths = filter(None, [outputs.email, outputs.shopify, outputs.woocommerce])
    list_files = _add_sidecar_paths(list_paths, settings)
    return list_files + [workspace.resolve_path(file) for file in export_paths]


def _add_sidecar_paths(list_paths: list[Path], settings: Settings) -> list[Path]:
    names = dict.fromkeys([*c.OUTPUT_TABLES, *BUILT_IN_LISTS, *settings.lists])
    return [get_sidecar_path(file, name) for file in list_paths for name in names]


def _list_source_paths(workspace: Workspace, settings: Settings, manifest: Manifest) -> set[Path]:
    """Return the paths of ingested files, and of the files that `settings` name as sources."""
    ingested_paths = {*manifest.file_digests, *(version.path for version in manifest.versions)}
    source_paths = set(map(resolve_path, ingested_paths))
    sources_by_table = settings.input.resolve_sources(workspace.root, None, None, None, None)
    for table, table_sources in sources_by_table.items():
        for source in table_sources:
            with suppress(InputError):  # no file matches at present
                source_paths.update(find_sources({table: [source]}, workspace, set())[table])
    return source_paths


def _is_source_file(target: Path, source_paths: set[Path]) -> bool:
    """Return True if `target` is one of `source_paths` on a case-insensitive file system."""
    local_paths = (path for path in source_paths if not is_remote(path) and not is_remote(target))
    same_name_paths = (
        path for path in local_paths if path.name.casefold() == target.name.casefold()
    )
    return target.exists() and any(
        path.exists() and path.samefile(target) for path in same_name_paths
    )
