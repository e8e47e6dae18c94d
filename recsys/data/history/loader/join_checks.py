"""Reject a products or stock file whose ids do not match the log's."""

import numpy as np
import pandas as pd

from recsys.core.errors import InputError
from recsys.data.history.aggregates import find_last_day
from recsys.data.history.attributes import EntityAttributes
from recsys.data.history.loader.history_data import HistoryData

MIN_JOIN_RATE = 0.5
_RECENT_DAYS = 28
_MAX_EXAMPLE_COUNT = 5


def check_joins(history: HistoryData) -> None:
    """Raise InputError if the products or stock file matches too few recently sold products.

    Such a catalogue would exclude the best-sellers, and such a stock file would exclude nothing.
    """
    events = history.events.purchases if len(history.events.purchases) else history.events
    sales = events.sum_by_product(events.time >= find_last_day(history.log) - _RECENT_DAYS)
    catalogue = history.catalogue
    stock = history.inventory
    is_complete = catalogue.is_effective and not history.settings.catalogue.partial
    if is_complete and _has_low_join_rate(catalogue, sales):
        join_rate = _compute_join_rate(catalogue, sales)
        raise InputError(
            f"The products file matches only {join_rate:.0%} of the sales of the last "
            f"{_RECENT_DAYS} days. If another column has the log's ids, map it as product_id under "
            "[input.product_columns]. If the file is meant to list only some products, set "
            "partial = true under [catalogue].",
            _describe_unmatched_ids(history, catalogue, sales),
            code="products_do_not_join",
            setting="input.product_columns",
            joined_share=join_rate,
        )
    is_mostly_unmatched = stock.is_listed.sum() < MIN_JOIN_RATE * len(stock.ids)
    if stock.is_effective and is_mostly_unmatched and _has_low_join_rate(stock, sales):
        raise InputError(
            "Most ids in the stock file match neither the log nor the products file. If another "
            "column has the product ids, map it as product_id under [input.stock_columns].",
            _describe_unmatched_ids(history, stock, sales),
            code="stock_does_not_join",
            setting="input.stock_columns",
        )


def _compute_join_rate(table: EntityAttributes, sales: np.ndarray) -> float:
    return float(sales[table.is_listed].sum() / sales.sum()) if sales.any() else 1.0


def _has_low_join_rate(table: EntityAttributes, sales: np.ndarray) -> bool:
    """Return True if the join rate is low both by sales and by distinct products.

    A delisted best-seller lowers only the first, and a tail of one-off products only the second.
    """
    return (
        max(_compute_join_rate(table, sales), _compute_join_rate(table, sales > 0)) < MIN_JOIN_RATE
    )


def _describe_unmatched_ids(
    history: HistoryData, table: EntityAttributes, sales: np.ndarray
) -> str:
    is_unmatched = ~table.is_listed & (sales > 0)
    log_only = pd.Series(sales, history.products)[is_unmatched].nlargest(_MAX_EXAMPLE_COUNT)
    file_only = table.ids.difference(history.products[sales > 0])[:_MAX_EXAMPLE_COUNT]
    suffix = f"; only the file has {', '.join(map(repr, file_only))}" if len(file_only) else ""
    return f"Only the log has {', '.join(map(repr, log_only.index))}{suffix}."
