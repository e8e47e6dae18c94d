"""Convert a manifest of store format 4, whose fields had other names, to format 5."""

from typing import Any

from recsys.core.migrations.field_renames import rename_fields

_MANIFEST_FIELDS = {
    "commits": "commit_count",
    "days": "partitions",
    "derived_with": "settings_digest",
    "forgotten": "tombstone_digests",
    "forgotten_lengths": "tombstone_key_lengths",
    "forgotten_spellings": "tombstone_normalizations",
    "forgotten_under": "tombstone_headers",
    "kept": "raw_files",
    "merged": "merged_numbers",
    "next_row": "next_row_id",
    "parsed_in": "parsed_time_zone",
    "seen": "file_digests",
}
_VERSION_FIELDS = {
    "base": "base_number",
    "batch": "commit_number",
    "cursor": "next_cursor",
    "delta": "row_delta",
    "digest_of": "digest_scope",
    "has_whole_orders": "has_complete_orders",
    "in_force_from": "valid_from",
    "in_use": "live_row_count",
    "ingested": "ingested_at",
    "is_repeat": "is_unchanged",
    "key": "merge_key",
    "kinds": "event_kinds",
    "mode": "merge_mode",
    "quarantined": "quarantined_count",
    "reading": "parse_options",
    "rows": "row_count",
    "since": "start_cursor",
    "withdrawn": "is_withdrawn",
    "written": "modified_at",
}
_PARSE_OPTION_FIELDS = {
    "assumed": "configured_formats",
    "borrowed": "group_formats",
    "columns": "column_mapping",
    "inferred": "inferred_formats",
    "settings": "settings_digest",
}
_SPAN_FIELDS = {"first": "min_time", "last": "max_time"}
_PREMERGE_FIELDS = {"active_versions": "active_version_numbers", "end_row": "end_row_id"}
_RAW_FILE_FIELDS = {"layout": "schema_digest", "newest": "max_version_number", "rows": "row_count"}
_PARTITION_FIELDS = {
    "last": "last_event_at",
    "last_undone": "last_reversed_at",
    "rows": "row_count",
    "visits": "visit_count",
}


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return `manifest` with the field names of format 5."""
    upgraded = rename_fields(manifest, _MANIFEST_FIELDS)
    upgraded["format"] = 5
    if versions := upgraded.get("versions"):
        upgraded["versions"] = list(map(_upgrade_version, versions))
    if raw_files := upgraded.get("raw_files"):
        upgraded["raw_files"] = [rename_fields(file, _RAW_FILE_FIELDS) for file in raw_files]
    if partitions := upgraded.get("partitions"):
        upgraded["partitions"] = {
            day: rename_fields(partition, _PARTITION_FIELDS)
            for day, partition in partitions.items()
        }
    if upgraded.get("premerge"):
        upgraded["premerge"] = rename_fields(upgraded["premerge"], _PREMERGE_FIELDS)
    return upgraded


def _upgrade_version(version: dict[str, Any]) -> dict[str, Any]:
    upgraded = rename_fields(version, _VERSION_FIELDS)
    for name, new_names in (("parse_options", _PARSE_OPTION_FIELDS), ("span", _SPAN_FIELDS)):
        if upgraded.get(name):
            upgraded[name] = rename_fields(upgraded[name], new_names)
    return upgraded
