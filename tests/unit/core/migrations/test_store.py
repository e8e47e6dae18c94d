from copy import deepcopy

import pytest

from recsys.core.migrations.store import upgrade_manifest


def test_upgrade_drops_only_blocks():
    manifest = {"format": 2, "blocks": {"name": "events/blocks.parquet"}, "unknown": 1}
    original = deepcopy(manifest)
    expected = {"format": 5, "unknown": 1, "obsolete_directories": ["commit-*"]}
    assert upgrade_manifest(manifest) == expected
    assert manifest == original
    assert upgrade_manifest(expected) == expected


@pytest.mark.parametrize(
    ("version", "expected_fields"),
    [
        ({"table": "events"}, {"is_premerged": True, "digest_scope": "file"}),
        (
            {"table": "events", "reading": {"settings": "digest"}},
            {"is_premerged": True, "parse_options": {"settings_digest": "digest"}},
        ),
        ({"table": "products"}, {}),
    ],
)
def test_upgrade_marks_imported_versions(version, expected_fields):
    manifest = upgrade_manifest({"format": 2, "versions": [version]})
    assert manifest["versions"] == [{"table": version["table"]} | expected_fields]


def test_upgrade_lists_tombstone_normalizations():
    manifest = upgrade_manifest({"format": 2, "forgotten": ["digest"]})
    assert set(manifest["tombstone_normalizations"]) == {"verbatim", "nfc", "canonical"}
