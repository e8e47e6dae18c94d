"""Declare how a vendor's export is recognised, and the SQL expressions for its native columns.

In an expression, `{Created at}` is the text of that column, or NULL if the file lacks it.
`{Handle|URL handle}` is the first alternative that the file has, `{line_item_*}` the list of the
numbered columns, and `{Price**}` the list of the columns with that prefix. `{has Status}` is true
if the file has that column. Lists and objects are passed as JSON.
"""

import re
from dataclasses import dataclass, field

from recsys.core import columns as c
from recsys.core.settings.merge import MergeKey, MergeMode
from recsys.data.ingest.column_mapping.matcher import normalize_header

PLACEHOLDER_PATTERN = re.compile(r"""\{(has )?([^\W\d][^{}"']*)\}""")


@dataclass(frozen=True)
class RecordLookup:
    """A self-join on records: `lookup_value` is `value` of the last record whose `key` is `by`."""

    key: str
    value: str
    by: str


@dataclass(frozen=True)
class VendorMapping:
    """The mapping of an export that needs more than renamed columns.

    Attributes
    ----------
    signature_headers : the headers that identify the export, separated by commas.
    columns : the expression for each native column.
    table : the table that the export belongs to.
    steps : named expressions on a record, which later expressions may use.
    lookup : a value from another record.
    items : a list expression. A record gives one row for each `item`, whose 1-based position is
        `item_number`. If the list is empty, it gives one row where `item` is NULL.
    skip : true for a record that is not a product interaction, or not a product.
    unique_key : a record is also skipped if an earlier one has the same non-null value of this.
    passthrough_sql : the expression for each passed-through column, in terms of `raw_value`.
    accept_malformed : true for a record that is valid despite a row error. It may use `is_short`,
        which is true if the record has fewer fields than the header.
    unpivot_except : headers, separated by commas. Each other column gives an `item`, which has
        its `name` and its `value`.
    has_trailer : the file ends with a line that is not a row, so its last row is never truncated.
    merge_mode, merge_key : how its versions are merged, unless `input.merge` overrides them.
    """

    signature_headers: str
    columns: dict[str, str]
    table: c.TableName = "events"
    steps: dict[str, str] = field(default_factory=dict)
    lookup: RecordLookup | None = None
    items: str | None = None
    skip: str = "false"
    unique_key: str | None = None
    passthrough_sql: str = "raw_value"
    accept_malformed: str = "false"
    unpivot_except: str | None = None
    has_trailer: bool = False
    merge_mode: MergeMode = "upsert"
    merge_key: MergeKey = "order"

    def match_headers(self, normalized_headers: frozenset[str]) -> bool:
        """Return True if `normalized_headers` has an alternative of every signature header."""
        return all(
            not normalized_headers.isdisjoint(map(normalize_header, alternatives.split("|")))
            for alternatives in self.signature_headers.split(",")
        )

    @property
    def referenced_headers(self) -> list[str]:
        """The headers that the mapping's placeholders refer to."""
        placeholders = PLACEHOLDER_PATTERN.findall(repr(self))
        return list(dict.fromkeys(name for _, names in placeholders for name in names.split("|")))


def resolve_placeholder(placeholder: str, names: list[str]) -> list[str]:
    """Return the headers in `names` that `placeholder`, without its braces, refers to."""
    if placeholder.endswith("*"):
        pattern = normalize_header(placeholder) + (".*" if placeholder.endswith("**") else r"\d+")
        return [name for name in names if re.fullmatch(pattern, normalize_header(name))]
    by_normalized = {normalize_header(name): name for name in reversed(names)}
    alternatives = map(normalize_header, placeholder.split("|"))
    matching_headers = [by_normalized[name] for name in alternatives if name in by_normalized]
    return matching_headers[:1]


def build_json_struct_sql(text: str, keys: str) -> str:
    """Return SQL that parses the JSON object `text` as a struct of the space-separated `keys`."""
    return f"try(from_json({text}, '{_format_json_structure(keys)}'))"


def build_json_list_sql(text: str, keys: str) -> str:
    """Return SQL that parses the JSON array `text` as a list of structs with the fields `keys`."""
    return f"try(from_json({text}, '[{_format_json_structure(keys)}]'))"


def _format_json_structure(keys: str) -> str:
    return "{" + ", ".join(f'"{key}": "VARCHAR"' for key in keys.split()) + "}"


def build_utc_time_sql(time: str) -> str:
    """Return SQL that marks the timestamp `time` as UTC, unless it has an offset."""
    return rf"regexp_replace({time}, '( \d\d?:\d\d:[\d.]+|T[\d:.]+)$', '\1Z')"


def build_case_sql(expression: str, replacements: dict[str, str]) -> str:
    """Return SQL that maps the values of `expression` by `replacements`, and others to NULL."""
    cases = " ".join(
        f"WHEN '{vendor_value}' THEN '{native_value}'"
        for vendor_value, native_value in replacements.items()
    )
    return f"CASE {expression} {cases} END"
