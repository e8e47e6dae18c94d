"""Detect a products, stock or customers file that has changed, but that a run does not read."""

from collections.abc import Iterator
from pathlib import Path

from recsys.core.columns import KEY_COLUMNS, TableName
from recsys.core.io.object_storage import read_change_token
from recsys.data.store.manifest import Manifest


def describe_unread_changes(
    manifest: Manifest, sources: dict[TableName, list[str]]
) -> Iterator[str]:
    """Yield a warning for each table that `sources` omits, if its local file has changed."""
    for table in KEY_COLUMNS:
        versions = manifest.list_active_versions(table)
        if sources[table] or not versions:
            continue
        path = Path(versions[-1].path)  # a bucket's URL is not a local file, and is skipped
        stored_token, _ = manifest.file_digests.get(str(path), (None, None))
        if stored_token and path.is_file() and read_change_token(path) != stored_token:
            yield (
                f"{path} has changed since it was ingested, but this run uses the stored copy. "
                f"To read it in every run, set input.{table} in recsys.toml."
            )
