"""Read events from DuckDB as arrays, mapping the shop's ids to indices."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation

from recsys.core import columns as c
from recsys.core.arrays import AnyArray, FloatArray, IntArray
from recsys.data.history.customer_history import EPOCH
from recsys.data.history.events import EventArrays
from recsys.data.history.loader.event_resolution import BOT_THRESHOLD_EVENTS_PER_DAY, EventRelations
from recsys.data.history.loader.queries import build_relation, has_rows
from recsys.data.history.sampling import GUEST_HASH_SHIFT
from recsys.kernels.jit import kernel

_MICROSECONDS_PER_DAY = 86_400e6
_GUEST_HASH_SQL = (
    f"(hash(coalesce(visitor_id, order_id, timestamp::TEXT)) >> {GUEST_HASH_SHIFT})::INT"
)
KNOWN_FROM_SQL = (
    "coalesce(timezone('{zone}', known_from::TIMESTAMPTZ)::DATE - DATE '1970-01-01', 0)::INT"
)
# Each optional column's SQL expression, and its default if the shop has no such column.
# Features divide by amounts, so tiny positive values are clamped.
_OPTIONAL_COLUMNS = {
    c.QUANTITY: ("greatest(coalesce(quantity, 1), 1e-9)::FLOAT", np.float32(1)),
    c.PRICE: ("coalesce(if(price < 1e-9, 0, price)::FLOAT, 'NaN')", np.float32("nan")),
    c.RATING: ("coalesce(rating::FLOAT, 'NaN')", np.float32("nan")),
    c.DISCOUNT: ("coalesce(discount > 0, false)", np.False_),
    c.SECTION: ("if(section IS NULL, -1, (hash(section) >> 33)::INT)", np.int32(-1)),
    "known_from": (KNOWN_FROM_SQL, np.int32(0)),
}


@dataclass(frozen=True)
class EventEncoder:
    """An encoder that replaces each event's ids by indices in `customer_ids` and `product_ids`."""

    customer_ids: pd.Index
    product_ids: pd.Index
    parent_ids: pd.Series | None  # the id of each product's parent
    price_sql: str
    time_zone: str
    as_of: date
    impressions_as_of: date  # older impressions are cut off relative to this day

    def encode_events(
        self, relations: EventRelations, customer_index_table: pa.Table
    ) -> DuckDBPyRelation:
        """Return the encoded rows, unsorted, without events of products not in `product_ids`."""
        optional_columns = ", ".join(
            f"{expression.format(zone=self.time_zone)} AS {name}"
            for name, (expression, _) in _OPTIONAL_COLUMNS.items()
            if has_rows(relations.events, f"{name} IS NOT NULL")
        )
        product_index_table = build_index_table(c.PRODUCT_ID, self.product_ids)
        query = t"""
            SELECT coalesce(customers.code, -1) AS customer, coalesce(products.code, -1) AS product,
                timestamp, (list_position({c.KIND_NAMES}, event) - 1)::TINYINT AS kind,
                if(customer_id IS NOT NULL, 0, {_GUEST_HASH_SQL}) AS guest,
                {optional_columns}
            FROM (SELECT * REPLACE ({self.price_sql} AS price) FROM {relations.events})
            LEFT JOIN {customer_index_table} AS customers USING (customer_id)
            LEFT JOIN {product_index_table} AS products USING (product_id)
            WHERE (product_id IS NULL OR products.code IS NOT NULL)
        """
        return build_relation(relations.connection, query)

    def sort_events(self, rows: pa.Table) -> tuple[EventArrays, IntArray]:
        """Sort the encoded `rows` and drop bots' events. Also return the guest hash by basket."""
        arrays = sort_rows(rows)
        time = to_local_days(arrays.pop(c.TIMESTAMP), self.time_zone)
        guest = arrays.pop("guest")
        basket, guest_hashes = _assign_basket_indices(
            arrays["customer"], guest, time.astype(np.int32)
        )
        columns: dict[str, Any] = {
            name: np.broadcast_to(value, len(time))
            for name, (_, value) in _OPTIONAL_COLUMNS.items()
        }
        as_of_day = (self.as_of - EPOCH).days
        shape = len(self.customer_ids), len(self.product_ids)
        columns.update(arrays)
        log = EventArrays(as_of_day, shape, time=time, basket=basket, **columns)
        return _drop_bot_events(log), guest_hashes


def build_index_table(id_column: str, ids: pd.Index, indices: IntArray | None = None) -> pa.Table:
    """Return a table of `ids` in `id_column` and `indices` (default: 0, 1, ...) in `code`."""
    indices = np.arange(len(ids), dtype=np.int32) if indices is None else indices
    return pa.table({id_column: pa.array(ids, pa.string()), "code": indices})


def sort_rows(rows: pa.Table) -> dict[str, AnyArray]:
    """Sort by every column, so that arrays and floating-point sums do not depend on row order."""
    columns = {name: rows[name].to_numpy() for name in rows.column_names}
    keys = _pack_sort_keys(columns["customer"], columns["product"], columns[c.TIMESTAMP].view("i8"))
    order = np.argsort(keys)
    is_tie = np.append(np.diff(keys[order]) == 0, False)[: len(order)]
    tie_indices = np.flatnonzero(is_tie | np.roll(is_tie, 1))
    tied_rows = order[tie_indices]
    tie_order = np.lexsort([column[tied_rows] for column in reversed(columns.values())])
    order[tie_indices] = tied_rows[tie_order]
    return {name: columns.pop(name).take(order) for name in rows.column_names}


def _pack_sort_keys(customer: IntArray, product: IntArray, time: IntArray) -> IntArray:
    """Pack both indices and the high bits of `time` into one int64, which sorts much faster."""
    keys: IntArray = (customer + np.int64(1)) * (int(product.max(initial=0)) + 2) + (product + 1)
    free_bits = 63 - int(keys.max(initial=0)).bit_length()
    time = time - time.min(initial=0)
    keys <<= free_bits
    keys |= time >> max(0, int(time.max(initial=0)).bit_length() - free_bits)
    return keys


def _assign_basket_indices(
    customer: IntArray, guest: IntArray, day: IntArray
) -> tuple[IntArray, IntArray]:
    """Return each event's basket, and the hash of each guest's basket.

    The events must be sorted by `customer`, so that guests (-1) come first.
    """
    guest_count = int((customer < 0).sum())
    basket = np.empty(len(day), np.int32)
    basket[:guest_count], keys = pd.factorize(
        guest[:guest_count].astype(np.int64) << 16 | day[:guest_count]
    )
    _assign_daily_baskets(
        customer[guest_count:],
        day[guest_count:] - day.min(initial=2**30),
        len(keys),
        basket[guest_count:],
    )
    return basket, (keys >> 16).astype(np.int32)


@kernel
def _assign_daily_baskets(
    customer: IntArray, day: IntArray, next_basket: int, basket: IntArray
) -> None:
    """Fill `basket` with one index per (customer, day), starting from `next_basket`."""
    day_count = day.max() + 1 if len(day) else 0
    customer_by_day = np.full(day_count, -1, np.int32)
    basket_by_day = np.zeros(day_count, np.int32)
    for i in range(len(day)):
        if customer_by_day[day[i]] != customer[i]:
            customer_by_day[day[i]] = customer[i]
            basket_by_day[day[i]] = next_basket
            next_basket += 1
        basket[i] = basket_by_day[day[i]]


def to_local_days(instants: AnyArray, zone: str) -> FloatArray:
    """Convert UTC `instants` to fractional days since 1970 in the time zone `zone`."""
    timestamps = pa.array(instants, pa.timestamp("us", zone))
    local_times = timestamps if zone == "UTC" else pc.local_timestamp(timestamps)
    return np.asarray(local_times.cast(pa.int64()).to_numpy() / _MICROSECONDS_PER_DAY)


def _drop_bot_events(log: EventArrays) -> EventArrays:
    """Drop the events of baskets over the bot threshold, except purchases, ratings and returns.

    Guests' events with no time of day are exempt: without a device id, they all share one basket.
    """
    basket_sizes = np.bincount(log.basket)
    if basket_sizes.max(initial=0) <= BOT_THRESHOLD_EVENTS_PER_DAY:
        return log
    is_bot = basket_sizes[log.basket] > BOT_THRESHOLD_EVENTS_PER_DAY
    return log.select_rows(
        ~is_bot | (log.kind >= c.EventKind.PURCHASE) | ((log.customer < 0) & (log.time % 1 == 0))
    )


def convert_likes_to_purchases(log: EventArrays) -> EventArrays:
    """Treat ratings above NEUTRAL_RATING as purchases, for a log that has no purchases."""
    is_liked = (log.kind == c.EventKind.RATING) & (log.rating > c.NEUTRAL_RATING)
    return replace(log, kind=np.where(is_liked, np.int8(c.EventKind.PURCHASE), log.kind))
