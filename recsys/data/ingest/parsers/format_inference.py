"""Infer the date order and the decimal separator for ambiguous values such as 01/02 and 1,234."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.aliases import LINE_TOTAL, TIME_COLUMNS
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.errors import SettingRequiredError
from recsys.data.ingest.parsers import column_ops, numbers, timestamps
from recsys.data.store.manifest import ParseOptions
from recsys.data.store.schema import METADATA_COLUMNS

# (name of a setting, ambiguous value) -> value of the setting
ResolveFormat = Callable[[str, str], Any]

_AMBIGUITY_MESSAGES = {
    "day_first": "a date may be day-first or month-first, and the other dates do not resolve "
    "this. Set day_first = true or false under [input] in {settings}.",
    "decimal": "a number's separator may mark decimals or thousands, and the other numbers do "
    'not resolve this. Set decimal = "." or "," under [input] in {settings}.',
}
_FORMAT_DETECTORS: dict[str, Callable[[pa.ChunkedArray], set[Any]]] = {
    "day_first": timestamps.detect_date_orders,
    "decimal": numbers.detect_decimal_separators,
}
_COLUMNS_BY_SETTING = {
    "day_first": set(TIME_COLUMNS),
    "decimal": {c.PRICE, LINE_TOTAL, c.QUANTITY, c.RATING, c.DISCOUNT, *c.REVENUE_ADJUSTMENTS},
}


class FormatResolver:
    """A resolver that consults the settings, then the whole file, then the other `files`."""

    def __init__(
        self,
        headers: HeaderMatcher,
        files: list[Any],
        read_file: Callable[[Any], Iterable[pa.Table]],
    ) -> None:
        self._headers = headers
        self._files = files
        self._read_file = read_file
        self._format_cache: dict[tuple[str, Hashable], set[Any]] = {}

    def infer_format(
        self, file: Hashable, parse_options: ParseOptions, setting: str, value: str
    ) -> Any:
        """Return the value of `setting` for `file`, and record it in `parse_options`.

        A format that was inferred from the data takes precedence over later settings. The ambiguous
        `value` is quoted in the error if inference fails.
        """
        if (known_format := self._find_known_format(parse_options, setting)) is not None:
            return known_format
        file_formats = self._detect_file_formats(setting, file)
        selected_format = self._select_format(setting, file_formats, value)
        if file_formats:
            parse_options.inferred_formats[setting] = selected_format
        else:
            parse_options.group_formats[setting] = selected_format
        return selected_format

    def infer_batch_format(
        self, rows: pa.Table, parse_options: ParseOptions, setting: str, value: str
    ) -> Any:
        """Infer `setting` from the `rows` of several files, and raise if they conflict."""
        if (known_format := self._find_known_format(parse_options, setting)) is not None:
            return known_format
        parse_options.group_formats[setting] = self._select_format(
            setting, self._detect_formats(setting, [rows]), value
        )
        return parse_options.group_formats[setting]

    def _find_known_format(self, parse_options: ParseOptions, setting: str) -> Any:
        detected_formats = parse_options.inferred_formats | parse_options.group_formats
        if setting in detected_formats:
            return detected_formats[setting]
        configured_format = getattr(self._headers.settings, setting)
        if configured_format is not None:
            parse_options.configured_formats[setting] = configured_format
        return parse_options.configured_formats.get(setting)

    def _select_format(self, setting: str, detected_formats: set[Any], value: str) -> Any:
        candidates = detected_formats or set().union(
            *(self._detect_file_formats(setting, file) for file in self._files)
        )
        if len(candidates) != 1:
            raise SettingRequiredError(
                _AMBIGUITY_MESSAGES[setting],
                f"The value is {value!r}.",
                code="ambiguous_format",
                setting=f"input.{setting}",
            )
        return next(iter(candidates))

    def _detect_file_formats(self, setting: str, file: Hashable) -> set[Any]:
        if (setting, file) not in self._format_cache:
            self._format_cache[setting, file] = self._detect_formats(setting, self._read_file(file))
        return self._format_cache[setting, file]

    def _detect_formats(self, setting: str, tables: Iterable[pa.Table]) -> set[Any]:
        columns = self._iter_text_columns(tables, _COLUMNS_BY_SETTING[setting])
        return set().union(*map(_FORMAT_DETECTORS[setting], columns))

    def _iter_text_columns(
        self, tables: Iterable[pa.Table], native_names: set[str]
    ) -> Iterator[pa.ChunkedArray]:
        """Yield the text columns in `native_names` for events, or all but the id for attributes."""
        for rows in tables:
            native_by_header = {
                header: name for name, header in self._headers.match(rows.column_names).items()
            }
            for header, column in zip(rows.column_names, rows.columns, strict=True):
                native_name = native_by_header.get(header)
                if self._headers.table == "events":
                    is_relevant = native_name in native_names
                else:
                    is_key = native_name in c.KEY_COLUMNS.values()
                    is_relevant = not is_key and header not in METADATA_COLUMNS
                if is_relevant and column.type == pa.string():
                    yield column_ops.clean_text(column)
