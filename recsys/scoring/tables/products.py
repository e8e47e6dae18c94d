"""The products table: each product's name, URL, image and price, for display."""

import re
from urllib.parse import quote

import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray
from recsys.data.history import History
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.scoring.prices import compute_current_prices
from recsys.scoring.rules.restrictions import get_required_column

_COLUMN_ALIASES = {
    c.URL: ("url", "link", "product_url", "permalink"),
    c.IMAGE: ("image", "image_url", "image_link", "image_src"),
}
_PLACEHOLDER_PATTERN = r"\{([^{}]+)\}"


def build_product_table(history: History, is_eligible: BoolArray) -> pd.DataFrame:
    """Return a row for each product for sale, and for each of their parents without one."""
    catalogue = history.catalogue.frame
    groups = history.variant_groups
    ids = pd.Series(history.products)
    parents = pd.Series(groups.group_ids[groups.group_indices])
    table = pd.DataFrame(
        {
            c.PRODUCT_ID: ids,
            c.PARENT_ID: parents.mask(parents == ids),
            c.NAME: history.product_names,
        }
    )
    for column_name, headers in _COLUMN_ALIASES.items():
        columns = [catalogue[name].astype("str") for name in headers if name in catalogue]
        table[column_name] = columns[0] if columns else pd.Series(dtype="str")
    if template := history.settings.outputs.product_url:
        table[c.URL] = _format_urls(history, template, {c.PRODUCT_ID: ids, c.PARENT_ID: parents})
    if template := history.settings.outputs.image_url:
        table[c.IMAGE] = _format_urls(
            history, template, {c.PRODUCT_ID: ids, c.PARENT_ID: parents}, safe="/"
        )
    table[c.PRICE] = compute_current_prices(history)
    table[c.CURRENCY] = pd.Series(history.currencies.main_currency, table.index, "str")
    rows = table[history.for_sale].set_index(c.PRODUCT_ID)
    parents = _build_parent_rows(table[history.for_sale], history, is_eligible).set_index(
        c.PRODUCT_ID
    )
    # A parent's own row may lack what only its variants state.
    rows = rows.fillna(parents[[c.URL, c.IMAGE, c.PRICE]])
    return pd.concat([rows, parents[~parents.index.isin(rows.index)]]).reset_index()


def _build_parent_rows(
    rows: pd.DataFrame, history: History, is_eligible: BoolArray
) -> pd.DataFrame:
    """Return a row for each parent: its cheapest eligible variant, with their common title."""
    order = rows.assign(is_gone=~is_eligible[rows.index]).sort_values(["is_gone", c.PRICE])
    variants = rows.loc[order.index].dropna(subset=c.PARENT_ID)
    parents = variants.drop_duplicates(c.PARENT_ID)
    if "title" in history.catalogue.frame:
        titles = history.catalogue.frame["title"].astype("str").loc[parents.index]
        parents[c.NAME] = titles.fillna(parents[c.NAME])
    return parents.assign(
        **{c.PRODUCT_ID: parents[c.PARENT_ID], c.PARENT_ID: pd.Series(dtype="str")}
    )


def _format_urls(
    history: History, template: str, ids: dict[str, pd.Series], safe: str = ""
) -> pd.Series:
    """Fill the column placeholders of `template`. A product with a missing value gets null."""
    urls = pd.Series("", range(history.shape[1]), "str")
    for index, part in enumerate(re.split(_PLACEHOLDER_PATTERN, template)):
        if not index % 2:
            urls += part
            continue
        name = normalize_attribute_name(part)
        column = (
            ids[name] if name in ids else get_required_column(history.catalogue, part, "products")
        )
        urls += column.astype("str").map(quote, na_action="ignore", safe=safe).astype("str")
    return urls
