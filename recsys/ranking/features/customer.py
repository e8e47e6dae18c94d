"""Features of each customer in a block."""

import numpy as np

from recsys.core import columns as c
from recsys.core.arrays import FloatArray, IntArray
from recsys.core.columns import EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import EventArrays
from recsys.data.history.pairs import Pairs, divide_or_nan, gather_values
from recsys.kernels.similarity import normalize_rows
from recsys.ranking.features.attributes import compute_attribute_features
from recsys.ranking.features.columns import FeatureColumns, FeatureSpec
from recsys.recommenders.scores import TopK

_COUNTED_EVENT_KINDS = (
    EventKind.LOGIN,
    EventKind.SEARCH,
    EventKind.VIEW,
    EventKind.WISHLIST,
    EventKind.CART,
    EventKind.PURCHASE,
    EventKind.RETURN,
)
_UNCONSTRAINED_SPEC = FeatureSpec("customer")
# Totals since the log began grow with time, so drift checks skip them.
_CUMULATIVE_SPEC = FeatureSpec("customer", drift=False)


def compute_log_relative_popularity(history: History) -> FloatArray:
    """Return the logarithm of each product's popularity relative to the mean."""
    popularity = history.popularity(28)
    return np.asarray(np.log(popularity / (popularity.mean() + 1e-9) + 0.01))


def compute_customer_features(
    customers: CustomerHistory, log_relative_popularity: FloatArray
) -> FeatureColumns:
    """Compute the built-in customer features, with one row for each of `customers`."""
    events = customers.events.interactions
    mean_log_popularity = _compute_mean_per_customer(
        events, log_relative_popularity[events.product]
    )
    attribute_columns = compute_attribute_features(customers.customer_attributes, "customer")
    return (
        _compute_activity_features(customers.events)
        | _compute_conversion_features(events)
        | _compute_order_features(customers.events.purchases)
        | _UNCONSTRAINED_SPEC.create_columns({"mainstream": mean_log_popularity})
        | _compute_category_features(customers)
        | attribute_columns.take(customers.attribute_rows)
    )


def _compute_mean_per_customer(events: EventArrays, values: FloatArray) -> FloatArray:
    is_known = ~np.isnan(values)
    return divide_or_nan(
        events.sum_by_customer(np.where(is_known, values, 0)), events.sum_by_customer(is_known)
    )


def _compute_days_since_event(events: EventArrays, reduce: np.ufunc = np.fmin) -> FloatArray:
    ages = np.full(events.shape[0], np.nan, np.float32)
    reduce.at(ages, events.customer, events.age_days)
    return ages


def _count_values_per_customer(events: EventArrays, values: IntArray, value_count: int) -> IntArray:
    counts = np.bincount(
        events.customer * value_count + values, minlength=events.shape[0] * value_count
    )
    return counts.reshape(-1, value_count)


def _compute_activity_features(events: EventArrays) -> FeatureColumns:
    decay_weights = events.compute_decay(28)
    has_section = events.section >= 0
    customer_section_keys = np.unique(
        events.customer[has_section].astype(np.int64) << 32 | events.section[has_section]
    )
    unconstrained = {
        f"{kind.name.lower()}s": events.sum_by_customer(decay_weights * (events.kind == kind))
        for kind in _COUNTED_EVENT_KINDS
    }
    unconstrained |= {
        "days_inactive": _compute_days_since_event(events),
        "rating": _compute_mean_per_customer(events, events.rating),
    }
    cumulative = {
        "sections": np.bincount(customer_section_keys >> 32, minlength=events.shape[0]),
        "days_known": _compute_days_since_event(events, np.fmax),
    }
    unconstrained_columns = _UNCONSTRAINED_SPEC.create_columns(unconstrained)
    return unconstrained_columns | _CUMULATIVE_SPEC.create_columns(cumulative)


def _compute_conversion_features(events: EventArrays) -> FeatureColumns:
    """Compute the features of conversion from views and carts to purchases."""
    is_purchase = events.kind == EventKind.PURCHASE
    first_view_age = events.find_earliest_by_pair(events.kind == EventKind.VIEW)
    last_cart_age = events.find_latest_by_pair(events.kind == EventKind.CART)
    days_to_purchase = first_view_age - events.find_earliest_by_pair(is_purchase)
    is_bought_since_cart = events.find_latest_by_pair(is_purchase) <= last_cart_age
    is_abandoned = ~np.isnan(last_cart_age) & ~is_bought_since_cart
    pairs = events.select_rows(events.pair_first_indices)
    unconstrained = {
        "hours_to_decide": _compute_mean_per_customer(
            pairs, np.where(days_to_purchase >= 0, days_to_purchase * 24, np.nan)
        ),
        "abandoned_carts": pairs.sum_by_customer(is_abandoned),
        "abandoned_share": divide_or_nan(
            pairs.sum_by_customer(is_abandoned), pairs.sum_by_customer(~np.isnan(last_cart_age))
        ),
        "conversion": divide_or_nan(
            pairs.sum_by_customer(~np.isnan(days_to_purchase)),
            pairs.sum_by_customer(~np.isnan(first_view_age)),
        ),
    }
    cumulative_columns = _CUMULATIVE_SPEC.create_columns({"products_met": pairs.sum_by_customer()})
    return _UNCONSTRAINED_SPEC.create_columns(unconstrained) | cumulative_columns


def _compute_order_features(purchases: EventArrays) -> FeatureColumns:
    orders = purchases.select_rows(np.unique(purchases.basket, return_index=True)[1])
    order_counts = orders.sum_by_customer()
    line_counts = purchases.sum_by_customer()
    last_order_age = _compute_days_since_event(orders)
    first_order_age = _compute_days_since_event(orders, np.fmax)
    order_interval = divide_or_nan(first_order_age - last_order_age, order_counts - 1)
    decay_weights = purchases.compute_decay(60)
    weekday_counts = _count_values_per_customer(orders, orders.weekday, 7)
    time_of_day_counts = _count_values_per_customer(orders, orders.time_of_day, 4)
    unconstrained = {
        "recent_orders": orders.sum_by_customer(orders.compute_decay(28)),
        "days_since_order": last_order_age,
        "order_gap": order_interval,
        "order_due": divide_or_nan(last_order_age, order_interval),
        "basket_size": divide_or_nan(line_counts, order_counts),
        "basket_value": divide_or_nan(
            purchases.sum_by_customer(purchases.price * purchases.quantity), order_counts
        ),
        "price": np.expm1(_compute_mean_per_customer(purchases, np.log1p(purchases.price))),
        "repeat_rate": divide_or_nan(
            purchases.sum_by_customer(decay_weights * ~purchases.is_pair_start),
            purchases.sum_by_customer(decay_weights),
        ),
        "discount_share": divide_or_nan(purchases.sum_by_customer(purchases.discount), line_counts),
        "usual_weekday": np.where(order_counts > 0, weekday_counts.argmax(axis=1), np.nan),
        "usual_time_of_day": np.where(order_counts > 0, time_of_day_counts.argmax(axis=1), np.nan),
        "weekend_share": divide_or_nan(weekday_counts[:, 5:].sum(axis=1), order_counts),
    }
    cumulative_columns = _CUMULATIVE_SPEC.create_columns({"orders": order_counts})
    return cumulative_columns | _UNCONSTRAINED_SPEC.create_columns(unconstrained)


def _compute_category_features(customers: CustomerHistory) -> FeatureColumns:
    if not (categories := customers.catalogue.text_fields.get(c.CATEGORY)):
        return FeatureColumns()
    events = customers.events.interactions
    shares = normalize_rows(events.to_matrix(events.compute_interest()) @ categories.matrix, 1)
    category_pairs = Pairs.from_matrix(shares)
    top_category = TopK.from_pairs(category_pairs, shares.data, 1)
    unconstrained = {
        "favourite_category": gather_values(
            categories.value_hashes, top_category.product_indices[:, 0]
        ),
        "favourite_category_share": top_category.scores[:, 0],
    }
    cumulative_columns = _CUMULATIVE_SPEC.create_columns({"categories": category_pairs.row_lengths})
    return cumulative_columns | _UNCONSTRAINED_SPEC.create_columns(unconstrained)
