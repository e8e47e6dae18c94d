"""Net prices and revenue, shared by experiments and attribution."""

from dataclasses import replace
from datetime import date

import numpy as np
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys.core.arrays import FloatArray
from recsys.data.history.loader.queries import build_relation, has_rows
from recsys.data.history.loader.source import HistorySource

_HAS_DISCOUNT_SQL = """line_discount > 0 OR order_discount > 0 OR refunded_quantity > 0
    OR discounted_subtotal IS NOT NULL"""


def compute_revenue(paid_prices: FloatArray, net_quantities: FloatArray) -> FloatArray:
    """Return each purchase's revenue, from its price after discounts and quantity after returns."""
    return np.asarray(np.nan_to_num(paid_prices * net_quantities).clip(0))


def has_discounts(source: HistorySource) -> bool:
    with source.connect() as connection:
        return has_rows(source.read_all_rows(connection), _HAS_DISCOUNT_SQL)


def apply_net_prices(source: HistorySource) -> HistorySource:
    """Return `source` with each purchase price reduced by its discounts and refunded units."""

    def read_events(connection: DuckDBPyConnection, before: date) -> DuckDBPyRelation:
        return _apply_discounts(connection, source.read_events(connection, before))

    return replace(source, read_events=read_events) if has_discounts(source) else source


def _apply_discounts(connection: DuckDBPyConnection, events: DuckDBPyRelation) -> DuckDBPyRelation:
    """Apply line discounts, and allocate the remaining order discount to lines by their value."""
    query = t"""
        WITH lines AS (
            SELECT *, price * ifnull(quantity, 1) AS __gross,
                __gross - least(ifnull(line_discount, 0), __gross) AS __net
            FROM {events} WHERE event = 'purchase'),
        orders AS (
            SELECT *, sum(__net) OVER same_order AS __order_net, coalesce(
                max(discounted_subtotal) OVER same_order,
                sum(__gross) OVER same_order - max(order_discount) OVER same_order) AS __order_paid
            FROM lines WINDOW same_order AS (PARTITION BY order_id, customer_id, timestamp::DATE))
        FROM {events} WHERE event != 'purchase' UNION ALL
        SELECT * EXCLUDE (__gross, __net, __order_net, __order_paid) REPLACE (
            __net / ifnull(quantity, 1) * if(order_id IS NOT NULL AND __order_paid < __order_net,
                greatest(__order_paid, 0) / nullif(__order_net, 0), 1)
            * greatest(0, 1 - ifnull(refunded_quantity, 0) / ifnull(quantity, 1)) AS price)
        FROM orders
    """
    return build_relation(connection, query)
