"""Forward-fill the fields that an export states only on the first line of each order."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray
from recsys.data.ingest.column_mapping.aliases import TIME_COLUMNS
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, has_time_column
from recsys.data.ingest.parsers import column_ops
from recsys.data.store.schema import ROW_ERROR, set_column

ORDER_FIELDS = [
    *TIME_COLUMNS,
    c.CUSTOMER_ID,
    c.VISITOR_ID,
    c.CURRENCY,
    c.STATUS,
    c.PAYMENT_STATUS,
    c.CANCELLED_AT,
]
ORDER_FIELDS += [*c.CONTACT_KEYS, c.ACCEPTS_MARKETING, c.UNSUBSCRIBED]


def fill_order_fields(tables: Iterable[pa.Table], headers: HeaderMatcher) -> Iterator[pa.Table]:
    """Yield `tables` with the order fields filled in, also across table boundaries."""
    previous_row = None
    for rows in tables:
        mapping = headers.match(rows.column_names)
        if len(rows) and has_time_column(mapping) and {c.ORDER_ID, c.PRODUCT_ID} <= mapping.keys():
            if previous_row is None or previous_row.schema != rows.schema:
                previous_row = rows[:0]
            rows = pa.concat_tables([previous_row, rows])
            rows = _fill_continuation_rows(rows, mapping)[len(previous_row) :]
            previous_row = rows[-1:]
        yield rows


def _fill_continuation_rows(rows: pa.Table, mapping: dict[str, str]) -> pa.Table:
    """Fill blank order fields from each order's first row. `mapping` gives each field's header."""

    def get_mapped_column(native_name: str) -> pa.ChunkedArray:
        return column_ops.get_column(rows, mapping[native_name])

    timestamps = get_mapped_column(next(name for name in TIME_COLUMNS if name in mapping))
    is_undated = _is_blank(timestamps)
    has_complete_orders = c.IS_COMPLETE_ORDER in rows.column_names
    if not is_undated.any() and not (has_complete_orders and rows[c.IS_COMPLETE_ORDER].null_count):
        return rows
    order_ids = column_ops.clean_text(get_mapped_column(c.ORDER_ID))
    is_well_formed = pc.is_null(rows[ROW_ERROR]).to_numpy()
    # A null timestamp marks a continuation row of the previous order; a null status does not.
    is_continuation = (
        _is_blank_or_repeated(order_ids)
        & (is_undated | has_complete_orders)
        & is_well_formed
        & np.roll(is_well_formed, 1)
    )
    has_product = ~_is_blank(get_mapped_column(c.PRODUCT_ID))
    is_empty = is_undated & _is_blank(order_ids) & ~has_product & is_well_formed
    # A row with no order id is a continuation row only if `is_product_only` is true for it.
    is_product_only = has_product & ~np.roll(is_empty, 1)
    if c.CUSTOMER_ID in mapping:
        customer_ids = column_ops.clean_text(get_mapped_column(c.CUSTOMER_ID))
        is_continuation &= _is_blank_or_repeated(customer_ids)
        is_product_only &= _is_blank(customer_ids)
    is_continuation &= ~_is_blank(order_ids) | is_product_only
    row_indices = np.arange(len(rows))
    first_row_indices = np.maximum.accumulate(np.where(is_continuation | is_empty, 0, row_indices))
    has_no_order = _is_blank(order_ids)[first_row_indices] | is_empty
    first_row_indices = np.where(has_no_order, row_indices, first_row_indices)
    native_names = [
        *ORDER_FIELDS,
        c.ORDER_ID,
        c.EVENT,
        *([c.DISCOUNT] if has_complete_orders else []),
    ]
    order_headers = [mapping[native_name] for native_name in native_names if native_name in mapping]
    if has_complete_orders:
        order_headers.append(c.IS_COMPLETE_ORDER)
    for name in order_headers:
        column = column_ops.get_column(rows, name)
        filled = pc.if_else(_is_blank(column), column.take(first_row_indices), column)
        rows = set_column(rows, name, filled)
    return rows


def _is_blank(column: pa.ChunkedArray) -> BoolArray:
    is_blank = pc.equal(column, "") if column.type == pa.string() else pc.is_null(column)
    return np.asarray(pc.fill_null(is_blank, True).to_numpy())


def _is_blank_or_repeated(column: pa.ChunkedArray) -> BoolArray:
    """Return a mask of the values that are null or equal to the previous non-null value."""
    filled = pc.fill_null_forward(column)
    return np.append(False, pc.fill_null(pc.equal(filled[1:], filled[:-1]), True).to_numpy())
