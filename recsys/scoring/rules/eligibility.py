"""The product-level rules, which do not depend on the customer."""

from datetime import timedelta

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.errors import SettingsError
from recsys.core.settings.lists import ListSettings
from recsys.core.settings.rules import Rules
from recsys.data.history import History
from recsys.data.history.availability import compute_expired_mask
from recsys.data.history.variants import VariantGroups
from recsys.scoring.rules.filters import match_conditions
from recsys.scoring.rules.product_matching import (
    get_product_categories,
    match_categories,
    match_product_keys,
)
from recsys.scoring.rules.restrictions import get_required_column, is_unknown_value
from recsys.scoring.rules.status_codes import EligibilityStatus

_MAX_DUPLICATE_GROUP_SIZE = 10  # a name that more products share is generic, not a duplicate


def compute_product_statuses(history: History, rules: Rules, definition: ListSettings) -> IntArray:
    """Return each product's `EligibilityStatus` as int8. OUTRANKED means that it is eligible."""
    has_blocklisted_key = match_product_keys(history, rules.blocked_products)
    is_blocklisted = has_blocklisted_key | match_categories(history, rules.blocked_categories)
    is_expired = compute_expired_mask(history.catalogue, history.effective_date)
    is_for_sale = history.for_sale & ~is_expired
    if history.future_unpublished_mask is not None:
        is_for_sale = is_for_sale & ~history.future_unpublished_mask
    is_parent_blocklisted = history.variant_groups.get_parent_values(is_blocklisted, False)
    lacks_category = ~_has_category(history) if rules.blocked_categories else False
    is_inactive = compute_inactive_days(history) > rules.dead_after_days
    masks_by_status = {
        EligibilityStatus.BLOCKLISTED: is_blocklisted | is_parent_blocklisted,
        EligibilityStatus.NOT_FOR_SALE: ~is_for_sale,
        EligibilityStatus.OUT_OF_STOCK: ~history.on_offer,
        EligibilityStatus.UNKNOWN_CATEGORY: lacks_category,
        EligibilityStatus.INACTIVE: np.isnan(history.stock) & is_inactive,
        EligibilityStatus.FILTERED_OUT: ~match_conditions(history, definition.where),
    }
    masks = list(masks_by_status.values())
    return np.select(masks, list(masks_by_status), EligibilityStatus.OUTRANKED).astype(np.int8)


def _has_category(history: History) -> BoolArray:
    categories = get_product_categories(history)
    has_value = np.isin(
        np.arange(history.shape[1]), categories.index[~is_unknown_value(categories)]
    )
    return np.asarray(has_value & ~history.catalogue.is_unreadable(c.CATEGORY))


@cached
def compute_inactive_days(history: History) -> FloatArray:
    """Return the days from each product's latest event to the shop's, ignoring outlier dates.

    A parent's latest event may be one of its variants'.
    """
    end = history.last_day + timedelta(1)
    parents = history.variant_groups.parent_indices
    age_days = history.last_seen - (history.as_of - end).days
    if (is_outlier := age_days <= 0).any():
        age_days[is_outlier] = history.before(end).last_seen[is_outlier]
    inactive_days: FloatArray = age_days - np.nanmin(age_days, initial=np.inf)
    np.fmin.at(inactive_days, parents[parents >= 0], inactive_days[parents >= 0])
    return inactive_days


def find_repeatable_products(history: History, rules: Rules, definition: ListSettings) -> BoolArray:
    """Return a mask of the products that may be listed for a customer who has bought them.

    Only the list's own category policies override its `repeats = "exclude"`; the shop's do not.
    """
    by_category = definition.rules.repeats if definition.repeats == "exclude" else rules.repeats
    is_allowed, is_excluded = (
        match_categories(
            history, [name for name, policy in by_category.items() if policy == target_policy]
        )
        for target_policy in ("allow", "exclude")
    )
    policy = "allow" if definition.repeats == "due" else definition.repeats
    is_allowed_by_default = history.allows_repeats(policy or history.settings.repeats)
    return np.asarray((is_allowed | is_allowed_by_default) & ~is_excluded)


def merge_duplicate_products(history: History, groups: VariantGroups) -> VariantGroups:
    """Merge the `groups` of products that have two ids, so that a list holds only one."""
    codes, group_indices = pd.factorize(groups.group_indices[_find_first_duplicates(history)])
    return VariantGroups(
        codes.astype(np.int32), groups.group_ids[group_indices], groups.parent_indices
    )


@cached
def _find_first_duplicates(history: History) -> IntArray:
    """Return, for each product, the index of the first product with the same name.

    With a products file, products with equal names are duplicates only if their ids differ just in
    case.
    """
    keys = history.product_names.str.casefold()
    if history.catalogue.has_row.any() or not history.settings.rules.one_variant:
        keys += "\n" + pd.Series(history.products).str.casefold()
    indices = pd.Series(range(history.shape[1]))
    groups = indices.groupby(keys)
    is_small_group = groups.transform("size") <= _MAX_DUPLICATE_GROUP_SIZE
    first_indices = groups.transform("first").where(is_small_group)
    return np.asarray(first_indices.fillna(indices), np.int32)


def encode_primary_categories(history: History, rules: Rules) -> IntArray:
    """Return each product's first category code; -1 if it has none or there is no cap."""
    categories = get_product_categories(history) if rules.max_per_category else pd.Series()
    primary = categories[~categories.index.duplicated()].reindex(range(history.shape[1]))
    return np.asarray(pd.factorize(primary)[0], np.int32)


def compute_score_weights(history: History, rules: Rules) -> FloatArray | None:
    """Return the `rules.weight_by` weights, relative to the median. Missing values get 1."""
    if not rules.weight_by:
        return None
    column = get_required_column(history.catalogue, rules.weight_by, "products")
    if not pd.api.types.is_numeric_dtype(column):
        raise SettingsError(
            f"rules.weight_by names {rules.weight_by!r}, which does not hold numbers.",
            code="column_not_numeric",
            setting="rules.weight_by",
            column=rules.weight_by,
        )
    relative = (column / column[column > 0].median()).fillna(1).clip(0)
    return np.asarray(relative**rules.weight_power, np.float32)
