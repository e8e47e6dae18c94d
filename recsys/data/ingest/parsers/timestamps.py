"""Parse timestamps in common export formats, and convert them to UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.ingest.parsers.column_ops import list_distinct, map_distinct, parse_ids

_TIMESTAMP_PARTS_PATTERN = (
    r"(?i)^(?P<date>.*?)(?:(?:T|,? +(?:at )?)(?P<clock>\d{1,2}:\d\d(?::\d\d)?)"
    r"(?P<fraction>[.,]\d+)?"
    r"[\s\x{202f}]*(?P<half>[AP]M)? *(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)?)?$"
)
# 202401011230 and 20240101T123000Z. As Unix timestamps, they would fall in 1976 or in 2611.
_COMPACT_TIMESTAMP_PATTERN = (
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)[T _]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z|[+-][\d:]+)?$"
)
_DATE_AND_TIME_PATTERN = r"^[\d./-]{6,10} \d\d?:\d\d(:\d\d)?( [AP]M)?$"
_NUMERIC_DATE_PATTERN = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)")
_WEEKDAY_OR_ORDINAL_PATTERN = re.compile(
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)"
)
_UNAMBIGUOUS_DATE_FORMATS = [
    "%Y %m %d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b %y",
    "%Y %b %d",
]
_UNAMBIGUOUS_DATE_FORMATS += ["%b %d %y"]
_SPREADSHEET_EPOCH_DAYS = 25_569
_TIMESTAMP_TYPE = pa.timestamp("us")


def parse_timestamps(
    column: pa.ChunkedArray, time_zone: ZoneInfo, resolve_day_first: Callable[[str], bool]
) -> pa.ChunkedArray:
    """Parse `column` into UTC timestamps, with null for unparsable values.

    A time with no UTC offset is in `time_zone`. `resolve_day_first` is called for ambiguous dates.
    """
    if pa.types.is_timestamp(column.type):
        instants = column.cast(_TIMESTAMP_TYPE, safe=False)
        return instants if column.type.tz else _convert_to_utc(instants, time_zone)
    for data_type in (_TIMESTAMP_TYPE, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column[:1].cast(data_type)  # a failing cast is slow, so try one value first
            return parse_timestamps(column.cast(data_type), time_zone, resolve_day_first)
    if (
        column.type == pa.string()
        and pc.all(pc.match_substring_regex(column, _DATE_AND_TIME_PATTERN)).as_py()
    ):
        return _parse_date_and_time(column, time_zone, resolve_day_first)
    column = pc.replace_substring_regex(
        parse_ids(column), _COMPACT_TIMESTAMP_PATTERN, r"\1-\2-\3 \4:\5:\6\7"
    )
    column = pc.replace_substring_regex(column, r"(:\d\d):($|[Z+-])", r"\1\2")  # had no seconds
    is_numeric = pc.match_substring_regex(column, r"^(\d{5}|\d{9,19})(\.\d+)?$|^\d\.\d+e\+\d+$")
    numeric_values = pc.if_else(is_numeric, column, None).cast(pa.float64())
    numeric_timestamps = _parse_numeric_timestamps(numeric_values, time_zone)
    text_values = pc.if_else(is_numeric, None, column)
    text_timestamps = _parse_text_timestamps(text_values, time_zone, resolve_day_first)
    return pc.coalesce(numeric_timestamps, text_timestamps)


def detect_date_orders(column: pa.ChunkedArray) -> set[bool]:
    """Return a set with True if a date must be day-first, and False if one must be month-first."""
    if column.type != pa.string():
        return set()
    if pc.all(pc.match_substring_regex(column, _DATE_AND_TIME_PATTERN)).as_py():
        dates = list_distinct(pc.list_element(pc.split_pattern(column, " ", max_splits=1), 0))
    else:
        timestamp_parts = pc.extract_regex(column, _TIMESTAMP_PARTS_PATTERN)
        dates = list_distinct(pc.struct_field(timestamp_parts, "date"))
    return {
        is_day_first
        for candidates in map(_parse_date_candidates, dates)
        if len(candidates) == 1
        for is_day_first in candidates
    }


def _convert_to_utc(local_times: pa.ChunkedArray, time_zone: ZoneInfo) -> pa.ChunkedArray:
    if time_zone.key == "UTC":
        return local_times
    zoned = pc.assume_timezone(
        local_times, time_zone.key, ambiguous="earliest", nonexistent="latest"
    )
    return zoned.cast(_TIMESTAMP_TYPE)


def _parse_numeric_timestamps(values: pa.ChunkedArray, time_zone: ZoneInfo) -> pa.ChunkedArray:
    """Parse Unix times (seconds to nanoseconds) and spreadsheet serial days, by their magnitude."""
    scale = pa.scalar(1e-3)
    for upper_bound, microseconds in ((1e17, 1.0), (1e14, 1e3), (1e11, 1e6)):
        scale = pc.if_else(pc.less(values, upper_bound), microseconds, scale)
    unix_microseconds = pc.round(pc.multiply(values, scale)).cast(pa.int64(), safe=False)
    instants = unix_microseconds.cast(_TIMESTAMP_TYPE)
    is_days = pc.less(values, 1e5)
    days = pc.subtract(pc.if_else(is_days, values, None), _SPREADSHEET_EPOCH_DAYS)
    local_times = pc.round(pc.multiply(days, 86_400)).cast(pa.int64()).cast(pa.timestamp("s"))
    utc_times = _convert_to_utc(local_times.cast(_TIMESTAMP_TYPE), time_zone)
    return pc.if_else(is_days, utc_times, instants)


def _parse_text_timestamps(
    column: pa.ChunkedArray, time_zone: ZoneInfo, resolve_day_first: Callable[[str], bool]
) -> pa.ChunkedArray:
    parse_date = partial(_parse_date, resolve_day_first=resolve_day_first)
    parts = pc.extract_regex(column, _TIMESTAMP_PARTS_PATTERN)
    dates, times_of_day, fractions, meridiems, offset_texts = parts.flatten()
    seconds = map_distinct(
        pc.binary_join_element_wise(times_of_day, meridiems, " "),
        _parse_time_of_day,
        pa.duration("s"),
    )
    microsecond_digits = pc.utf8_rpad(pc.utf8_slice_codeunits(fractions, 1, 7), 6, "0")
    local_times = map_distinct(dates, parse_date, pa.date32()).cast(_TIMESTAMP_TYPE)
    local_times = pc.add(local_times, seconds)
    local_times = pc.add(local_times, microsecond_digits.cast(pa.int64()).cast(pa.duration("us")))
    offsets = map_distinct(offset_texts, _parse_utc_offset, pa.duration("s"))
    return pc.coalesce(pc.subtract(local_times, offsets), _convert_to_utc(local_times, time_zone))


def _parse_date_and_time(
    column: pa.ChunkedArray, time_zone: ZoneInfo, resolve_day_first: Callable[[str], bool]
) -> pa.ChunkedArray:
    """Parse the common case of `_parse_text_timestamps` without its slow regular expression."""
    parts = pc.split_pattern(column, " ", max_splits=1)
    dates = map_distinct(
        pc.list_element(parts, 0),
        partial(_parse_date, resolve_day_first=resolve_day_first),
        pa.date32(),
    )
    seconds = map_distinct(pc.list_element(parts, 1), _parse_time_of_day, pa.duration("s"))
    return _convert_to_utc(pc.add(dates.cast(_TIMESTAMP_TYPE), seconds), time_zone)


def _parse_date(text: str, resolve_day_first: Callable[[str], bool]) -> date | None:
    candidates = _parse_date_candidates(text)
    if len(set(candidates.values())) > 1:
        return candidates[resolve_day_first(text)]
    return next(iter(candidates.values()), None)


def _parse_date_candidates(text: str) -> dict[bool, date]:
    """Return the valid dates for `text`, keyed by True for day-first and False for month-first."""
    candidates = {}
    if match := _NUMERIC_DATE_PATTERN.fullmatch(text):
        first, second, year = map(int, match.groups())
        if year <= 99:
            year += 1900 if year > 68 else 2000
        for is_day_first, (day, month) in {True: (first, second), False: (second, first)}.items():
            with suppress(ValueError):
                if is_day_first or "." not in text:  # dotted dates are always day-first
                    candidates[is_day_first] = date(year, month, day)
        return candidates
    cleaned_text = re.sub(
        r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _WEEKDAY_OR_ORDINAL_PATTERN.sub("", text)
    )
    for date_format in _UNAMBIGUOUS_DATE_FORMATS:
        with suppress(ValueError):
            spaced_text = re.sub(r"\W+", " ", cleaned_text).strip()
            parsed_date = datetime.strptime(spaced_text, date_format).date()
            return {True: parsed_date, False: parsed_date}
    return {}


@lru_cache(1 << 17)  # a day has 86,400 seconds
def _parse_time_of_day(text: str) -> int | None:
    """Return the seconds since midnight, or None if `text` is out of range."""
    time_text, _, meridiem = text.upper().partition(" ")
    hour, minute, second = map(int, [*(time_text or "0").split(":"), "0", "0"][:3])
    if hour > (12 if meridiem else 23) or minute > 59 or second > 60:
        return None
    if meridiem:
        hour = hour % 12 + 12 * (meridiem == "PM")
    return (hour * 60 + minute) * 60 + second


def _parse_utc_offset(text: str) -> int | None:
    """Return the UTC offset in seconds, or None if `text` is empty."""
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", text):
        return int(match[1] + "60") * (int(match[2]) * 60 + int(match[3] or 0))
    return 0 if text else None
