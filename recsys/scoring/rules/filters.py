"""Evaluate a list's `where` filter, and group products by its `per` column.

A product whose value is empty or unreadable meets no condition.
"""

import re

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.errors import SettingsError
from recsys.core.settings.lists import Condition, ListSettings
from recsys.data.history import History
from recsys.data.history.attributes import MULTI_VALUE_COLUMNS
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.scoring.prices import compute_current_prices
from recsys.scoring.rules.product_matching import (
    has_category_level,
    match_categories,
    match_product_keys,
)
from recsys.scoring.rules.restrictions import (
    get_required_column,
    is_unknown_value,
    match_value,
    split_values,
)


def match_conditions(history: History, where: dict[str, Condition]) -> BoolArray:
    """Return a mask of the products that meet every condition in `where`."""
    is_match = np.ones(history.shape[1], bool)
    for name, condition in where.items():
        column = _get_filter_column(history, name)
        is_match &= column.notna().to_numpy()
        if condition.any_of:
            is_match &= _match_any_value(history, column, condition.any_of)
        if condition.none_of:
            is_match &= ~_match_any_value(history, column, condition.none_of)
            is_match &= ~_has_unknown_value(column)
        if condition.min is not None or condition.max is not None:
            is_match &= _is_in_range(column, condition)
    return is_match


def find_unmatched_values(history: History, where: dict[str, Condition]) -> list[str]:
    """Return the values in `where` that no product has, such as typos."""
    return [
        value
        for name, condition in where.items()
        for value in (condition.any_of or []) + (condition.none_of or [])
        if not _match_any_value(history, _get_filter_column(history, name), [value]).any()
    ]


def group_products_by_value(
    history: History, definition: ListSettings, is_eligible: BoolArray
) -> dict[str, IntArray]:
    """Return the eligible product indices for each value of the `definition.per` column.

    Values are compared without case and keyed by their first spelling. The category `A > B` also
    counts in `A`.
    """
    column = _get_filter_column(history, definition.per or "")
    raw_values = column[is_eligible].dropna()
    is_numeric = pd.api.types.is_numeric_dtype(raw_values)
    raw_values = raw_values.astype("str").str.removesuffix(".0" if is_numeric else "")
    separators = "[|;,]" if column.name in MULTI_VALUE_COLUMNS else "[|;]"
    values = raw_values.str.split(separators, regex=True).explode().astype("str").str.strip()
    if column.name == c.CATEGORY:
        values = values.map(_list_category_prefixes).explode().astype("str")
    values = values[~is_unknown_value(values.str.casefold())]
    for name, condition in definition.where.items():
        if condition.any_of and _get_filter_column(history, name).name == column.name:
            are_paths = column.name == c.CATEGORY
            values = values[_match_requested_values(values, condition.any_of, are_paths)]
    groups = values.groupby(values.str.casefold().to_numpy())
    return {group.iloc[0]: np.unique(group.index).astype(np.int32) for _, group in groups}


def _match_requested_values(values: pd.Series, requested: list[str], are_paths: bool) -> BoolArray:
    """Return a mask of the `values` that match `requested`.

    A filter on the `per` column selects which values get a list, not every value of the matching
    products.
    """
    if are_paths:
        return has_category_level(values.str.casefold(), requested)
    masks = [match_value(values.str.casefold(), value) for value in requested]
    return np.asarray(np.any(masks, axis=0))


def _list_category_prefixes(path: str) -> list[str]:
    parts = re.split(r"\s*>\s*", path)
    return [" > ".join(parts[: depth + 1]) for depth in range(len(parts))]


def _get_filter_column(history: History, name: str) -> pd.Series:
    """Return the product column `name`. Ids, names and prices need no products file."""
    builtin_columns = {c.PRODUCT_ID: pd.Series(history.products), c.NAME: history.product_names}
    normalized_name = normalize_attribute_name(name)
    if normalized_name == c.PRICE and compute_current_prices(history).notna().any():
        return compute_current_prices(history).rename(normalized_name)
    if normalized_name in builtin_columns:
        return builtin_columns[normalized_name].rename(normalized_name)
    column = get_required_column(history.catalogue, name, "products")
    return column.mask(history.catalogue.is_unreadable(column.name))


def _match_any_value(history: History, column: pd.Series, requested: list[str]) -> BoolArray:
    if column.name == c.CATEGORY:
        return match_categories(history, requested)
    if column.name == c.PRODUCT_ID:
        return match_product_keys(history, requested)
    if pd.api.types.is_numeric_dtype(column):
        numbers = pd.Series(requested).replace({"yes": "1", "no": "0"})
        return np.asarray(column.isin(pd.to_numeric(numbers, errors="coerce").dropna()))
    # A comma may be a separator or part of a value, so try both.
    values = pd.concat([split_values(column), split_values(column, "[|;]")])
    is_match = np.any([match_value(values, value) for value in requested], axis=0)
    return np.isin(np.arange(len(column)), values.index[is_match])


def _has_unknown_value(column: pd.Series) -> BoolArray:
    values = split_values(column)
    return np.isin(np.arange(len(column)), values.index[is_unknown_value(values)])


def _is_in_range(column: pd.Series, condition: Condition) -> BoolArray:
    if not pd.api.types.is_numeric_dtype(column):
        raise SettingsError(
            f"A filter gives {column.name!r} a range, and it does not hold numbers.",
            code="column_not_numeric",
            column=column.name,
        )
    low = -np.inf if condition.min is None else condition.min
    high = np.inf if condition.max is None else condition.max
    return np.asarray(column.between(low, high))
