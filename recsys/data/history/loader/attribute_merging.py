"""Merge the rows of a products, customers or stock file into one row per id.

Conflicts resolve conservatively: to the value that makes fewer products or customers eligible.
"""

import re

import pandas as pd

from recsys.core import columns as c
from recsys.data.history.id_lookup import canonicalize_ids, is_in
from recsys.data.history.loader.id_resolution import (
    IdResolver,
    build_unambiguous_mapping,
    list_key_columns,
    select_join_column,
)
from recsys.data.store.schema import ALL_COLUMNS, UNREADABLE_COLUMNS

# Columns of the merged stock table. Their values are store names, joined as `a|b`.
IN_STORES_COLUMN = "in_stores"
NOT_IN_STORES_COLUMN = "not_in_stores"

_VARIANT_COLUMNS = [c.PARENT_ID, c.VARIANT, "size", "color", "colour", c.STORE]
_SINGLE_VALUE_COLUMN_PATTERN = re.compile(
    f"name|title|url|link|image|description|{c.SELLS_WITHOUT_STOCK}|{c.FIRST_DAY_LISTED}"
    f"|{c.LAST_DAY_FOR_SALE}|date_sale"
)


def merge_product_rows(rows: pd.DataFrame, resolver: IdResolver) -> pd.DataFrame:
    """Return one row per resolved product id. Variants inherit their parent's attributes."""
    rows = rows.assign(**{c.FOR_SALE: rows.get(c.FOR_SALE, 1.0)})
    rows.loc[rows[UNREADABLE_COLUMNS] == ALL_COLUMNS, c.FOR_SALE] = 0
    product_ids = resolver.resolve_rows(rows)
    variant_keys = [
        canonicalize_ids(rows[name]) for name in (c.PRODUCT_ID, *_VARIANT_COLUMNS) if name in rows
    ]
    if c.PARENT_ID in rows:
        rows = rows.assign(**{c.PARENT_ID: _resolve_parent_ids(rows, product_ids)})
        rows = _inherit_parent_attributes(rows, product_ids)
    rows[c.FOR_SALE] = rows[c.FOR_SALE].fillna(0)
    if not product_ids.equals(rows[c.PRODUCT_ID]):
        rows[c.FILE_ID] = rows[c.PRODUCT_ID]
    for_sale_first = rows[c.FOR_SALE].sort_values(ascending=False, kind="stable").index
    table = _merge_duplicate_rows(
        rows.loc[for_sale_first], product_ids[for_sale_first], c.PRODUCT_ID, "min"
    )
    if len(table) < len(rows):
        table = table.assign(**_aggregate_variant_availability(rows, product_ids, variant_keys))
    return table.drop(columns=c.PRODUCT_ID)


def merge_customer_rows(rows: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Return one row per id in `ids`. A refusal in any of a customer's rows takes priority."""
    if c.NO_MARKETING in rows:  # an invalid row may have been a refusal
        rows = rows.assign(**{c.NO_MARKETING: rows[c.NO_MARKETING].fillna(1)})
    return _merge_duplicate_rows(rows, ids, c.CUSTOMER_ID, "max").drop(columns=c.CUSTOMER_ID)


def merge_stock_rows(rows: pd.DataFrame, resolver: IdResolver) -> pd.DataFrame:
    """Sum each product's stock over its locations.

    Rows with equal text columns describe one location, which takes their minimum.
    """
    product_ids = resolver.resolve_rows(rows).rename("id")
    units = rows[c.STOCK].clip(0).fillna(0)
    units = units.mask(product_ids.isin(product_ids[rows[UNREADABLE_COLUMNS] == ALL_COLUMNS]), 0)
    text_frame = rows.select_dtypes(exclude="number").drop(columns=UNREADABLE_COLUMNS)
    location_keys = [
        canonicalize_ids(text_frame[name])
        for name in text_frame
        if name not in list_key_columns(rows, c.PRODUCT_ID)[1:]
    ]
    units = units.groupby([product_ids, *location_keys], dropna=False).min()
    table = units.groupby("id").sum().to_frame(c.STOCK)
    if c.STORE in text_frame:
        in_stock = (units.groupby(["id", c.STORE]).sum() > 0).reset_index()
        for name, is_stocked in ((IN_STORES_COLUMN, True), (NOT_IN_STORES_COLUMN, False)):
            store_rows = in_stock[in_stock[c.STOCK] == is_stocked]
            table[name] = store_rows.groupby("id")[c.STORE].agg("|".join)
    return table


def _merge_duplicate_rows(
    rows: pd.DataFrame, ids: pd.Series, id_column: str, numeric_aggregation: str
) -> pd.DataFrame:
    """Merge rows with equal `ids`, reducing numeric columns with `numeric_aggregation`.

    Text values are joined, as in `nuts|milk`. Key and single-value columns take the first value.
    """
    rows = rows.set_axis(ids)[ids.notna().to_numpy()]
    is_repeated = rows.index.duplicated(keep=False)
    if not is_repeated.any():
        return rows
    repeated = rows[is_repeated]
    merged = repeated.groupby(level=0).first()
    numeric_columns = list(rows.select_dtypes("number"))
    merged[numeric_columns] = repeated[numeric_columns].groupby(level=0).agg(numeric_aggregation)
    for name in rows.select_dtypes("str").columns.difference(list_key_columns(rows, id_column)):
        if not _SINGLE_VALUE_COLUMN_PATTERN.search(name):
            joined = _join_distinct_values(repeated[name].dropna())
            merged[name] = joined.combine_first(merged[name])
    return pd.concat([rows[~is_repeated], merged])


def _join_distinct_values(values: pd.Series) -> pd.Series:
    """Join the distinct `values` with `|`, for each id that has more than one."""
    distinct = values[~pd.MultiIndex.from_arrays([values.index, values]).duplicated()]
    return distinct[distinct.index.duplicated(keep=False)].groupby(level=0).agg("|".join)


def _aggregate_variant_availability(
    rows: pd.DataFrame, ids: pd.Series, variant_keys: list[pd.Series]
) -> dict[str, pd.Series]:
    """Aggregate stock and for-sale status by id. One available variant is sufficient.

    Rows that differ in `variant_keys` are different variants.
    """
    has_invalid_row = ids.isin(ids[rows[UNREADABLE_COLUMNS] == ALL_COLUMNS])
    for_sale = rows[c.FOR_SALE].mask(has_invalid_row, 0)
    stock = rows.get(c.STOCK, float("nan"))
    availability = pd.DataFrame({c.FOR_SALE: for_sale, c.STOCK: stock}).fillna(float("inf"))
    variants = availability.groupby([ids.rename("id"), *variant_keys], dropna=False).min()
    variants[c.STOCK] = variants[c.STOCK].clip(0).mask(variants[c.FOR_SALE] == 0, 0)
    totals = variants.groupby("id").agg({c.FOR_SALE: "max", c.STOCK: "sum"})
    return {
        name: totals[name].replace(float("inf"), float("nan")) for name in totals if name in rows
    }


def _resolve_parent_ids(rows: pd.DataFrame, ids: pd.Series) -> pd.Series:
    """Return each row's parent id. A parent may be referenced by another key, or have no row."""
    parent_keys = canonicalize_ids(rows[c.PARENT_ID])
    columns = [
        name for name in list_key_columns(rows, c.PRODUCT_ID) if name not in (c.PARENT_ID, c.NAME)
    ]
    column = select_join_column(rows, columns, parent_keys.value_counts())
    id_by_key = build_unambiguous_mapping(canonicalize_ids(rows[column]), ids)
    return parent_keys.map(id_by_key).astype("str").fillna(parent_keys)


def _inherit_parent_attributes(rows: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Fill variants' null values from their parent. A parent not for sale overrides them."""
    is_parent = is_in(ids, rows[c.PARENT_ID]) & (ids != rows[c.PARENT_ID])
    if not is_parent.any():
        return rows
    parents = _merge_duplicate_rows(rows[is_parent], ids[is_parent], c.PRODUCT_ID, "min")
    parent_rows = parents.reindex(rows[c.PARENT_ID]).set_axis(rows.index)
    excluded_columns = {*list_key_columns(rows, c.PRODUCT_ID), UNREADABLE_COLUMNS} - {c.NAME}
    inherited_columns = [name for name in rows if name not in excluded_columns]
    filled_columns = {name: rows[name].fillna(parent_rows[name]) for name in inherited_columns}
    filled = rows.assign(**filled_columns)
    filled[c.FOR_SALE] = filled[c.FOR_SALE].mask(parent_rows[c.FOR_SALE] == 0, 0)
    unreadable = rows[UNREADABLE_COLUMNS].str.cat(parent_rows[UNREADABLE_COLUMNS], na_rep="")
    return filled.assign(**{UNREADABLE_COLUMNS: unreadable.mask(unreadable == "")})
