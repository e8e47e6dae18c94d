"""Convert pydantic's validation errors to messages about settings."""

import difflib
from typing import Any

from pydantic import ValidationError

from recsys.core.errors import SettingsError
from recsys.core.settings.base import Section

# Prefixes of the error types whose value is quoted. Any other value could be a secret URL.
_QUOTED_ERROR_TYPES = ("bool_", "date_", "float_", "greater_", "int_", "less_", "literal_")


def to_settings_error(error: ValidationError, *section: str, origin: str = "") -> SettingsError:
    """Convert `error`. `section` is the path of the validated table, and `origin` its file."""
    keys = []
    descriptions = []
    for failure in error.errors():
        key = ".".join(map(str, section + failure["loc"]))
        keys.append(key)
        description = _describe_failure(failure)
        descriptions.append(f"{key}: {description}" if key else description)
    subject = f"Bad setting in {origin}" if origin else "Bad setting"
    return SettingsError(
        f"{subject}. {'; '.join(descriptions)}",
        code=error.errors()[0]["type"],
        setting=keys[0] or None,
        settings=keys,
    )


def _describe_failure(failure: Any) -> str:
    error_type = failure["type"]
    if error_type == "value_error":
        return str(failure["ctx"]["error"])
    if error_type == "extra_forbidden":
        return _describe_unknown_key(str(failure["loc"][-1]))
    if error_type == "zoneinfo_str":
        return f"{failure['msg']}. Use an IANA name, such as Europe/London"
    requirement: str = failure["msg"].replace("Input should", "it must").partition(", unable")[0]
    if error_type.startswith(_QUOTED_ERROR_TYPES) and isinstance(
        failure["input"], str | int | float
    ):
        return f"{requirement}, not {failure['input']!r}"
    return requirement


def _describe_unknown_key(key: str) -> str:
    sections = Section.__subclasses__()
    sections += [child for section in sections for child in section.__subclasses__()]
    known_keys = {name for section in sections for name in section.model_fields}
    if key in known_keys:
        return (
            "this key belongs in another table, or above the first [table] if it is a top-level key"
        )
    suggestions = difflib.get_close_matches(key, known_keys, 1, cutoff=0.7)
    return "there is no such key" + "".join(f" here. Is it {name}?" for name in suggestions)
