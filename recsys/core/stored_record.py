"""The base of the records that a workspace stores as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recsys.core.errors import StoredFieldsError


class StoredRecord(BaseModel):
    """A record that rejects unknown fields, so that renaming one cannot drop stored data."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        """Validate `fields`. Raise StoredFieldsError if one is unknown, ValueError if invalid."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            unknown = {
                ".".join(map(str, failure["loc"]))
                for failure in error.errors()
                if failure["type"] == "extra_forbidden"
            }
            if unknown:
                raise StoredFieldsError(cls.__name__, unknown=unknown) from None
            raise
