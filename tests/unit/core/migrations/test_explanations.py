"""The migration of the metadata of a format 1 explanations file."""

import pytest

from recsys.core.migrations.explanations import migrate_explanation_metadata

FORMAT_1_METADATA = {
    "as_of": "2024-01-02",
    "products": ["rye", "pie"],
    "standing": [0, 3],
    "repeatable": [True, False],
}


def test_migration_nests_main_list():
    metadata = migrate_explanation_metadata(FORMAT_1_METADATA, None)
    expected = {"standing": [0, 3], "repeatable": [True, False], "definition": {}, "groups": {}}
    assert metadata["lists"] == {"recommendations": expected}
    assert (metadata["arm"], metadata["families"]) == ("champion", [0, 1])
    assert metadata["effective_date"] == "2024-01-02"
    assert migrate_explanation_metadata(metadata, {"customer_id": "ann"}) == metadata


@pytest.mark.parametrize(
    ("row", "expected"), [(None, True), ({"held": False}, True), ({"held": True}, False)]
)
def test_migration_reads_holdout_from_row(row, expected):
    assert migrate_explanation_metadata(FORMAT_1_METADATA, row)["is_personal"] is expected
