"""Convert the stores of earlier releases.

A store of format 2 or later needs only a conversion of its manifest, which happens on each load.
An earlier one is read into plain data, which the store then imports.
"""

from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection
from pydantic import BaseModel

from recsys.core.migrations import store_format_1, store_format_4
from recsys.core.migrations.store_contents import StoreContents

type Document = dict[str, Any]


def needs_import(manifest: Document) -> bool:
    """Return True if the store of `manifest` can be read only by `read_contents`."""
    return manifest["format"] == 1 and "checksum" not in manifest


def read_contents(
    directory: Path, connection: DuckDBPyConnection, input_settings: BaseModel, time_zone: str
) -> StoreContents:
    """Read a store that requires an import. Nothing in `directory` is changed."""
    return store_format_1.read_store(directory, connection, input_settings, time_zone)


def upgrade_manifest(manifest: Document) -> Document:
    """Return `manifest` in the current format. Unknown fields are left for the caller to reject."""
    if manifest["format"] == 2:
        manifest = _upgrade_format_2(manifest)
    if manifest["format"] == 3:
        manifest = _upgrade_format_3(manifest)
    if manifest["format"] == 4:
        manifest = store_format_4.upgrade_manifest(manifest)
    return manifest


def _upgrade_format_3(manifest: Document) -> Document:
    """Mark the versions of events as merged by the rules that preceded modes and keys."""
    upgraded = manifest | {"format": 4}
    if versions := manifest.get("versions"):
        upgraded["versions"] = list(map(_upgrade_format_3_version, versions))
        active = [version.get("number") for version in versions if not version.get("withdrawn")]
        upgraded["premerge"] = {"active_versions": active, "end_row": manifest.get("next_row", 0)}
    return upgraded


def _upgrade_format_3_version(version: Document) -> Document:
    upgraded = {name: value for name, value in version.items() if name != "is_verbatim"}
    if version.get("table") == "events":
        upgraded["is_premerged"] = True
    if version.get("has_whole_orders"):
        upgraded["key"] = "order"
    return upgraded


def _upgrade_format_2(manifest: Document) -> Document:
    """Drop `blocks`, which indexed a derived file, and state what an import from format 1 implied.

    Format 2 omitted every field that had its default value.
    """
    upgraded = {name: value for name, value in manifest.items() if name != "blocks"}
    upgraded["format"] = 3
    if "versions" in manifest:
        upgraded["versions"] = list(map(_upgrade_format_2_version, manifest["versions"]))
    if manifest.get("forgotten"):
        upgraded["forgotten_spellings"] = list(store_format_1.TOMBSTONE_NORMALIZATIONS)
    # An import that was killed just after its commit has left these behind.
    upgraded["obsolete_directories"] = list(store_format_1.DATA_DIRECTORIES)
    return upgraded


def _upgrade_format_2_version(version: Document) -> Document:
    """Mark `version` as premerged if it was imported from format 1 and never read again.

    Such a version of events has no settings digest.
    """
    if version.get("table") == "events" and not version.get("reading", {}).get("settings"):
        return version | {"is_premerged": True, "digest_of": "file"}
    return version
