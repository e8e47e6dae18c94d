"""Match a file's headers to the native columns."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from recsys.core import columns as c
from recsys.core.errors import InputError, SettingsError
from recsys.core.settings.schema import InputSettings
from recsys.data.ingest.column_mapping.aliases import HEADER_ALIASES, TIME_COLUMNS
from recsys.data.ingest.errors import SettingRequiredError

MAX_HEADER_SEARCH_LINES = 50  # the number of leading lines in which the header row is sought

_DATA_VALUE_PATTERN = re.compile(r"\d[\d.,:/TZ+ -]*|[^\s@]+@\S+")  # a number, a time or an address
_MAX_HEADERS_IN_ERROR = 60
MAPPING_SETTING_NAMES = {
    "events": "columns",
    "products": "product_columns",
    "customers": "customer_columns",
    "stock": "stock_columns",
}


@lru_cache(4096)
def normalize_header(name: str) -> str:
    """Return `name` in lower case, without accents, spaces or punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKD", name.replace("º", "")).casefold())


class MissingColumnsError(SettingRequiredError):
    """A file lacks required columns, which the settings can map."""

    def __init__(self, section: str, missing: list[str], names: list[str]) -> None:
        self.section = section
        self.missing_columns = missing
        source_headers = [name for name in names if not name.startswith("__")]
        header_list = ", ".join(repr(name[:40]) for name in source_headers[:_MAX_HEADERS_IN_ERROR])
        keys = ", ".join(f'{name} = "..."' for name in missing)
        alternative = ""
        if section == "input.columns" and c.CUSTOMER_ID in missing:
            alternative = ' If it has no customers, name its order_id, or set customer_id = "".'
        super().__init__(
            f"found no {' and no '.join(missing)} column. "
            f"Name {'them' if missing[1:] else 'it'} in {{settings}} under [{section}] as {keys}."
            + alternative,
            f"Its header has {header_list}.",
            code="missing_columns",
            setting=section,
            columns=missing,
        )


class HeaderScore(NamedTuple):
    """A sort key for candidate header rows. The greatest is the most likely header."""

    is_complete: bool
    has_several_names: bool
    has_no_values: bool
    match_count: int


@dataclass(frozen=True)
class HeaderMatcher:
    """A matcher of headers to the native columns of `table`, by `settings` and by aliases."""

    table: c.TableName
    settings: InputSettings
    previous_mapping: dict[str, str] = field(default_factory=dict)  # from the file's first read

    def __post_init__(self) -> None:
        if unknown_keys := set(self.configured_mapping) - set(HEADER_ALIASES[self.table]):
            valid_keys = ", ".join(HEADER_ALIASES[self.table])
            raise SettingsError(
                f"{self._settings_section} has the unknown key {min(unknown_keys)!r}. "
                f"The valid keys are {valid_keys}.",
                code="unknown_column",
                setting=self._settings_section,
                column=min(unknown_keys),
            )

    @property
    def configured_mapping(self) -> dict[str, str]:
        return dict(getattr(self.settings, MAPPING_SETTING_NAMES[self.table]))

    def match(self, names: list[str]) -> dict[str, str]:
        """Return the header in `names` for each native column that has one.

        The settings take precedence over the aliases. An empty setting leaves a column unmapped.
        """
        configured_items = tuple(self.configured_mapping.items())
        previous_items = tuple(self.previous_mapping.items())
        return dict(_match_names(self.table, tuple(names), configured_items, previous_items))

    def score_header(self, names: list[str]) -> HeaderScore:
        mapping = self.match(names)
        has_values = any(map(_DATA_VALUE_PATTERN.fullmatch, names))
        return HeaderScore(
            is_complete=not self._list_missing_columns(mapping),
            has_several_names=len(set(names)) > 1,
            has_no_values=not has_values,
            match_count=len(mapping),
        )

    def check_duplicate_columns(self, names: list[str]) -> None:
        """Raise InputError if a mapped header occurs more than once in `names`."""
        counts = Counter(map(normalize_header, names))
        for native_name, name in self.match(names).items():
            if counts[normalize_header(name)] > 1:
                raise InputError(
                    f"it has more than one column for {native_name}.",
                    f"See {name!r}.",
                    code="duplicate_column",
                    column=native_name,
                )

    def require_columns(self, names: list[str]) -> dict[str, str]:
        """Return the result of `match`, or raise if a column is duplicated or missing."""
        self.check_duplicate_columns(names)
        mapping = self.match(names)
        if not (missing := self._list_missing_columns(mapping)):
            return mapping
        if any(map(_DATA_VALUE_PATTERN.fullmatch, names)) and len(mapping) < 2:
            raise InputError(
                "it has no header row, as its first line holds values. "
                f"Add a line that names the columns, among them {', '.join(missing)}.",
                code="missing_header",
                columns=missing,
            )
        raise MissingColumnsError(self._settings_section, missing, names)

    def _list_missing_columns(self, mapping: dict[str, str]) -> list[str]:
        if self.table != "events":
            keys = [c.KEY_COLUMNS[self.table]]
            if self.table == "stock":
                keys.append(c.STOCK)
            return [
                key for key in keys if key not in mapping and not _has_name_as_key(key, mapping)
            ]
        # A till's export has orders and no customers. With neither, nothing links two events.
        is_customer_id_disabled = "" in (
            self.configured_mapping.get(c.CUSTOMER_ID),
            self.previous_mapping.get(c.CUSTOMER_ID),
        )
        has_group_key = c.ORDER_ID in mapping or c.VISITOR_ID in mapping
        required_columns = [] if has_time_column(mapping) else [c.TIMESTAMP]
        required_columns.append(c.PRODUCT_ID)
        if not (has_group_key or is_customer_id_disabled):
            required_columns.append(c.CUSTOMER_ID)
        return [name for name in required_columns if name not in mapping]

    @property
    def _settings_section(self) -> str:
        return f"input.{MAPPING_SETTING_NAMES[self.table]}"


type _MappingItems = tuple[tuple[str, str], ...]


@lru_cache(64)
def _match_names(
    table: c.TableName,
    names: tuple[str, ...],
    configured_items: _MappingItems,
    previous_items: _MappingItems,
) -> dict[str, str]:
    unmatched_headers = {normalize_header(name): name for name in names if normalize_header(name)}
    mapping = {}
    settings = dict(configured_items)
    candidates = [(native_name, [normalize_header(name)]) for native_name, name in configured_items]
    # Files with the old headers must stay readable after the settings change for new headers.
    fallbacks = [(native_name, [normalize_header(name)]) for native_name, name in previous_items]
    candidates += [pair for pair in fallbacks if pair[0] in settings]
    candidates += [
        (native_name, aliases.split()) for native_name, aliases in HEADER_ALIASES[table].items()
    ]
    for native_name, aliases in candidates + fallbacks:
        alias = next(filter(unmatched_headers.__contains__, aliases), None)
        if alias and native_name not in mapping and settings.get(native_name) != "":
            mapping[native_name] = unmatched_headers.pop(alias)
    return mapping


def has_time_column(mapping: dict[str, str]) -> bool:
    return not mapping.keys().isdisjoint(TIME_COLUMNS)


def _has_name_as_key(key: str, mapping: dict[str, str]) -> bool:
    """Return True if the product name can serve as `key`, as in a catalogue without ids."""
    return key == c.PRODUCT_ID and c.NAME in mapping
