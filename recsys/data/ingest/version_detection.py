"""Detect whether a file is a new, an already stored or a withdrawn source version."""

import hashlib
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from recsys.core.columns import TableName
from recsys.core.errors import InputError
from recsys.core.io.object_storage import read_change_token
from recsys.core.settings.schema import Settings
from recsys.data.ingest.readers import dispatch, streams
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.manifest import Manifest, ParseOptions, SourceVersion
from recsys.data.store.schema import SOURCE_VERSION
from recsys.data.store.store import compute_settings_digest

_PARSE_SETTING_NAMES = {"columns", "event_names", "urls", "day_first", "decimal", "encoding"}


class SourceVersionDetector:
    def __init__(self, manifest: Manifest, settings: Settings) -> None:
        self._manifest = manifest
        self._settings = settings
        self.registered_versions: list[SourceVersion] = []  # the versions to read
        self.digest_cache: dict[str, tuple[str, str]] = {}  # path -> (change token, digest)
        self._ingested_at = datetime.now(UTC).replace(tzinfo=None)
        self._last_version_number = max(
            (version.number for version in manifest.versions), default=0
        )
        self._latest_by_path = {version.path: version for version in manifest.versions}
        self._versions_by_digest: dict[str, list[SourceVersion]] = defaultdict(list)
        for version in manifest.versions:
            self._versions_by_digest[version.digest].append(version)
        self.parse_settings_digest = compute_settings_digest(settings, _PARSE_SETTING_NAMES)

    def compute_digest(self, *files: Path) -> str:
        """Compute one digest of the content of `files` and of their Hive partition values."""
        parts = [self._compute_file_digest(file) for file in files]
        parts += [str(columns) for columns in map(dispatch.parse_hive_partitions, files) if columns]
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:32] if parts[1:] else parts[0]

    def _compute_file_digest(self, file: Path) -> str:
        """Hash the decompressed `file`, or reuse its stored digest if its change token matches."""
        stored_token, digest = self._manifest.file_digests.get(str(file), ("", ""))
        change_token = read_change_token(file)
        if stored_token != change_token:
            with streams.open_byte_stream(file) as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()[:32]
        self.digest_cache[str(file)] = (change_token, digest)
        return digest

    def check_unchanged(self, file: Path) -> None:
        if self.digest_cache[str(file)][0] != read_change_token(file):
            raise InputError(
                "the file changed while it was being read. Retry when it is fully written.",
                code="changed_while_read",
            )

    def find_known_version(self, table: TableName, file: Path, digest: str) -> SourceVersion | None:
        """Find the stored version of `file`, if it was only touched, renamed or compressed.

        A file that reverts to earlier content is an update, and therefore a new version.
        """
        latest_version = self._latest_by_path.get(str(file))
        if (
            latest_version
            and latest_version.digest_scope == "file"
            and latest_version.digest == _hash_file_bytes(file)
        ):
            return latest_version
        for version in reversed(self._versions_by_digest[digest]):
            is_renamed = version.modified_at and version.modified_at >= self._get_modification_time(
                file
            )
            if version.table == table and (
                version.is_withdrawn
                or is_renamed
                or not latest_version
                or version is latest_version
            ):
                return version
        return None

    def register_new_version(
        self, table: TableName, path: Path | str, digest: str
    ) -> SourceVersion:
        """Register a source version under the next number. A `str` `path` is not a file."""
        self._last_version_number += 1
        input_settings = self._settings.input
        modified_at = (
            self._ingested_at if isinstance(path, str) else self._get_modification_time(path)
        )
        version = SourceVersion(
            number=self._last_version_number,
            table=table,
            path=str(path),
            digest=digest,
            modified_at=modified_at,
            ingested_at=self._ingested_at.replace(microsecond=0),
        )
        if table == "events":
            version.parse_options = ParseOptions(
                settings_digest=self.parse_settings_digest,
                column_mapping=input_settings.columns,
                event_names=input_settings.event_names,
            )
        return self._add_version(version)

    def register_reparsed_version(self, known_version: SourceVersion, digest: str) -> SourceVersion:
        """Register a copy of `known_version`, to be parsed again with the changed settings."""
        input_settings = self._settings.input
        version = known_version.model_copy(deep=True)
        version.digest = digest
        version.digest_scope = "content"
        previous_options = known_version.parse_options
        version.parse_options = ParseOptions(
            settings_digest=self.parse_settings_digest,
            column_mapping=input_settings.columns | previous_options.column_mapping,
            event_names=input_settings.event_names | previous_options.event_names,
            configured_formats=previous_options.configured_formats | previous_options.group_formats,
            inferred_formats=previous_options.inferred_formats,
        )
        return self._add_version(version)

    def _add_version(self, version: SourceVersion) -> SourceVersion:
        self.registered_versions.append(version)
        self._latest_by_path[version.path] = version
        self._versions_by_digest[version.digest].append(version)
        return version

    def _get_modification_time(self, file: Path) -> datetime:
        modified = datetime.fromtimestamp(file.stat().st_mtime, UTC).replace(tzinfo=None)
        return min(modified, self._ingested_at)


def add_version_column(rows: pa.Table, version: SourceVersion) -> pa.Table:
    version_number = pa.scalar(version.number, pa.int32())
    return rows.append_column(SOURCE_VERSION, pa.repeat(version_number, len(rows)))


def get_source_paths(versions: list[SourceVersion]) -> dict[int, str]:
    return {version.number: version.path for version in versions}


def build_withdrawal_warning(path: Path, version: SourceVersion) -> IngestWarning:
    return IngestWarning(
        "was left out, as it has been withdrawn. "
        f"`recsys withdraw {version.number} --undo` brings it back.",
        path,
        "withdrawn_source",
        values={"version_number": version.number},
        separator=" ",
    )


def _hash_file_bytes(file: Path) -> str:
    """Return the digest of `file` as it is on disk, compressed or not."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
