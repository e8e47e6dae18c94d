"""Which products are for sale, and how many of each are in stock."""

from datetime import date

import numpy as np

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray
from recsys.data.history.attributes import EntityAttributes
from recsys.data.history.variants import VariantGroups


def compute_for_sale_mask(
    catalogue: EntityAttributes, is_logged: BoolArray, is_partial: bool
) -> BoolArray:
    """Return a mask of the products for sale.

    If `is_partial`, logged products that `catalogue` lacks are for sale too, unless it has
    invalid rows whose ids are unknown.
    """
    is_complete = catalogue.is_effective and (not is_partial or catalogue.has_unreadable_ids)
    exists = catalogue.is_listed if is_complete else catalogue.is_listed | is_logged
    return np.asarray(exists & (catalogue.frame.get(c.FOR_SALE, 1) != 0))


def compute_expired_mask(catalogue: EntityAttributes, day: date) -> BoolArray:
    """Return a mask of the products whose last day for sale is before `day`."""
    if c.LAST_DAY_FOR_SALE not in catalogue.frame:
        return np.zeros(len(catalogue.frame), bool)
    return np.asarray(catalogue.frame[c.LAST_DAY_FOR_SALE].astype("str") < str(day))


def compute_stock(
    catalogue: EntityAttributes, inventory: EntityAttributes, variant_groups: VariantGroups
) -> FloatArray:
    """Return each product's stock from `inventory`, else from `catalogue`, else its parent's."""
    catalogue_stock = catalogue.numeric_columns.get(c.STOCK, np.full(len(catalogue.frame), np.nan))
    inventory_stock = inventory.numeric_columns.get(c.STOCK, catalogue_stock)
    # A product that the stock file does not list may be in one of its invalid rows.
    default = 0 if inventory.is_effective and inventory.has_unreadable_ids else catalogue_stock
    stock = np.where(inventory.is_listed, inventory_stock, default)
    sells_without_stock = catalogue.frame.get(c.SELLS_WITHOUT_STOCK, "") == "true"
    stock = np.where(sells_without_stock, catalogue_stock, stock)
    return np.where(np.isnan(stock), variant_groups.get_parent_values(stock, np.nan), stock)
