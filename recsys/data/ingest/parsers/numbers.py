"""Parse localized numbers such as `1,234.50`, `1.234,50 €`, `(3)` and `10%`."""

import re
from collections.abc import Callable
from contextlib import suppress
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.columns import MAX_AMOUNT
from recsys.data.ingest.parsers.column_ops import (
    TYPED_NUMBER_MARKER,
    map_distinct,
    replace_number_marker,
)

ColumnParser = Callable[[pa.ChunkedArray], pa.ChunkedArray]

_CURRENCY_CODES = """
    USD EUR GBP CHF CAD AUD NZD JPY CNY HKD SGD INR KRW THB IDR MYR PHP VND PKR AED SAR ILS TRY
    PLN CZK HUF RON BGN UAH RUB KZT SEK NOK DKK ISK BRL MXN ARS CLP COP PEN ZAR NGN kr zł"""
CURRENCY_PATTERN = re.compile(
    rf"(?:US|CA|AU|R)?\$|[€£¥₹₩₽₺]|(?<![^\W\d])(?:{'|'.join(_CURRENCY_CODES.split())})(?![^\W\d])"
)
_IGNORED_SYMBOL_PATTERN = re.compile(rf"[\s'’%]|{CURRENCY_PATTERN.pattern}")
_PATTERN_BY_DECIMAL_SEPARATOR = {
    ".": re.compile(
        r"[+-]?(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|(?=\.\d))(?:\.\d*)?(?:[eE][+-]?\d+)?"
    ),
    ",": re.compile(r"[+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+|(?=,\d))(?:,\d*)?(?:[eE][+-]?\d+)?"),
}
_AMBIGUOUS_NUMBER_PATTERN = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
# Appended to a typed fraction: with four or more decimals, its dot cannot be a thousands separator.
_FRACTION_PADDING = "000"


def parse_numbers(
    column: pa.ChunkedArray,
    resolve_decimal: Callable[[str], str],
    max_magnitude: float = MAX_AMOUNT,
) -> pa.ChunkedArray:
    """Parse `column` into float64, with null for non-numbers and from `max_magnitude` upwards.

    `resolve_decimal` returns the decimal separator for an ambiguous value such as 1,234.
    """
    values = (
        _parse_text_column(column, resolve_decimal)
        if column.type == pa.string()
        else column.cast(pa.float64())
    )
    is_in_range = pc.less(pc.abs(values), max_magnitude)
    return values if pc.all(is_in_range).as_py() else pc.if_else(is_in_range, values, None)


def _parse_text_column(
    column: pa.ChunkedArray, resolve_decimal: Callable[[str], str]
) -> pa.ChunkedArray:
    column = replace_number_marker(column, _FRACTION_PADDING)
    with suppress(pa.ArrowInvalid):
        column[:100].cast(pa.float64())  # a failing cast is slow, so try a few values first
        numbers = column.cast(pa.float64())
        distinct = column.unique()
        ambiguous_values = distinct.filter(
            pc.match_substring_regex(distinct, _AMBIGUOUS_NUMBER_PATTERN)
        )
        if not len(ambiguous_values) or resolve_decimal(ambiguous_values[0].as_py()) == ".":
            return numbers

    def parse_number(value: str) -> float | None:
        candidates = parse_number_candidates(value)
        if len(set(candidates.values())) > 1:
            return candidates[resolve_decimal(value)]
        return next(iter(candidates.values()), None)

    return map_distinct(column, parse_number, pa.float64())


def parse_number_candidates(value: str) -> dict[str, float]:
    """Return the number that `value` represents under each decimal separator that fits it."""
    text = normalize("NFKC", value.replace(TYPED_NUMBER_MARKER, _FRACTION_PADDING))
    number_text = _IGNORED_SYMBOL_PATTERN.sub("", text).replace("\u2212", "-")
    number_text = re.sub(
        r"^\((.*)\)$|^(.*\d)-$", lambda match: f"-{match[1] or match[2]}", number_text
    )
    return {
        separator: float(
            number_text.replace("," if separator == "." else ".", "").replace(",", ".")
        )
        for separator, pattern in _PATTERN_BY_DECIMAL_SEPARATOR.items()
        if pattern.fullmatch(number_text)
    }


def detect_decimal_separators(column: pa.ChunkedArray) -> set[str]:
    """Return the decimal separators of the unambiguous values in `column`."""
    shapes = pc.replace_substring_regex(column.unique().drop_null(), "[2-9]", "1").unique()
    candidates = map(parse_number_candidates, shapes.to_pylist())
    return {separator for values in candidates if len(values) == 1 for separator in values}
