"""The index of the store. Data files are immutable, so replacing the manifest is the commit."""

import json
import logging
import secrets
import zlib
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from recsys.core.columns import TableName
from recsys.core.errors import CorruptFileError, RecsysError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.logs import warn_once
from recsys.core.migrations.store import needs_import, upgrade_manifest
from recsys.core.settings.merge import MergeKey, MergeMode
from recsys.core.stored_record import StoredRecord
from recsys.data.store.row_set import RowSet

logger = logging.getLogger(__name__)

# Increment it, and add a migration, when a field changes its name, meaning or default.
FORMAT_VERSION: Final = 5
MANIFEST_FILE_NAME = "manifest.json"
BACKUP_FILE_NAME = "manifest.spare.json"
_RECENT_BASE_COUNT = 4  # the number of latest versions that are tried as the base of a delta
_MAX_BOUNDARIES_WITHOUT_DELTA = 8  # a row set up to this size is stored in full


type IdNormalization = Literal["verbatim", "nfc", "canonical"]
type _DirectoryPattern = Annotated[str, Field(pattern=r"^[\w-]+\*?$")]


class ImportRequiredError(RecsysError):
    """The store has an earlier format, and must be imported before it is read."""

    def __init__(self, directory: Path) -> None:
        message = f"{directory} has not been upgraded yet. Run `recsys status`."
        super().__init__(message, code="import_required", path=directory)


class ManifestSchemaError(RecsysError):
    """A manifest has a valid checksum, so it is not corrupt, but it does not match the schema."""

    def __init__(self, path: Path, error: ValidationError) -> None:
        causes = {".".join(map(str, entry["loc"])): entry["msg"] for entry in error.errors()}
        field, cause = next(iter(causes.items()))
        super().__init__(
            f"{path} is intact, but does not fit store format {FORMAT_VERSION} "
            f"({field or 'manifest'}: {cause}). The store was not changed. "
            "Open it with the release of shop-recsys that wrote it.",
            code="manifest_schema_mismatch",
            path=path,
            fields=list(causes),
        )


class ParseOptions(StoredRecord):
    """The options that a version was parsed with. They apply where later settings do not fit it."""

    settings_digest: str = ""  # of all settings that affect parsing
    column_mapping: dict[str, str] = {}
    event_names: dict[str, str] = {}
    configured_formats: dict[str, Any] = {}  # `day_first` and `decimal` from the settings
    inferred_formats: dict[str, Any] = {}  # inferred from the file's own values
    group_formats: dict[str, Any] = {}  # inferred from the files that were ingested with it


class TimeSpan(StoredRecord):
    """The time range of a version's events. `start` and `end` exclude outlier dates."""

    min_time: datetime
    start: datetime
    end: datetime
    max_time: datetime


class SourceVersion(StoredRecord):
    """One ingested state of a file, or one pull of the SQL query. Times are in UTC."""

    number: int
    table: TableName
    path: str
    digest: str
    digest_scope: Literal["content", "file"] = "content"  # after decompression, or before it
    modified_at: datetime | None = None  # the file's mtime; versions without one rank oldest
    ingested_at: datetime | None = None
    parse_options: ParseOptions = ParseOptions()
    row_count: int = 0
    quarantined_count: int = 0
    is_withdrawn: bool = False
    # Events: the version's row set is the XOR of the base version's row set and `row_delta`.
    # Attribute tables: the base is the last version that was stored in full.
    base_number: int | None = None
    row_delta: str = ""
    is_query: bool = False
    start_cursor: int | str | None = None  # the cursor value at which this pull started
    next_cursor: int | str | None = None  # the cursor value at which the next pull starts
    commit_number: int = 0  # shared by the versions of one ingest
    # The defaults from its vendor mapping or its columns. `input.merge` overrides them.
    merge_mode: MergeMode = "upsert"
    merge_key: MergeKey = "line"  # for rows without a row id
    has_row_ids: bool = False
    has_complete_orders: bool = False  # its export format never splits an order across files
    is_premerged: bool = False  # an earlier release stored it; see `PremergeRecord`
    valid_from: date | None = None  # attribute tables only
    # Equal to the previous version but with an earlier `valid_from`, so it overrides no later date.
    is_unchanged: bool = False
    # Derived by the merge.
    span: TimeSpan | None = None
    event_kinds: list[str] = []
    live_row_count: int = 0  # live rows for which this is the newest version that contains them

    @property
    def required_span(self) -> TimeSpan:
        """The `span` of a version that has events."""
        assert self.span
        return self.span


class PremergeRecord(StoredRecord):
    """The result of an earlier release's merge, which `premerged_rows` preserves."""

    active_version_numbers: list[int]
    end_row_id: int  # exclusive upper bound of the row ids that the merge covered
    dropped_rows: str | None = None  # an encoded RowSet; None until read from the partitions


class FileRecord(StoredRecord):
    name: str
    checksum: int
    row_count: int


class RawFileRecord(FileRecord):
    """A file of raw rows."""

    table: TableName
    schema_digest: int  # a checksum of the column names and types
    max_version_number: int | None = None  # the newest version in it; attribute tables only


class PartitionRecord(FileRecord):
    """A file with the parsed rows of one UTC day, in which the merge marks the live rows."""

    visit_count: int = 0  # this and the next two fields cover the live rows only
    last_event_at: datetime | None = None
    last_reversed_at: datetime | None = None
    has_orders: bool = False  # or sales with row ids


class Manifest(StoredRecord):
    """The source versions, data files and tombstones of a store."""

    format: Literal[5]
    salt: str
    commit_count: int = 0
    next_row_id: int = 0
    versions: list[SourceVersion] = []
    raw_files: list[RawFileRecord] = []
    tombstone_digests: set[str] = set()  # salted digests of customers' and visitors' ids
    tombstone_normalizations: set[IdNormalization] = set()  # applied to an id before it is hashed
    tombstone_headers: set[str] = set()  # the source headers of the columns that held those ids
    tombstone_key_lengths: set[int] = set()  # in bytes, of the ids that are sought in every column
    pending_erasure: set[Literal["store", "outputs"]] = set()  # where tombstones are yet to apply
    parsed_time_zone: str | None = None  # the time zone of the events that have no raw row
    obsolete_directories: list[_DirectoryPattern] = []  # a commit deletes those that match
    premerge: PremergeRecord | None = None
    # Derived fields, which are rebuilt when lost.
    settings_digest: str = ""  # of the settings that `partitions` were derived with
    partitions: dict[date, PartitionRecord] = {}
    merged_numbers: list[int] = []  # the versions that are merged into `partitions`, oldest first
    # By path: the file's size and times, and its digest.
    file_digests: dict[str, tuple[str, str]] = {}

    _row_sets: dict[int, RowSet] = PrivateAttr(default_factory=dict)
    _is_from_backup: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _validate_tombstones(self) -> Self:
        # Without a normalization, no digest could ever match.
        if self.tombstone_digests and not self.tombstone_normalizations:
            raise ValueError("tombstone_digests requires tombstone_normalizations")
        return self

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the manifest in `directory`, or else its backup. A new store gets an empty one."""
        path = directory / MANIFEST_FILE_NAME
        backup_path = directory / BACKUP_FILE_NAME
        has_data = any(directory.glob("*/**/*.parquet")) or backup_path.exists()
        if not path.exists() and not has_data:
            return cls(format=FORMAT_VERSION, salt=secrets.token_hex())
        if manifest := cls._read(path):
            return manifest
        if not (manifest := cls._read(backup_path)):
            raise CorruptFileError(path, "Restore it from a backup.")
        hint = f"Its copy, {BACKUP_FILE_NAME}, is used instead."
        warn_once(logger, str(CorruptFileError(path, hint)))
        manifest._is_from_backup = True
        return manifest

    @classmethod
    def _read(cls, path: Path) -> Self | None:
        """Return the manifest at `path`, or None if the file is missing or corrupt."""
        if (document := _read_document(path)) is None:
            return None
        try:
            return cls.model_validate(upgrade_manifest(document))
        except ValidationError as error:
            raise ManifestSchemaError(path, error) from None

    def save(self, directory: Path) -> None:
        """Write the manifest and then its backup to `directory`, each atomically."""
        document = self.model_dump(mode="json", exclude_defaults=True)
        text = json.dumps(
            document | {"checksum": _compute_checksum(document)}, separators=(",", ":")
        )
        for name in (MANIFEST_FILE_NAME, BACKUP_FILE_NAME):
            with write_atomically(directory / name) as temporary_path:
                temporary_path.write_text(text, encoding="utf-8")
        self._is_from_backup = False

    @property
    def is_from_backup(self) -> bool:
        return self._is_from_backup

    def list_files(self) -> list[FileRecord]:
        return [*self.raw_files, *self.partitions.values()]

    def list_active_versions(self, table: TableName) -> list[SourceVersion]:
        return [
            version
            for version in self.versions
            if version.table == table and not version.is_withdrawn
        ]

    def list_merged_versions(self) -> list[SourceVersion]:
        by_number = {version.number: version for version in self.versions}
        return [by_number[number] for number in self.merged_numbers]

    def count_shared_rows(self, version: SourceVersion, other: SourceVersion) -> int:
        return self.get_row_set(version).count_shared_rows(self.get_row_set(other))

    def get_row_set(self, version: SourceVersion) -> RowSet:
        """Return the row ids of an event `version`, resolving and caching its chain of deltas."""
        if version.number not in self._row_sets:
            base_number = version.base_number
            by_number = {other.number: other for other in self.versions} if base_number else {}
            deltas = [RowSet.decode(version.row_delta)]
            while base_number and base_number not in self._row_sets:
                deltas.append(RowSet.decode(by_number[base_number].row_delta))
                base_number = by_number[base_number].base_number
            if base_number:
                deltas.append(self._row_sets[base_number])
            self._row_sets[version.number] = RowSet.xor(*deltas)
        return self._row_sets[version.number]

    def add_event_version(self, version: SourceVersion, rows: RowSet) -> None:
        """Add an event `version`, and store its `rows` as a delta to the most similar version."""
        delta = rows
        if len(rows.boundaries) > _MAX_BOUNDARIES_WITHOUT_DELTA:
            for base in self._list_base_candidates(version):
                candidate_delta = RowSet.xor(rows, self.get_row_set(base))
                if len(candidate_delta.boundaries) < len(delta.boundaries):
                    delta = candidate_delta
                    version.base_number = base.number
        version.row_delta = delta.encode()
        self._row_sets[version.number] = rows
        self.versions.append(version)

    def _list_base_candidates(self, version: SourceVersion) -> list[SourceVersion]:
        event_versions = [other for other in self.versions if other.table == "events"]
        same_path_versions = [other for other in event_versions if other.path == version.path]
        return [*same_path_versions[-1:], *event_versions[-_RECENT_BASE_COUNT:]]

    def toggle_rows(self, version: SourceVersion, changes: RowSet) -> None:
        """XOR the row set of `version` with `changes`. Versions based on it keep their rows."""
        self._row_sets[version.number] = RowSet.xor(self.get_row_set(version), changes)
        for other in self.versions:
            if version.number in (other.number, other.base_number):
                other.row_delta = RowSet.xor(RowSet.decode(other.row_delta), changes).encode()


def _read_document(path: Path) -> dict[str, Any] | None:
    """Return the JSON object in `path` without its checksum, or None if that does not match."""
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        if document["format"] > FORMAT_VERSION:
            message = f"{path} was written by a newer shop-recsys. Upgrade to open it."
            raise RecsysError(message, code="newer_format", path=path, format=document["format"])
        if needs_import(document):
            raise ImportRequiredError(path.parent)
        checksum = document.pop("checksum")
    except FileNotFoundError, ValueError, LookupError, TypeError:
        return None
    return document if checksum == _compute_checksum(document) else None


def _compute_checksum(document: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())
