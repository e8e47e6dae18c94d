"""Resolve the ids and categories in the shop's rules to products."""

import re

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.cache import cached
from recsys.core.identifiers import canonicalize_id
from recsys.core.settings.rules import Rules
from recsys.data.history import History
from recsys.data.history.id_lookup import canonicalize_ids
from recsys.data.history.loader.id_resolution import list_key_columns
from recsys.scoring.rules.restrictions import get_required_column, split_values

_LEVEL_SEPARATOR_PATTERN = r"\s*[>/,]\s*"


@cached
def get_product_categories(history: History) -> pd.Series:
    """Return each product's categories in lower case, one a row, indexed by product index."""
    return split_values(get_required_column(history.catalogue, c.CATEGORY, "products"), "[|;]")


def match_product_keys(history: History, ids: list[str]) -> BoolArray:
    """Return a mask of the products whose id, SKU, name or parent is in `ids`."""
    canonical_ids = set(map(canonicalize_id, ids))
    if not canonical_ids:
        return np.zeros(history.shape[1], bool)
    frame = history.catalogue.frame
    keys = [pd.Series(history.products), history.product_names]
    keys += [frame[name] for name in list_key_columns(frame, c.PRODUCT_ID)]
    return np.asarray(np.any([canonicalize_ids(key).isin(canonical_ids) for key in keys], axis=0))


def match_categories(history: History, names: list[str]) -> BoolArray:
    """Return a mask of the products with a category, or a level of `A > B`, in `names`."""
    is_match = np.zeros(history.shape[1], bool)
    if names:
        categories = get_product_categories(history)
        is_match[categories.index[has_category_level(categories, names)]] = True
    return is_match


def has_category_level(values: pd.Series, names: list[str]) -> BoolArray:
    """Return a mask of the lower-case `values` that equal or are nested in one of `names`."""
    paths = ">" + values.str.replace(_LEVEL_SEPARATOR_PATTERN, ">", regex=True) + ">"
    levels = (re.sub(_LEVEL_SEPARATOR_PATTERN, ">", name.strip().casefold()) for name in names)
    masks = [paths.str.contains(f">{level}>", regex=False) for level in levels]
    return np.asarray(np.any(masks, axis=0))


def find_unmatched_names(history: History, rules: Rules) -> list[str]:
    """Return the ids and categories in `rules` that match no product, such as typos."""
    product_keys = [
        *rules.blocked_products,
        *(name for block in rules.blocks for name in block.products),
    ]
    categories = [*rules.blocked_categories, *rules.repeats]
    categories += [name for block in rules.blocks for name in block.categories]
    merchandised = [*rules.promoted, *(pin.product for pin in rules.pins)]
    return [
        *(
            name
            for name in product_keys
            if not (name in history.products or match_product_keys(history, [name]).any())
        ),
        *(name for name in merchandised if not resolve_merchandised_products(history, name).size),
        *(name for name in categories if not match_categories(history, [name]).any()),
    ]


def resolve_merchandised_products(history: History, name: str) -> IntArray:
    """Return the product indices for a pin's or boost's `name`, most popular first.

    A parent id resolves to its variants.
    """
    if name in history.products:
        return np.array([history.products.get_loc(name)])
    indices = np.flatnonzero(match_product_keys(history, [name]))
    return indices[np.argsort(-history.popularity(28)[indices], kind="stable")]
