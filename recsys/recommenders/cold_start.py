"""Estimate the attention of cold products, which are listed but have no events yet."""

from datetime import date, timedelta

import numpy as np

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray
from recsys.core.cache import cached
from recsys.data.history import History
from recsys.recommenders.product_terms import build_tfidf_matrix

_MAX_LAUNCH_AGE_DAYS = 28
_COLD_ATTENTION_FACTOR = 0.5  # corrects survivorship bias: only launches with events are observed
# minimum expected launches per warm product, even after a month with none
_MIN_LAUNCH_RATIO = 0.02
# Above this many per expected launch, products with no events are treated as dead stock.
_MAX_COLD_PRODUCTS_PER_LAUNCH = 3
_MIN_COLD_PRODUCT_LIMIT = 10  # up to this many are never treated as dead stock


@cached
def compute_cold_mask(history: History) -> BoolArray:
    """Return a mask of the products on offer that have no events and appear to be new."""
    is_cold: BoolArray = history.on_offer & np.isnan(history.first_seen)
    if not is_cold.any():
        return is_cold
    launch_cutoff = history.as_of - timedelta(_MAX_LAUNCH_AGE_DAYS)
    is_cold &= ~history.attribute_tables.products.get_as_of(launch_cutoff).is_listed
    # Exclude existing products that were relisted under a new id, and those with a price of 0.
    warm_names = history.product_names[~np.isnan(history.first_seen)].dropna()
    is_cold &= ~history.product_names.isin(warm_names).to_numpy()
    is_cold &= history.catalogue.numeric_columns.get(c.PRICE, np.nan) != 0
    max_cold_count = max(
        _MIN_COLD_PRODUCT_LIMIT, _MAX_COLD_PRODUCTS_PER_LAUNCH * _estimate_launch_count(history)
    )
    for candidate_mask in (is_cold, is_cold & compute_added_mask(history)):
        if candidate_mask.sum() <= max_cold_count:
            return candidate_mask
    return np.zeros_like(is_cold)


def compute_added_mask(history: History) -> BoolArray:
    """Return a mask of the products that are absent from the shop's first products file."""
    return np.asarray(~history.attribute_tables.products.get_as_of(date.min).has_row)


@cached
def estimate_attention(history: History, half_life: float) -> FloatArray:
    """Return `History.attention`, with cold products imputed from recent launches."""
    attention = history.attention(half_life)
    is_cold = compute_cold_mask(history)
    is_warm = _compute_warm_mask(history)
    if is_cold.any() and attention[is_warm].any():
        is_launch = _compute_launch_mask(history)
        median_attention = np.median(attention[is_launch if is_launch.any() else is_warm])
        # If cold products outnumber launches, some are dead stock, so scale all of them down.
        mean_cold_attention = (
            _COLD_ATTENTION_FACTOR
            * median_attention
            * min(1, _estimate_launch_count(history) / is_cold.sum())
        )
        relative_attention = _estimate_relative_attention(history, attention, is_warm)[is_cold]
        attention[is_cold] = mean_cold_attention * relative_attention / relative_attention.mean()
    return attention


def compute_max_launch_age(history: History, days: float) -> float:
    """Return the maximum age in days of a new product: `days`, capped at half the log's span.

    The cap is needed because every product is first seen at the start of the log.
    """
    return min(days, float(np.nanmax(history.first_seen, initial=0)) / 2)


def _compute_launch_mask(history: History) -> BoolArray:
    return np.asarray(
        history.on_offer
        & (history.first_seen <= compute_max_launch_age(history, _MAX_LAUNCH_AGE_DAYS))
    )


def _compute_warm_mask(history: History) -> BoolArray:
    return np.asarray(history.on_offer & ~np.isnan(history.first_seen))


def _estimate_launch_count(history: History) -> float:
    warm_count = np.count_nonzero(_compute_warm_mask(history))
    launch_count = int(_compute_launch_mask(history).sum())
    return max(1.0, launch_count, float(_MIN_LAUNCH_RATIO * warm_count))


def _estimate_relative_attention(
    history: History, attention: FloatArray, is_warm: BoolArray
) -> FloatArray:
    """Estimate each product's attention from those that share its terms, relative to the mean."""
    terms = build_tfidf_matrix(history)
    relative_attention = is_warm * attention / attention[is_warm].mean()
    term_attention = (relative_attention @ terms + 1) / (is_warm.astype(np.float32) @ terms + 1)
    return np.asarray((terms @ term_attention + 0.1) / (terms.sum(axis=1) + 0.1))
