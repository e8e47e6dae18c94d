import json

import pytest

from recsys.core.errors import CorruptFileError
from recsys.data.store import manifest as schema
from recsys.data.store.manifest import (
    BACKUP_FILE_NAME,
    MANIFEST_FILE_NAME,
    ImportRequiredError,
    Manifest,
    ManifestSchemaError,
)
from support.corrupt_files import write_manifest

REQUIRED = "required"
FILE_FIELDS = {"name": REQUIRED, "checksum": REQUIRED, "row_count": REQUIRED}
PARSE_OPTION_FIELDS = {
    "settings_digest": "",
    "column_mapping": {},
    "event_names": {},
    "configured_formats": {},
    "inferred_formats": {},
    "group_formats": {},
}
# The fields of format 5. A manifest omits default values, so they are part of the format.
# To change a name or a default, raise FORMAT_VERSION and add a migration.
STORED_FIELDS = {
    "Manifest": {
        "format": REQUIRED,
        "salt": REQUIRED,
        "commit_count": 0,
        "next_row_id": 0,
        "versions": [],
        "raw_files": [],
        "tombstone_digests": set(),
        "tombstone_normalizations": set(),
        "tombstone_headers": set(),
        "tombstone_key_lengths": set(),
        "pending_erasure": set(),
        "parsed_time_zone": None,
        "obsolete_directories": [],
        "premerge": None,
        "settings_digest": "",
        "partitions": {},
        "merged_numbers": [],
        "file_digests": {},
    },
    "SourceVersion": {
        "number": REQUIRED,
        "table": REQUIRED,
        "path": REQUIRED,
        "digest": REQUIRED,
        "digest_scope": "content",
        "modified_at": None,
        "ingested_at": None,
        "parse_options": schema.ParseOptions(),
        "row_count": 0,
        "quarantined_count": 0,
        "is_withdrawn": False,
        "base_number": None,
        "row_delta": "",
        "is_query": False,
        "start_cursor": None,
        "next_cursor": None,
        "has_complete_orders": False,
        "is_premerged": False,
        "commit_number": 0,
        "merge_mode": "upsert",
        "merge_key": "line",
        "has_row_ids": False,
        "event_kinds": [],
        "valid_from": None,
        "is_unchanged": False,
        "span": None,
        "live_row_count": 0,
    },
    "PremergeRecord": {
        "active_version_numbers": REQUIRED,
        "end_row_id": REQUIRED,
        "dropped_rows": None,
    },
    "ParseOptions": PARSE_OPTION_FIELDS,
    "TimeSpan": dict.fromkeys(["min_time", "start", "end", "max_time"], REQUIRED),
    "RawFileRecord": FILE_FIELDS
    | {"table": REQUIRED, "schema_digest": REQUIRED, "max_version_number": None},
    "PartitionRecord": FILE_FIELDS
    | {"visit_count": 0, "last_event_at": None, "last_reversed_at": None, "has_orders": False},
}


def build_document():
    file_record = {"name": "file.parquet", "checksum": 1, "row_count": 1}
    version = {"number": 1, "table": "events", "path": "log.csv", "digest": "d"}
    span = dict.fromkeys(STORED_FIELDS["TimeSpan"], "2024-01-01T00:00:00")
    return {
        "format": 5,
        "salt": "s",
        "versions": [version | {"parse_options": {"settings_digest": "x"}, "span": span}],
        "raw_files": [file_record | {"table": "events", "schema_digest": 0}],
        "partitions": {"2024-01-01": dict(file_record)},
    }


def build_earlier_document(format_version):
    """Return `build_document()` with the field names of formats 2 to 4."""
    file_record = {"name": "file.parquet", "checksum": 1, "rows": 1}
    version = {"number": 1, "table": "events", "path": "log.csv", "digest": "d"}
    span = dict.fromkeys(["first", "start", "end", "last"], "2024-01-01T00:00:00")
    return {
        "format": format_version,
        "salt": "s",
        "versions": [version | {"reading": {"settings": "x"}, "span": span}],
        "kept": [file_record | {"table": "events", "layout": 0}],
        "days": {"2024-01-01": dict(file_record)},
    }


def load_rejected_fields(directory, document):
    """Return the fields of `document` that `Manifest.load` rejects, despite a valid backup."""
    write_manifest(directory / MANIFEST_FILE_NAME, document)
    write_manifest(directory / BACKUP_FILE_NAME, build_document())
    with pytest.raises(ManifestSchemaError) as raised:
        Manifest.load(directory)
    assert raised.value.path == directory / MANIFEST_FILE_NAME
    return raised.value.values["fields"]


@pytest.mark.parametrize("class_name", STORED_FIELDS)
def test_stored_fields_are_pinned(class_name):
    fields = getattr(schema, class_name).model_fields
    actual = {
        field.alias or name: REQUIRED if field.is_required() else field.default
        for name, field in fields.items()
    }
    assert (schema.FORMAT_VERSION, actual) == (5, STORED_FIELDS[class_name])


def test_manifest_round_trips(tmp_path):
    Manifest.model_validate(build_document()).save(tmp_path)
    document = json.loads((tmp_path / MANIFEST_FILE_NAME).read_text())
    del document["checksum"]
    assert document == build_document()
    assert Manifest.load(tmp_path) == Manifest.model_validate(document)


def test_load_renames_format_4_fields(tmp_path):
    write_manifest(tmp_path / MANIFEST_FILE_NAME, build_earlier_document(4))
    assert Manifest.load(tmp_path) == Manifest.model_validate(build_document())


@pytest.mark.parametrize("format_version", [2, 3, 4])
@pytest.mark.parametrize(
    ("keys", "expected_field"),
    [
        ((), "unknown"),
        (("versions", 0), "versions.0.unknown"),
        (("versions", 0, "reading"), "versions.0.parse_options.unknown"),
        (("versions", 0, "span"), "versions.0.span.unknown"),
        (("kept", 0), "raw_files.0.unknown"),
        (("days", "2024-01-01"), "partitions.2024-01-01.unknown"),
    ],
)
def test_load_rejects_unknown_field(tmp_path, keys, expected_field, format_version):
    document = parent = build_earlier_document(format_version)
    for key in keys:
        parent = parent[key]
    parent["unknown"] = 1
    assert load_rejected_fields(tmp_path, document) == [expected_field]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"salt": None}, "salt"),
        ({"blocks": None}, "blocks"),
        ({"tombstone_digests": ["digest"]}, ""),
        ({"tombstone_normalizations": ["unknown"]}, "tombstone_normalizations.0"),
        ({"obsolete_directories": ["../exports"]}, "obsolete_directories.0"),
    ],
)
def test_load_rejects_invalid_value(tmp_path, changes, field):
    assert load_rejected_fields(tmp_path, build_document() | changes) == [field]


def test_checksum_mismatch_loads_backup(tmp_path):
    (tmp_path / MANIFEST_FILE_NAME).write_text(
        json.dumps(build_document() | {"unknown": 1, "checksum": 0})
    )
    with pytest.raises(CorruptFileError):
        Manifest.load(tmp_path)
    write_manifest(tmp_path / BACKUP_FILE_NAME, build_document())
    assert Manifest.load(tmp_path).is_from_backup


def test_load_requires_import_of_format_1(tmp_path):
    (tmp_path / MANIFEST_FILE_NAME).write_text('{"format": 1}')
    with pytest.raises(ImportRequiredError):
        Manifest.load(tmp_path)
