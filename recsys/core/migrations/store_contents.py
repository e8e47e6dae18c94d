"""The contents of a store as plain data, independent of any layout on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa

from recsys.core.columns import AttributeTableName

VERSION_NUMBER = "version_number"
REVERSED_AT = "undone_at"  # when the purchase was cancelled or refunded


class DatedTable(NamedTuple):
    table_name: AttributeTableName
    valid_from: date
    rows: pa.Table


@dataclass(frozen=True)
class StoreContents:
    """A store's contents. The iterators read from disk lazily, so memory stays bounded."""

    manifest_fields: dict[str, Any]
    event_versions: list[dict[str, Any]]  # the fields of each version, oldest first
    # The native columns with times in UTC, and the currency, REVERSED_AT and VERSION_NUMBER.
    events: Iterator[pa.Table]
    attribute_tables: Iterator[DatedTable]  # each table's oldest first
