"""Convert ids between the API caller's types and the internal text form."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.data.history.loader.id_resolution import convert_ids_to_text


def merge_customer_tables(lists: list[pd.DataFrame], customers: pd.Index) -> pd.DataFrame:
    """Concatenate `lists`, and stably sort the rows in the order of `customers`."""
    table = pd.concat(lists)
    return table.take(np.argsort(customers.get_indexer(table[c.CUSTOMER_ID]), kind="stable"))


def parse_requested_ids(ids: Any) -> pd.Series:
    """Return the distinct `ids` in their original type, indexed by their text form."""
    if isinstance(ids, pd.DataFrame):
        raise TypeError("Give a column of ids, not a DataFrame.")
    items = ids if pd.api.types.is_list_like(ids) else [ids]
    values = [value for value in items if not pd.isna(value)]
    requested = pd.Series(values, convert_ids_to_text(values), None if values else "str")
    return requested[~requested.index.duplicated()]


def restore_requested_ids(table: pd.DataFrame, column: str, requested: pd.Series) -> pd.DataFrame:
    """Replace the ids in `column` by the values of `requested`, from `parse_requested_ids`."""
    return table.assign(**{column: requested[table[column].astype("str")].array})


def restore_id_dtypes(table: pd.DataFrame, integer_ids: Iterable[str]) -> pd.DataFrame:
    """Convert categorical columns to text, and the columns `integer_ids` to int64 if possible."""
    table = table.astype(dict.fromkeys(table.select_dtypes(["category", "object", "str"]), "str"))
    names = {*integer_ids}
    if c.PRODUCT_ID in integer_ids:
        names |= {c.WITH_PRODUCT_ID, c.ANCHOR_PRODUCT_ID}
    for name in names & set(table):
        if table[name].str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
            table[name] = table[name].astype("int64")
    return table.reset_index(drop=True)
