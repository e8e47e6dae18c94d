"""Rename the keys of a stored JSON object."""

from collections.abc import Mapping
from typing import Any


def rename_fields(record: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    """Return `record` with each key that `new_names` lists replaced by its new name."""
    return {new_names.get(name, name): value for name, value in record.items()}
