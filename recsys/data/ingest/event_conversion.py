"""Convert normalized rows of an event source to native events."""

from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.settings.schema import InputSettings
from recsys.data.ingest.column_mapping.aliases import LINE_TOTAL, TIME, TIME_COLUMNS
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.data.ingest.parsers import booleans, column_ops, event_types, money, numbers, timestamps
from recsys.data.ingest.parsers.format_inference import ResolveFormat
from recsys.data.ingest.parsers.list_placements import resolve_placements
from recsys.data.ingest.parsers.numbers import ColumnParser
from recsys.data.store.schema import (
    CUSTOMER_DETAIL_SCHEMA,
    EVENT_SCHEMA,
    METADATA_COLUMNS,
    OPTIONAL_SCHEMA,
    ORDER_REVERSED_AT,
    ROW_ERROR,
    set_column,
)

_ID_COLUMNS = (c.CUSTOMER_ID, c.PRODUCT_ID, c.ORDER_ID, c.SECTION, c.NAME, c.VISITOR_ID, c.ROW_ID)
_NO_DISCOUNT_VALUES = {"", "no", "false", "none", "n"}


def convert_to_events(
    rows: pa.Table,
    resolve_format: ResolveFormat,
    time_zone: ZoneInfo,
    event_names: dict[str, str],
    previous_event_names: dict[str, str],
) -> pa.Table:
    """Return one event for each of `rows`, which hold text under native column names.

    `event_names` maps the source's event names to event types. `previous_event_names` is the
    mapping from when the source was first read.
    """
    raw_columns = {name: rows[name] for name in rows.column_names} | {
        c.TIMESTAMP: _combine_date_and_time(rows)
    }
    parse_numbers = partial(
        numbers.parse_numbers, resolve_decimal=partial(resolve_format, "decimal")
    )
    parsers: dict[str, ColumnParser] = {
        c.TIMESTAMP: partial(
            timestamps.parse_timestamps,
            time_zone=time_zone,
            resolve_day_first=partial(resolve_format, "day_first"),
        ),
        c.EVENT: partial(
            event_types.parse_event_types,
            event_names=event_names,
            previous_event_names=previous_event_names,
        ),
        c.DISCOUNT: partial(_parse_discounts, parse_numbers=parse_numbers),
        c.PRICE: partial(money.parse_prices, parse_numbers=parse_numbers),
        **dict.fromkeys(
            c.REVENUE_ADJUSTMENTS, lambda column: pc.abs(money.parse_prices(column, parse_numbers))
        ),
        **dict.fromkeys([c.QUANTITY, c.RATING], parse_numbers),
        **dict.fromkeys(_ID_COLUMNS, column_ops.parse_ids),
    }
    events = {
        field.name: pa.nulls(len(rows), field.type) for field in [*EVENT_SCHEMA, *OPTIONAL_SCHEMA]
    }
    events |= {
        name: parse(raw_columns[name]) for name, parse in parsers.items() if name in raw_columns
    }
    if c.DISCOUNT not in raw_columns:
        events[c.DISCOUNT] = pc.coalesce(events[c.LINE_DISCOUNT], events[c.ORDER_DISCOUNT])
    if c.EVENT not in raw_columns:
        default_event_type = (
            "rating" if c.RATING in raw_columns and c.QUANTITY not in raw_columns else "purchase"
        )
        events[c.EVENT] = pa.repeat(default_event_type, len(rows))
    row_errors = _find_row_errors(rows[ROW_ERROR], raw_columns, events)
    events = _convert_negative_purchases(
        events | _derive_price_columns(events, raw_columns, parse_numbers)
    )
    events = resolve_placements(events, raw_columns)
    if c.QUANTITY in raw_columns or c.PRICE in raw_columns:
        events[c.EVENT] = pc.if_else(_is_stock_correction(events), c.IGNORED_KIND, events[c.EVENT])
    events[c.TIMESTAMP] = events[c.TIMESTAMP].cast(EVENT_SCHEMA.field(c.TIMESTAMP).type)
    events[ORDER_REVERSED_AT] = _parse_cancellation_times(events, raw_columns, parsers[c.TIMESTAMP])
    events |= _parse_customer_details(raw_columns, len(rows))
    metadata_columns = {name: raw_columns[name] for name in METADATA_COLUMNS}
    return pa.table(events | metadata_columns | {ROW_ERROR: row_errors})


def _find_row_errors(
    row_errors: pa.ChunkedArray,
    raw_columns: dict[str, pa.ChunkedArray],
    events: dict[str, pa.Array],
) -> pa.ChunkedArray:
    """Add parse errors to `row_errors`. Amounts are checked only for stored event types."""
    row_errors = column_ops.add_parse_errors(
        row_errors, c.TIMESTAMP, raw_columns[c.TIMESTAMP], events[c.TIMESTAMP]
    )
    with_amount_errors = row_errors
    for name in filter(raw_columns.__contains__, (c.QUANTITY, c.PRICE, c.RATING)):
        with_amount_errors = column_ops.add_parse_errors(
            with_amount_errors, name, raw_columns[name], events[name]
        )
    if with_amount_errors is row_errors:
        return row_errors
    is_stored_kind = pc.is_in(events[c.EVENT], pa.array(c.STORED_KINDS))
    return pc.if_else(is_stored_kind, with_amount_errors, row_errors)


def apply_value_settings(events: pa.Table, settings: InputSettings) -> pa.Table:
    """Apply `guest_ids`, and convert ratings from `rating_scale` to the scale of 1 to 5."""
    if settings.guest_ids:
        is_guest = pc.is_in(events[c.CUSTOMER_ID], pa.array(settings.guest_ids))
        events = set_column(
            events, c.CUSTOMER_ID, pc.if_else(is_guest, None, events[c.CUSTOMER_ID])
        )
    if settings.rating_scale:
        lowest, highest = settings.rating_scale
        shares = pc.divide(pc.subtract(events[c.RATING], lowest), highest - lowest)
        events = set_column(events, c.RATING, pc.add(pc.multiply(shares, 4.0), 1.0))
    return events


def count_stock_corrections(ignored_events: pa.Table) -> int:
    return int(pc.sum(_is_non_sale(ignored_events), min_count=0).as_py())


def _parse_customer_details(
    raw_columns: dict[str, pa.ChunkedArray], row_count: int
) -> dict[str, pa.Array]:
    details = {field.name: pa.nulls(row_count, field.type) for field in CUSTOMER_DETAIL_SCHEMA}
    details |= {
        name: column_ops.parse_ids(raw_columns[name])
        for name in c.CONTACT_KEYS
        if name in raw_columns
    }
    if c.CONTACT_EMAIL in raw_columns:
        addresses = details[c.CONTACT_EMAIL]
        details[c.CONTACT_EMAIL] = pc.if_else(pc.match_substring(addresses, "@"), addresses, None)
    if c.ACCEPTS_MARKETING in raw_columns:
        details[c.ACCEPTS_MARKETING] = booleans.is_true(raw_columns[c.ACCEPTS_MARKETING])
    if c.UNSUBSCRIBED in raw_columns:
        is_subscribed = booleans.is_explicit_false(raw_columns[c.UNSUBSCRIBED])
        is_unsubscribed = pc.fill_null(pc.invert(is_subscribed), False)
        details[c.ACCEPTS_MARKETING] = pc.if_else(
            is_unsubscribed, False, details[c.ACCEPTS_MARKETING]
        )
    return details


def _parse_cancellation_times(
    events: dict[str, pa.Array],
    raw_columns: dict[str, pa.ChunkedArray],
    parse_time: ColumnParser,
) -> pa.Array:
    """Return the time at which each purchase was cancelled or refunded, or null if it was not.

    A missing or implausible cancellation time defaults to the purchase time.
    """
    purchased_at = events[c.TIMESTAMP]
    if raw_columns.keys().isdisjoint({c.STATUS, c.PAYMENT_STATUS, c.CANCELLED_AT}):
        return pa.nulls(len(purchased_at), purchased_at.type)
    null_column = pa.chunked_array([pa.nulls(len(purchased_at), pa.string())])
    cancelled_at = parse_time(raw_columns.get(c.CANCELLED_AT, null_column)).cast(purchased_at.type)
    is_cancelled = event_types.mark_cancelled_rows(
        raw_columns.get(name, null_column) for name in (c.STATUS, c.PAYMENT_STATUS)
    )
    is_cancelled = pc.or_kleene(is_cancelled, pc.is_valid(cancelled_at))
    is_cancelled = pc.and_kleene(is_cancelled, pc.equal(events[c.EVENT], "purchase"))
    tomorrow = datetime.now(UTC).replace(tzinfo=None) + timedelta(1)
    cancelled_at = pc.if_else(pc.less(cancelled_at, tomorrow), cancelled_at, None)
    return pc.if_else(is_cancelled, pc.max_element_wise(cancelled_at, purchased_at), None)


def _combine_date_and_time(rows: pa.Table) -> pa.ChunkedArray:
    date_column = next(name for name in TIME_COLUMNS if name in rows.column_names)
    if (
        date_column == TIME
        or TIME not in rows.column_names
        or rows[date_column].type != pa.string()
    ):
        return rows[date_column]
    time_of_day = rows[TIME].cast(pa.string())
    joined = pc.binary_join_element_wise(
        rows[date_column], time_of_day, " ", null_handling="replace"
    )
    has_time_of_day = pc.match_substring_regex(rows[date_column], r":|^\d{9}")
    return pc.if_else(has_time_of_day, rows[date_column], pc.utf8_rtrim_whitespace(joined))


def _derive_price_columns(
    events: dict[str, pa.Array],
    raw_columns: dict[str, pa.ChunkedArray],
    parse_numbers: ColumnParser,
) -> dict[str, pa.Array]:
    """Derive the currency and the unit price, which falls back to line total / quantity."""
    price = events[c.PRICE]
    if LINE_TOTAL in raw_columns and c.QUANTITY in raw_columns and price.null_count:
        totals = pc.if_else(pc.is_null(price), raw_columns[LINE_TOTAL], None)
        unit_prices = money.compute_unit_prices(parse_numbers(totals), events[c.QUANTITY])
        price = pc.coalesce(price, unit_prices)
    currencies = [
        money.parse_currencies(raw_columns[name])
        for name in (c.CURRENCY, c.PRICE, LINE_TOTAL)
        if name in raw_columns
    ]
    return {c.PRICE: price, c.CURRENCY: pc.coalesce(*currencies, pa.nulls(len(price), pa.string()))}


def _parse_discounts(column: pa.ChunkedArray, parse_numbers: ColumnParser) -> pa.ChunkedArray:
    """Parse discount amounts, with 1 for a discount code: only a discount's presence is used."""
    code_flags = column_ops.map_distinct(
        column,
        lambda code: float(normalize_header(str(code)) not in _NO_DISCOUNT_VALUES),
        pa.float64(),
    )
    return pc.coalesce(pc.abs(parse_numbers(column)), code_flags)


def _convert_negative_purchases(events: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Convert purchases with a negative quantity, as order exports write returns, to returns."""
    is_negative = pc.fill_null(pc.less(events[c.QUANTITY], 0), False)
    if not pc.any(is_negative).as_py():
        return events
    is_return = pc.and_(is_negative, pc.is_in(events[c.EVENT], pa.array(["purchase", "return"])))
    return events | {
        c.EVENT: pc.if_else(is_return, "return", events[c.EVENT]),
        **{
            name: pc.if_else(is_return, pc.abs(events[name]), events[name])
            for name in (c.QUANTITY, c.PRICE)
        },
    }


def _is_stock_correction(events: dict[str, pa.Array]) -> pa.ChunkedArray:
    """Return a mask of purchases and returns with quantity 0, or with price 0 and no customer."""
    is_transaction = pc.is_in(events[c.EVENT], pa.array(["purchase", "return"]))
    return pc.fill_null(pc.and_(is_transaction, _is_non_sale(events)), False)


def _is_non_sale(events: dict[str, pa.Array] | pa.Table) -> pa.ChunkedArray:
    is_unpaid = pc.and_(pc.equal(events[c.PRICE], 0), pc.is_null(events[c.CUSTOMER_ID]))
    return pc.or_kleene(is_unpaid, pc.equal(events[c.QUANTITY], 0))
