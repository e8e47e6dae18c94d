"""Convert the metadata of an earlier `explanations.arrow`."""

from typing import Any

from recsys.core.columns import CHAMPION_ARM, MAIN_LIST


def migrate_explanation_metadata(
    metadata: dict[str, Any], row: dict[str, Any] | None
) -> dict[str, Any]:
    """Return `metadata` in the current format, for the customer of `row` if there is one.

    Format 1 described its only list at the top level of the metadata. It had one file for all
    customers, whose column `held` marked the holdout, where there is now a file for each arm.
    """
    metadata = {"effective_date": metadata["as_of"]} | metadata
    if "lists" in metadata:
        return metadata
    migrated = dict(metadata)
    main_list = {key: migrated.pop(key) for key in ("standing", "repeatable")}
    return migrated | {
        "arm": CHAMPION_ARM,
        "is_personal": not (row and row["held"]),
        "passed_over_weight": 0,
        "families": list(range(len(metadata["products"]))),
        "parents": [],
        "has_renamed_ids": True,  # not recorded; True makes the reader resolve every id
        "lists": {MAIN_LIST: main_list | {"definition": {}, "groups": {}}},
    }
