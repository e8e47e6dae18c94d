"""List the source versions in the store, and find one by its number or path."""

from datetime import UTC, datetime
from pathlib import Path

from recsys.core.errors import RecsysError
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.store import Store

VERSION_TABLE_HEADER = (
    "no.",
    "table",
    "written",
    "rows",
    "in use",
    "from",
    "to",
    "state",
    "source",
)
VERSION_TABLE_CAPTION = (
    "written: the file's time. rows: all that were read. "
    "in use: the rows for which this version is the newest."
)


def format_version_rows(store: Store) -> list[tuple[str, ...]]:
    """Return one row of `VERSION_TABLE_HEADER` fields per version, in the shop's local time."""
    return [_format_version_row(version, store) for version in store.manifest.versions]


def _format_version_row(version: SourceVersion, store: Store) -> tuple[str, ...]:
    def format_local_time(time: datetime | None) -> str:
        return (
            f"{time.replace(tzinfo=UTC).astimezone(store.time_zone):%Y-%m-%d %H:%M}" if time else ""
        )

    if version.table == "events":
        span = version.span
        live_count_text = f"{version.live_row_count:,}"
        start_date = format_local_time(span.min_time)[:10] if span else ""
        end_date = format_local_time(span.max_time)[:10] if span else ""
        state = "" if version.live_row_count or not version.row_count else "superseded"
    else:
        start_date = str(version.valid_from or "")
        end_date = ""
        live_count_text = ""
        is_latest = store.manifest.list_active_versions(version.table)[-1:] == [version]
        state = "in force" if is_latest else "superseded"
    return (
        str(version.number),
        version.table,
        format_local_time(version.modified_at),
        f"{version.row_count:,}",
        live_count_text,
        start_date,
        end_date,
        "withdrawn" if version.is_withdrawn else state,
        version.path,
    )


def find_version(manifest: Manifest, source: str, withdrawn: bool) -> SourceVersion:
    """Find the latest version whose number or path is `source` and whose state is `withdrawn`."""
    versions = manifest.versions
    path = str(Path(source).expanduser().resolve())
    matches = (
        [version for version in versions if str(version.number) == source]
        or [version for version in versions if version.path in (path, source)]
        or [version for version in versions if version.path.endswith(f"/{source}")]
    )
    if not matches:
        raise RecsysError(
            f"The store has no version of {source}. See `recsys sources`.",
            code="unknown_source",
            source=source,
        )
    if len({version.path for version in matches}) > 1:
        raise RecsysError(
            f"Several files are named {source}. Give a number from `recsys sources`.",
            code="ambiguous_source",
            source=source,
        )
    candidates = [version for version in matches if version.is_withdrawn == withdrawn]
    if not candidates:
        state = "not withdrawn" if withdrawn else "already withdrawn"
        raise RecsysError(
            f"Version {matches[-1].number}, {matches[-1].path}, is {state}.",
            code="not_withdrawn" if withdrawn else "already_withdrawn",
            path=matches[-1].path,
            version_number=matches[-1].number,
        )
    return candidates[-1]
