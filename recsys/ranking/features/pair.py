"""Features of (customer, product) pairs."""

import numpy as np

from recsys.core.arrays import AnyArray, FloatArray, IntArray
from recsys.core.columns import EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import EventArrays, mark_run_starts
from recsys.data.history.pairs import Pairs, divide_or_nan, gather_values
from recsys.kernels import top_k
from recsys.ranking.features.columns import FeatureColumns, FeatureSpec

_LOOKBACK_WEEKS = 32  # of the exposure features; the oldest week also holds all earlier purchases
_UNCONSTRAINED_SPEC = FeatureSpec("own_history")
_INCREASING_SPEC = FeatureSpec("own_history", direction=1)


def compute_weekly_sales_shares(history: History) -> FloatArray:
    """Return each product's share of each week's purchases, shape (products, weeks)."""
    purchase_counts = _sum_by_week(history.purchases, history.purchases.product, history.shape[1])
    return np.asarray(purchase_counts / np.maximum(1, purchase_counts.sum(axis=0)))


def compute_pair_features(
    block: CustomerHistory,
    pairs: Pairs,
    customers: FeatureColumns,
    products: FeatureColumns,
    weekly_sales_shares: FloatArray,
) -> FeatureColumns:
    """Compute the built-in features of `pairs`.

    `customers` and `products` are the block's customer features and the product features.
    """
    events = block.events.interactions
    purchases = block.events.purchases
    columns = _align_columns_to_pairs(_compute_browsing_features(events), events, pairs)
    columns |= _align_columns_to_pairs(
        _compute_repurchase_features(purchases, products), purchases, pairs
    )
    columns |= _compute_exposure_features(purchases, pairs, products, weekly_sales_shares)
    product_indices = pairs.products
    row_indices = pairs.row_indices
    increasing = {
        "interest_x_trend": columns["interest_relative"]
        * products["product.trend_7d"][product_indices],
        "interest_x_conversion": columns["interest"]
        * products["product.conversion"][product_indices],
    }
    product_age = products["product.days_known"]
    days_since_order = customers["customer.days_since_order"]
    unconstrained = {
        "price_to_customer": divide_or_nan(
            products["product.price"][product_indices], customers["customer.price"][row_indices]
        ),
        "on_sale_at_last_order": product_age[product_indices] - days_since_order[row_indices],
    }
    increasing_columns = _INCREASING_SPEC.create_columns(increasing)
    unconstrained_columns = _UNCONSTRAINED_SPEC.create_columns(unconstrained)
    return (columns | increasing_columns | unconstrained_columns).prefix_names("pair")


def _align_columns_to_pairs(
    columns: FeatureColumns, events: EventArrays, pairs: Pairs
) -> FeatureColumns:
    """Reindex `columns` from `events.pairs` to `pairs`, with NaN for a pair without events."""
    pair_indices = pairs.find_indices_in(events.pairs)
    return FeatureColumns(
        {name: gather_values(column, pair_indices) for name, column in columns.values.items()},
        columns.specs,
    )


def _compute_browsing_features(events: EventArrays) -> FeatureColumns:
    is_view = events.kind == EventKind.VIEW
    weights = events.compute_interest()
    interest = events.sum_by_pair(weights * events.compute_decay(21))
    is_day_start = events.is_pair_start | mark_run_starts(events.basket)
    last_purchase_age = np.nan_to_num(
        events.find_latest_by_pair(events.kind == EventKind.PURCHASE), nan=np.inf
    )
    is_after_purchase = events.age_days < last_purchase_age.repeat(
        events.pair_last_indices - events.pair_first_indices + 1
    )
    unconstrained: dict[str, AnyArray] = {
        f"views_{days}d": events.sum_by_pair(is_view & (events.age_days <= days))
        for days in (1, 7, 30)
    }
    unconstrained |= {
        "days_since_view": events.find_latest_by_pair(is_view),
        "days_since_cart": events.find_latest_by_pair(events.kind == EventKind.CART),
        "days_since_wish": events.find_latest_by_pair(events.kind == EventKind.WISHLIST),
        "visits_since": _count_later_active_days(events)[0][events.pair_last_indices],
        "rating": events.find_latest_by_pair(~np.isnan(events.rating), events.rating),
    }
    increasing = {
        "views_since_purchase": events.sum_by_pair(is_view & is_after_purchase),
        "active_days": events.sum_by_pair(is_day_start * events.compute_decay(30)),
        "interest_3d": events.sum_by_pair(weights * events.compute_decay(3)),
        "interest": interest,
        "interest_relative": divide_or_nan(interest, events.pairs.compute_row_max(interest)),
        "interest_90d": events.sum_by_pair(weights * events.compute_decay(90)),
    }
    unconstrained_columns = _UNCONSTRAINED_SPEC.create_columns(unconstrained)
    return unconstrained_columns | _INCREASING_SPEC.create_columns(increasing)


def _compute_repurchase_features(
    purchases: EventArrays, products: FeatureColumns
) -> FeatureColumns:
    first_indices = purchases.pair_first_indices
    last_indices = purchases.pair_last_indices
    pairs = purchases.pairs
    purchase_counts = last_indices - first_indices + 1
    days_since_purchase = purchases.age_days[last_indices]
    mean_interval = divide_or_nan(
        purchases.age_days[first_indices] - days_since_purchase, purchase_counts - 1
    )
    orders_ago, order_counts = _count_later_active_days(purchases)
    amounts = purchases.quantity * np.nan_to_num(purchases.price, nan=1)
    spend = purchases.sum_by_pair(amounts * purchases.compute_decay(90))
    unconstrained = {
        "days_since_purchase": days_since_purchase,
        "orders_since_purchase": orders_ago[last_indices],
        "purchase_gap": mean_interval,
        "last_gap": np.where(
            purchase_counts > 1, purchases.age_days[last_indices - 1] - days_since_purchase, np.nan
        ),
        "due": divide_or_nan(days_since_purchase, mean_interval),
        "due_by_product": divide_or_nan(
            days_since_purchase, products["product.repeat_gap"][pairs.products]
        ),
        "quantity": purchases.sum_by_pair(purchases.quantity) / purchase_counts,
        "price_to_paid": divide_or_nan(
            products["product.price"][pairs.products], purchases.price[last_indices]
        ),
    }
    increasing = {
        "purchases": purchase_counts,
        "purchases_14d": purchases.sum_by_pair(purchases.compute_decay(14)),
        "purchases_180d": purchases.sum_by_pair(purchases.compute_decay(180)),
        "share_since_first": purchase_counts / (orders_ago[first_indices] + 2),
        "spend_relative": divide_or_nan(spend, pairs.compute_row_max(spend)),
    }
    increasing |= _compute_order_share_features(purchases, orders_ago, order_counts, products)
    unconstrained_columns = _UNCONSTRAINED_SPEC.create_columns(unconstrained)
    return unconstrained_columns | _INCREASING_SPEC.create_columns(increasing)


def _compute_order_share_features(
    purchases: EventArrays, orders_ago: IntArray, order_counts: IntArray, products: FeatureColumns
) -> dict[str, FloatArray]:
    """Compute the share of a customer's orders with the product, with half-lives in orders."""
    pairs = purchases.pairs
    columns = {}
    for half_life in (3, 20):
        decay = 0.5 ** (1 / half_life)
        total_weight = (1 - decay ** order_counts[pairs.row_indices]) / (1 - decay)
        product_weight = purchases.sum_by_pair(np.exp2(-np.minimum(orders_ago / half_life, 40)))
        columns[f"order_share_{half_life}"] = product_weight / (total_weight + 0.5)
    share = columns["order_share_20"]
    return columns | {
        "order_share_relative": divide_or_nan(share, pairs.compute_row_max(share)),
        "order_share_x_trend": share * products["product.trend_7d"][pairs.products],
        "order_share_x_repeat": share * products["product.repeat_rate"][pairs.products],
    }


def _count_later_active_days(events: EventArrays) -> tuple[IntArray, IntArray]:
    """Return each event's number of later active days, and each customer's number in total."""
    keys = events.customer.astype(np.int64) << 32 | events.time.astype(np.int64)
    day_keys, day_indices = np.unique(keys, return_inverse=True)
    counts = np.bincount(day_keys >> 32, minlength=events.shape[0])
    return counts.cumsum()[events.customer] - 1 - day_indices, counts


def _compute_exposure_features(
    purchases: EventArrays, pairs: Pairs, products: FeatureColumns, weekly_sales_shares: FloatArray
) -> FeatureColumns:
    """Compare purchases with those expected of an average customer active in the same weeks.

    This removes the effects of seasons, discounts and launches from a customer's history.
    """
    weights = purchases.compute_decay(120)
    weekly_activity = _sum_by_week(purchases, purchases.customer, purchases.shape[0], weights)
    expected = top_k.compute_dense_entries(
        weekly_activity, weekly_sales_shares, pairs.sparsity_pattern
    )
    observed = gather_values(
        purchases.sum_by_pair(weights), pairs.find_indices_in(purchases.pairs), 0
    )
    current_share = products["product.orders_7d"][pairs.products]
    growth = divide_or_nan(
        current_share * weekly_activity.sum(axis=1).repeat(pairs.row_lengths), expected + 1e-3
    )
    unconstrained = _UNCONSTRAINED_SPEC.create_columns(
        {"exposure": expected, "bigger_than_when_here": growth}
    )
    forecast = current_share * (observed + 0.3) / (expected + 0.3)
    return unconstrained | _INCREASING_SPEC.create_columns({"forecast": forecast})


def _sum_by_week(
    events: EventArrays, row_indices: IntArray, row_count: int, weights: FloatArray | None = None
) -> FloatArray:
    weeks = np.minimum(events.age_days // 7, _LOOKBACK_WEEKS - 1).astype(np.int64)
    sums = np.bincount(
        row_indices * np.int64(_LOOKBACK_WEEKS) + weeks, weights, row_count * _LOOKBACK_WEEKS
    )
    return sums.reshape(row_count, _LOOKBACK_WEEKS).astype(np.float32)
