"""Parse a catalogue's sale prices, sale periods, and listing and expiry dates."""

from collections.abc import Callable
from functools import partial
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.data.ingest.parsers import booleans, column_ops, timestamps
from recsys.data.store.schema import set_column

# Headers in `normalize_header` form.
_SALE_PRICE_HEADERS = "saleprice specialprice discountprice discountedprice promoprice offerprice"
_SALE_START_HEADERS = """
    datesalepricestarts specialpricefromdate specialfromdate salestart salestartdate salefrom
    salepricestartdate dateonsalefrom"""
_SALE_END_HEADERS = """datesalepriceends specialpricetodate specialtodate saleend saleenddate saleto
    salepriceenddate dateonsaleto"""
_SALE_PERIOD_HEADERS = "salepriceeffectivedate"  # two ISO times with a slash between them
_EXPIRY_DATE_HEADERS = """
    expirationdate expirydate expiresat expireson expires availableuntil availableto validuntil
    validto discontinueon"""
_LISTING_DATE_HEADERS = """
    createdat datecreated createddate creationdate dateadded dateadd addedon launchdate
    publishedat datepublished postdate productcreationdate"""
_MIN_DATE = "0001-01-01"
_MAX_DATE = "9999-12-31"


def apply_sale_terms(products: pa.Table, day_first: bool | None) -> pa.Table:
    """Apply sale prices to `products`, and add the sale, listing and expiry date columns.

    The original price is kept as the regular price. An unparsable or ambiguous date resolves to the
    shorter period.
    """
    parse_start = partial(
        _parse_dates, day_first=day_first, select_date=pc.max_element_wise, default=_MAX_DATE
    )
    parse_end = partial(
        _parse_dates, day_first=day_first, select_date=pc.min_element_wise, default=_MIN_DATE
    )
    if (expiry_dates := _find_column(products, _EXPIRY_DATE_HEADERS)) is not None:
        products = set_column(products, c.LAST_DAY_FOR_SALE, parse_end(expiry_dates))
    if (listing_dates := _find_column(products, _LISTING_DATE_HEADERS)) is not None:
        # `parse_end` resolves an ambiguous listing date to the earlier candidate.
        products = set_column(products, c.FIRST_DAY_LISTED, parse_end(listing_dates))
    starts = _find_column(products, _SALE_START_HEADERS)
    ends = _find_column(products, _SALE_END_HEADERS)
    if (period := _find_column(products, _SALE_PERIOD_HEADERS)) is not None:
        period_parts = pc.extract_regex(column_ops.parse_ids(period), "(?P<a>[^/]*)/?(?P<b>.*)")
        starts, ends = period_parts.flatten()
    if starts is not None:
        products = set_column(products, c.SALE_PRICE_START, parse_start(starts))
    if ends is not None:
        products = set_column(products, c.SALE_PRICE_END, parse_end(ends))
    return _apply_sale_prices(products)


def _apply_sale_prices(products: pa.Table) -> pa.Table:
    """Set the price to the lower of the price and the sale price. A sale price of 0 means none."""
    sale_prices = _find_column(products, _SALE_PRICE_HEADERS)
    if sale_prices is None or sale_prices.type != pa.float64():
        return products
    sale_prices = pc.if_else(pc.greater(sale_prices, 0), sale_prices, None)
    if c.PRICE not in products.column_names:
        return products.append_column(c.PRICE, sale_prices)
    if c.REGULAR_PRICE not in products.column_names:
        products = products.append_column(c.REGULAR_PRICE, products[c.PRICE])
    return set_column(products, c.PRICE, pc.min_element_wise(sale_prices, products[c.PRICE]))


def _find_column(rows: pa.Table, aliases: str) -> pa.ChunkedArray | None:
    columns = (
        rows[name] for name in rows.column_names if normalize_header(name) in aliases.split()
    )
    return next((column for column in columns if column.null_count < len(column)), None)


def _parse_dates(
    column: pa.ChunkedArray,
    day_first: bool | None,
    select_date: Callable[..., pa.ChunkedArray],
    default: str,
) -> pa.ChunkedArray:
    """Parse `column` into ISO dates, with `default` for unparsable values.

    `select_date` chooses between the day-first and month-first candidates of an ambiguous date.
    """
    texts = column_ops.parse_ids(column)
    texts = pc.if_else(booleans.is_explicit_false(texts), None, texts)
    # Take the date of an ISO timestamp as written, ignoring its UTC offset.
    texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d).*", r"\1")
    date_orders = timestamps.detect_date_orders(texts)
    if not date_orders:
        date_orders = {True, False} if day_first is None else {day_first}
    candidates = [_parse_utc_timestamps(texts, order) for order in date_orders]
    dates = select_date(*candidates).cast(pa.date32()).cast(pa.string())
    return pc.if_else(pc.is_valid(texts), pc.fill_null(dates, default), None)


def _parse_utc_timestamps(texts: pa.ChunkedArray, day_first: bool) -> pa.ChunkedArray:
    return timestamps.parse_timestamps(texts, ZoneInfo("UTC"), lambda _: day_first)
