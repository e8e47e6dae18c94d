"""The base of every table of settings."""

import re

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """An immutable table of settings that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    def __hash__(self) -> int:
        return hash(repr(self))  # pydantic's hash fails on list fields


def validate_name(name: str) -> str:
    """Validate a list, arm or experiment `name`, which is used in table names, paths and URLs."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name):
        raise ValueError(
            f"the name {name!r} must start with a letter and have at most 30 lowercase letters, "
            "digits and underscores"
        )
    return name
