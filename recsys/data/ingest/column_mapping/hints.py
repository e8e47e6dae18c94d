"""Report optional columns that no file has, and suggest unmapped headers for them."""

import re
from collections.abc import Iterator

from recsys.core import columns as c
from recsys.core.settings.schema import InputSettings
from recsys.data.ingest.column_mapping.aliases import HEADER_ALIASES, LINE_TOTAL
from recsys.data.ingest.column_mapping.matcher import (
    MAPPING_SETTING_NAMES,
    HeaderMatcher,
    normalize_header,
)

_MAX_SUGGESTED_HEADERS = 5
# For each native column, the tables that may have it and a pattern for its likely headers.
_HINTS: dict[str, tuple[tuple[c.TableName, ...], str]] = {
    c.CUSTOMER_ID: (("events",), "custom|client|buyer|user|member|mail|partner|account|kund|phone"),
    c.NAME: (("products", "events"), "name$|title|desc|label|(product|item|article)$"),
    c.PRICE: (("products", "events"), "price|cost|amount|value|total|sold|preis|prix|precio"),
    c.CATEGORY: (("products",), "categ|type|group|dep|class|collection|famil|section|genre"),
}


def describe_missing_columns(columns: dict[c.TableName, dict[str, str | None]]) -> Iterator[str]:
    """Yield a message for each missing optional column. The messages quote headers.

    `columns` maps each table's headers to their native names.
    """
    for native_name, (tables, pattern) in _HINTS.items():
        mappings = {table: columns[table] for table in tables if table in columns}
        mapped_names = {name for mapping in mappings.values() for name in mapping.values()}
        if native_name in mapped_names or (native_name == c.PRICE and LINE_TOTAL in mapped_names):
            continue
        message = f"No {native_name} column was found."
        for table, mapping in mappings.items():
            unmapped_headers = [
                header for header, name in mapping.items() if name not in HEADER_ALIASES[table]
            ]
            similar_headers = [
                header
                for header in unmapped_headers
                if re.search(pattern, normalize_header(header))
            ]
            if similar_headers:
                suggestions = similar_headers[:_MAX_SUGGESTED_HEADERS]
                message += f" {_format_mapping_hint(table, native_name, suggestions)}"
        yield message if mappings else f"{message} It would come from a products file."


def _format_mapping_hint(table: c.TableName, native_name: str, headers: list[str]) -> str:
    if (table, native_name) == ("events", c.PRICE):
        native_name = f"{native_name}, or if it is for all units as {LINE_TOTAL},"
    choices = " or ".join(map(repr, headers))
    section = f"input.{MAPPING_SETTING_NAMES[table]}"
    return f"If it is {choices}, name that as {native_name} under [{section}]."


def describe_unused_mappings(
    columns: dict[c.TableName, dict[str, str | None]], settings: InputSettings
) -> Iterator[str]:
    """Yield a message for each header that `settings` map and that no file has."""
    for table, mapping in columns.items():
        headers = {"", *map(normalize_header, mapping)}
        for native_name, header in HeaderMatcher(table, settings).configured_mapping.items():
            if normalize_header(header) not in headers:
                setting = f"input.{MAPPING_SETTING_NAMES[table]}.{native_name}"
                yield f"{setting} is {header!r}, which no file has."
