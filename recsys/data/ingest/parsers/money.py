"""Parse unit prices and currencies from line totals and values such as `9.00 EUR` and `£5 - £8`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.ingest.parsers import column_ops, numbers
from recsys.data.ingest.parsers.numbers import ColumnParser

_CURRENCY_CODE_BY_SYMBOL = {
    "€": "EUR",
    "£": "GBP",
    "₹": "INR",
    "₩": "KRW",
    "₽": "RUB",
    "₺": "TRY",
    "zł": "PLN",
}
_CURRENCY_CODE_BY_SYMBOL |= {"US$": "USD", "CA$": "CAD", "AU$": "AUD", "R$": "BRL"}
_PRICE_RANGE_PATTERN = re.compile(
    r"(?i)(?:from|ab|dès|à partir de|desde) +(.+)|(.*?\d.*?) *(?:[-–—]|to|bis) *.*\d.*"
)


def parse_prices(column: pa.ChunkedArray, parse_numbers: ColumnParser) -> pa.ChunkedArray:
    """Parse `column` into prices. A price range gives its lower bound."""
    values = parse_numbers(column)
    if column.type != pa.string() or values.null_count == column.null_count:
        return values
    unparsed = pc.if_else(pc.is_null(values), column, None)
    lower_bounds = column_ops.map_distinct(unparsed, _extract_lower_bound, pa.string())
    return pc.coalesce(values, parse_numbers(lower_bounds))


def compute_unit_prices(totals: pa.ChunkedArray, quantities: pa.ChunkedArray) -> pa.ChunkedArray:
    units = pc.abs(pc.fill_null(quantities, 1.0))
    return pc.round(pc.divide(totals, pc.if_else(pc.less(units, 1e-6), None, units)), 4)


def parse_currencies(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse currency codes from codes or from amounts with a currency symbol.

    `$`, `¥` and `kr` are returned unchanged, as several currencies use them.
    """
    if column.type != pa.string() or not column_ops.has_letters(column):
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    return column_ops.map_distinct(column, _parse_currency, pa.string())


def _extract_lower_bound(text: str) -> str | None:
    match = _PRICE_RANGE_PATTERN.fullmatch(text)
    is_date = text.count("-") > 1  # spreadsheets convert prices such as 12.05 to dates
    if not match or is_date:
        return None
    return match[1] or match[2]


def _parse_currency(text: str) -> str | None:
    if re.fullmatch(r"[A-Za-z]{3}", text):
        return text.upper()
    match = numbers.CURRENCY_PATTERN.search(text)
    return _CURRENCY_CODE_BY_SYMBOL.get(match[0], match[0]) if match else None
