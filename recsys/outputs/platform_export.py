"""Export related products as tables for Shopify's and WooCommerce's product importers.

An importer ignores fields that have no column, and clears fields whose value is empty. So a table
has as few columns as possible, and a product without recommendations keeps the value from the
shop's own export, minus ineligible products.
"""

import logging
import re

import pandas as pd

from recsys.core import columns as c
from recsys.core.io.csv_escaping import IMPORTER_FORMULA_PATTERN
from recsys.core.logs import warn_once
from recsys.data.history import History
from recsys.scoring.context import get_shop_filter
from recsys.scoring.tables.recommendation_set import RecommendationSet

logger = logging.getLogger(__name__)

SHOPIFY_MAX_FILE_BYTES = 15_000_000

_MAX_RELATED_PRODUCTS = 10  # Shopify's limit per field
_SHOPIFY_METAFIELD_PREFIX = "product.metafields.shopify--discovery--product_recommendation"
_REASON_CODE_BY_TABLE = {"similar_products": "similar_to", "bought_together": "bought_with"}


def build_shopify_table(recommendations: RecommendationSet, history: History) -> pd.DataFrame:
    """Build one row for each product for sale. The required title is copied from the export."""
    catalogue = _get_platform_key_columns(history, "shopify", ["title", "handle|url_handle"])
    handles = catalogue["handle|url_handle"]
    table = pd.DataFrame({"Handle": handles, "Title": catalogue["title"]})
    for table_name, kind in zip(_REASON_CODE_BY_TABLE, ("related", "complementary"), strict=True):
        related = _rank_related_products(recommendations, history, table_name, handles)
        values = related.map("; ".join)
        existing_values = _find_catalogue_column(
            history, f"product_recommendation_{kind}_products$"
        )
        existing_values = _remove_ineligible(existing_values, history, [handles], "; ")
        header = f"{kind.capitalize()} products ({_SHOPIFY_METAFIELD_PREFIX}.{kind}_products)"
        table[header] = handles.map(values).astype("str").fillna(existing_values)
    is_safe = table["Title"].notna() & ~_has_formula(table)
    table = table[history.for_sale & is_safe].dropna(subset="Handle").drop_duplicates("Handle")
    return table.dropna(subset=table.columns[2:], how="all")


def build_woocommerce_table(recommendations: RecommendationSet, history: History) -> pd.DataFrame:
    """Build one row for each product for sale that is not a variation."""
    platform_ids = _get_platform_key_columns(history, "woocommerce", ["id"])["id"]
    parent_indices = history.variant_groups.parent_indices
    platform_ids = platform_ids.where(platform_ids.str.fullmatch(r"\d+"))
    parent_ids = platform_ids.where(parent_indices < 0, platform_ids.to_numpy()[parent_indices])
    table = pd.DataFrame({"ID": parent_ids})
    is_included = history.for_sale & (parent_indices < 0) & parent_ids.notna()
    references = [
        "id:" + platform_ids,
        _find_catalogue_column(history, "^(sku|artikelnummer|ugs)$"),
    ]
    for table_name, header in zip(_REASON_CODE_BY_TABLE, ("Upsells", "Cross-sells"), strict=True):
        related = _rank_related_products(recommendations, history, table_name, parent_ids)
        related_texts = related.map(lambda ids: ", ".join(f"id:{related_id}" for related_id in ids))
        values = parent_ids.map(related_texts)
        column_name = header.lower().replace("-", "_")
        existing_values = _remove_ineligible(
            _find_catalogue_column(history, f"^{column_name}$"), history, references, ", "
        )
        table[header] = values.astype("str").fillna(existing_values)
        if column_name not in history.catalogue.frame:  # an empty value could clear unexported data
            is_included &= table[header].notna()
    return table[is_included & ~_has_formula(table)].dropna(subset=table.columns[1:], how="all")


def _has_formula(table: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows with a value that formula escaping would change."""
    return (
        table.astype("str")
        .apply(lambda column: column.str.match(IMPORTER_FORMULA_PATTERN))
        .any(axis=1)
    )


def _get_platform_key_columns(
    history: History, platform: str, names: list[str]
) -> dict[str, pd.Series]:
    """Return the catalogue columns `names`. If any is missing, warn and return all as null."""
    columns = {name: _find_catalogue_column(history, f"^({name})$") for name in names}
    if any(column.isna().all() for column in columns.values()):
        warn_once(
            logger, f"outputs.{platform} is empty, as the products file is not an export of it."
        )
        return {name: column[:0].reindex(column.index) for name, column in columns.items()}
    return columns


def _find_catalogue_column(history: History, pattern: str) -> pd.Series:
    """Return the first catalogue column that matches `pattern` as text, or else nulls."""
    columns = history.catalogue.frame.filter(regex=pattern)
    if columns.empty:
        return pd.Series(None, range(history.shape[1]), "str")
    column = columns.iloc[:, 0]
    is_number = pd.api.types.is_numeric_dtype(column)
    return column.astype("str").str.removesuffix(".0" if is_number else "")


def _remove_ineligible(
    values: pd.Series, history: History, references: list[pd.Series], separator: str
) -> pd.Series:
    """Remove from `values` each reference that identifies no eligible product.

    `references` are the columns by which the platform identifies products in such a value.
    """
    product_mask = pd.Series(get_shop_filter(history).is_eligible)
    reference_masks = [product_mask.set_axis(keys) for keys in references]
    is_eligible = pd.concat(reference_masks).groupby(level=0).any()
    is_eligible_by_reference = is_eligible.to_dict()
    is_unlisted_eligible = history.settings.catalogue.partial

    def filter_references(value: str) -> str:
        items = [item.strip() for item in re.split(rf"(?<!\\){separator.strip()}", value)]
        remaining = [
            item
            for item in items
            if is_eligible_by_reference.get(item.replace("\\,", ","), is_unlisted_eligible)
        ]
        return value if remaining == items else separator.join(remaining)

    return values.map(filter_references, na_action="ignore").astype("str")


def _rank_related_products(
    recommendations: RecommendationSet, history: History, table_name: str, keys: pd.Series
) -> pd.Series:
    """Return the top related keys for each of `keys`, summing scores over its variants."""
    variant_groups = history.variant_groups
    group_ids = variant_groups.group_ids[variant_groups.group_indices]
    key_by_id = pd.concat([keys.set_axis(history.products), keys.set_axis(group_ids)])
    key_by_id = key_by_id[~key_by_id.index.duplicated()]
    rows = recommendations.read_table(table_name)
    rows = rows[rows[c.REASON_CODE] == _REASON_CODE_BY_TABLE[table_name]]
    id_columns = (c.WITH_PRODUCT_ID, c.PRODUCT_ID)
    pairs = pd.DataFrame({name: rows[name].astype("str").map(key_by_id) for name in id_columns})
    pairs = pairs.assign(score=rows[c.SCORE])
    pairs = pairs[pairs[c.WITH_PRODUCT_ID] != pairs[c.PRODUCT_ID]]
    summed_scores = (
        pairs.groupby([c.WITH_PRODUCT_ID, c.PRODUCT_ID])
        .score.sum()
        .sort_values(ascending=False, kind="stable")
    )
    return (
        summed_scores.reset_index()
        .groupby(c.WITH_PRODUCT_ID)[c.PRODUCT_ID]
        .agg(lambda related_keys: list(related_keys[:_MAX_RELATED_PRODUCTS]))
    )
