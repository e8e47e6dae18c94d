"""Features of each product. Counts are shares of the shop's total, so they compare across dates."""

import numpy as np

from recsys.core import columns as c
from recsys.core.arrays import FloatArray
from recsys.data.history import History
from recsys.data.history.aggregates import compute_repurchase_totals
from recsys.data.history.events import mark_run_starts
from recsys.data.history.history import DEMAND_HALF_LIFE_DAYS
from recsys.data.history.pairs import divide_or_nan, gather_values
from recsys.kernels.aggregation import sum_by_group
from recsys.ranking.features.attributes import compute_attribute_features
from recsys.ranking.features.columns import FeatureColumns, FeatureSpec

_LOOKBACK_WEEKS = 10
_POPULARITY_HALF_LIVES_DAYS = (1, 3, 7, 28, 112)
_UNCONSTRAINED_SPEC = FeatureSpec("product")
_INCREASING_SPEC = FeatureSpec("product", direction=1)
_MAX_AGE_RATIO = 0.8  # of the log's length; a greater age would leak the date to the ranker


def compute_product_features(history: History) -> FeatureColumns:
    """Compute the built-in product features, with one row for each product of `history`."""
    age = history.first_seen
    days_known = np.where(age < _MAX_AGE_RATIO * np.nanmax(age, initial=0), age, np.nan)
    inactivity = {
        "days_unseen": history.last_seen,
        # High during a stock-out.
        "sales_missed": history.last_seen * history.attention(DEMAND_HALF_LIFE_DAYS),
    }
    return (
        _compute_popularity_features(history)
        | _UNCONSTRAINED_SPEC.create_columns(_compute_price_features(history))
        | _compute_purchase_behaviour_features(history)
        | _compute_weekly_stability_features(history)
        | _UNCONSTRAINED_SPEC.create_columns(_compute_revisit_features(history) | inactivity)
        | FeatureSpec("product", drift=False).create_columns({"days_known": days_known})
        | compute_attribute_features(history.catalogue, "product")
    )


def _normalize_counts(counts: FloatArray) -> FloatArray:
    return divide_or_nan(counts, counts.sum())


def _compute_popularity_features(history: History) -> FeatureColumns:
    purchases = history.purchases
    increasing = {}
    unconstrained = {
        f"buyers_{days}d": _normalize_counts(history.popularity(days))
        for days in _POPULARITY_HALF_LIVES_DAYS
    }
    for days in (2, 7, 28):
        increasing[f"new_buyers_{days}d"] = _normalize_counts(
            purchases.sum_by_product(purchases.compute_decay(days) * purchases.is_pair_start)
        )
        unconstrained[f"orders_{days}d"] = _normalize_counts(
            purchases.sum_by_product(purchases.compute_decay(days))
        )
        unconstrained[f"attention_{days}d"] = _normalize_counts(history.attention(days))
    for short_days, long_days in ((2, 28), (7, 28)):
        increasing[f"trend_{short_days}d"] = divide_or_nan(
            unconstrained[f"orders_{short_days}d"], unconstrained[f"orders_{long_days}d"]
        )
    increasing["trend_28d"] = divide_or_nan(
        unconstrained["buyers_28d"], unconstrained["buyers_112d"]
    )
    increasing["trend_1d"] = divide_or_nan(unconstrained["buyers_1d"], unconstrained["buyers_7d"])
    increasing["trend_new_buyers"] = divide_or_nan(
        increasing["new_buyers_7d"], increasing["new_buyers_28d"]
    )
    # Down-weight heavy buyers, whose individual purchases carry less information.
    customer_weights = (1 + purchases.sum_by_customer(purchases.compute_decay(14))) ** -0.5
    new_buyer_counts = purchases.sum_by_product(
        purchases.compute_decay(14) * purchases.is_pair_start * customer_weights[purchases.customer]
    )
    increasing["new_buyers_choosy"] = _normalize_counts(new_buyer_counts)
    if categories := history.category_field:
        recent_shares, baseline_shares = (
            _normalize_counts(history.popularity(days) @ categories.matrix) for days in (3, 28)
        )
        unconstrained["category_trend"] = gather_values(
            divide_or_nan(recent_shares, baseline_shares), categories.primary_codes
        )
    unconstrained_columns = _UNCONSTRAINED_SPEC.create_columns(unconstrained)
    return unconstrained_columns | _INCREASING_SPEC.create_columns(increasing)


def _compute_price_features(history: History) -> dict[str, FloatArray]:
    sales = history.events.purchases
    priced_sales = history.purchases if history.purchases.price.any() else sales
    has_price = priced_sales.price > 0

    def compute_mean_price(half_life: float) -> FloatArray:
        weights = priced_sales.compute_decay(half_life) * has_price
        return divide_or_nan(
            priced_sales.sum_by_product(np.nan_to_num(priced_sales.price) * weights),
            priced_sales.sum_by_product(weights),
        )

    catalogue_price = history.catalogue.numeric_columns.get(c.PRICE)
    recent_price = compute_mean_price(2)
    weights = sales.compute_decay(7)
    price = (
        recent_price
        if catalogue_price is None
        else np.where(np.isnan(recent_price), catalogue_price, recent_price)
    )
    discounted_sales = sales.sum_by_product(weights * sales.discount)
    return {
        "price": price,
        "price_to_usual": divide_or_nan(recent_price, compute_mean_price(60)),
        "discounted_share": divide_or_nan(discounted_sales, sales.sum_by_product(weights)),
    }


def _compute_purchase_behaviour_features(history: History) -> FeatureColumns:
    purchases = history.purchases
    events = history.events.interactions
    is_repeat = ~purchases.is_pair_start
    orders = purchases.sum_by_product()
    (repeat_orders, interval_sums) = compute_repurchase_totals(purchases)
    visitor_counts = np.bincount(events.pairs.products, minlength=history.shape[1])
    decay_weights = purchases.compute_decay(21)
    log_buyer_purchases = np.log1p(purchases.sum_by_customer())[purchases.customer]
    has_rating = ~np.isnan(events.rating)
    prior_repeat_rate = is_repeat.sum() / max(1, len(is_repeat))
    prior_conversion = len(purchases.pair_first_indices) / max(1, len(events.pair_first_indices))
    conversion = (orders - repeat_orders + 3 * prior_conversion) / (visitor_counts + 3)
    unconstrained = {
        "repeat_rate": (repeat_orders + 3 * prior_repeat_rate) / (orders + 3),
        "recent_repeat_rate": (
            purchases.sum_by_product(is_repeat * decay_weights) + prior_repeat_rate
        )
        / (purchases.sum_by_product(decay_weights) + 1),
        "buyers_size": divide_or_nan(
            purchases.sum_by_product(log_buyer_purchases * decay_weights),
            purchases.sum_by_product(decay_weights),
        ),
        "repeat_gap": divide_or_nan(interval_sums, repeat_orders),
        "rating": divide_or_nan(
            events.sum_by_product(np.nan_to_num(events.rating)), events.sum_by_product(has_rating)
        ),
    }
    unconstrained_columns = _UNCONSTRAINED_SPEC.create_columns(unconstrained)
    return unconstrained_columns | _INCREASING_SPEC.create_columns({"conversion": conversion})


def _compute_weekly_stability_features(history: History) -> FeatureColumns:
    """Compute the median and variation of weekly shares, to separate staples from spikes."""
    purchases = history.purchases
    columns = FeatureColumns()
    weeks = (purchases.age_days // 7).astype(np.int32)
    product_week_indices = np.where(
        weeks < _LOOKBACK_WEEKS, purchases.product * _LOOKBACK_WEEKS + weeks, -1
    )
    kinds = (
        ("orders", None, _UNCONSTRAINED_SPEC),
        ("new_buyers", purchases.is_pair_start, _INCREASING_SPEC),
    )
    for name, event_mask, spec in kinds:
        group_count = history.shape[1] * _LOOKBACK_WEEKS
        flat_counts = sum_by_group(product_week_indices, event_mask, group_count)
        weekly_counts = flat_counts.reshape(-1, _LOOKBACK_WEEKS)
        shares = weekly_counts / (weekly_counts.sum(axis=0) + 1)
        variation = divide_or_nan(shares.std(axis=1), shares.mean(axis=1))
        columns |= spec.create_columns({f"{name}_usual_week": np.median(shares, axis=1)})
        columns |= _UNCONSTRAINED_SPEC.create_columns({f"unevenness_of_{name}": variation})
    return columns


def _compute_revisit_features(history: History) -> dict[str, FloatArray]:
    """Compute how often each product is revisited, and bought a day or more after browsing."""
    events = history.events.interactions
    if not (is_browse := events.kind < c.EventKind.PURCHASE).any():
        return {}
    first_browse_age = events.find_earliest_by_pair(is_browse)
    products = events.pairs.products
    is_purchase = events.kind == c.EventKind.PURCHASE
    days_to_purchase = first_browse_age - events.find_earliest_by_pair(is_purchase)
    late_buyers = sum_by_group(products, days_to_purchase >= 1, history.shape[1])
    non_immediate_buyers = sum_by_group(
        products, (first_browse_age > 0) & ~(days_to_purchase < 1), history.shape[1]
    )
    visits = events.sum_by_product(events.is_pair_start | mark_run_starts(events.basket))
    prior_late_buyers = 10 * late_buyers.sum() / max(1, non_immediate_buyers.sum())
    return {
        "late_conversion": (late_buyers + prior_late_buyers) / (non_immediate_buyers + 10),
        "revisits": (visits + 3) / (sum_by_group(products, None, history.shape[1]) + 3),
    }
