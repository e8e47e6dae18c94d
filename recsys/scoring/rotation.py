"""Read the products that a rotating list published on earlier days, and so now excludes.

The current day's lists never count, so a rerun gives the same lists.
"""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from recsys.core import columns as c
from recsys.core.errors import translate_decode_errors
from recsys.core.settings.lists import ListKey
from recsys.data.history import CustomerHistory
from recsys.data.history.id_lookup import (
    canonicalize_customer_ids,
    find_indices,
    get_canonical_index,
)
from recsys.scoring.list_definitions import NamedList

type RotationPathGetter = Callable[[str, date], Path]  # (list name, day) -> its file


def read_rotation_history(
    shard: CustomerHistory,
    lists: dict[str, NamedList],
    get_path: RotationPathGetter,
    effective_date: date,
) -> dict[ListKey, Any]:
    """Return a sparse (customer, product) matrix of recent listings for each rotating list."""
    matrices: dict[ListKey, Any] = {}
    for name, named_list in lists.items():
        days = named_list.definition.list_rotation_days(effective_date)
        for path in filter(Path.exists, (get_path(name, day) for day in days)):
            day_rows = _read_rotation_file(path, shard.customers)
            for value, rows in day_rows.groupby(c.FOR_VALUE, dropna=False):
                key = name, value if isinstance(value, str) else None
                listed = _build_listed_matrix(rows, shard)
                matrices[key] = matrices[key] + listed if key in matrices else listed
    return matrices


def _read_rotation_file(path: Path, ids: pd.Index) -> pd.DataFrame:
    """Read the rows of `path` within the range of `ids` and their canonical forms."""
    aliases = ids.append(get_canonical_index(ids))
    id_range = [(c.CUSTOMER_ID, ">=", aliases.min()), (c.CUSTOMER_ID, "<=", aliases.max())]
    with translate_decode_errors(path, "Delete it; that day's products may then be listed again."):
        rows = pd.read_parquet(path, filters=id_range)
    return canonicalize_customer_ids(
        rows.reindex(columns=[c.CUSTOMER_ID, c.PRODUCT_ID, c.FOR_VALUE])
    )


def _build_listed_matrix(rows: pd.DataFrame, history: CustomerHistory) -> Any:
    customer_indices = find_indices(rows[c.CUSTOMER_ID], get_canonical_index(history.customers))
    product_indices = history.products.get_indexer(rows[c.PRODUCT_ID])
    is_known = (customer_indices >= 0) & (product_indices >= 0)
    coordinates = (
        customer_indices[is_known].astype(np.int32),
        product_indices[is_known].astype(np.int32),
    )
    return sparse.csr_array((np.ones(is_known.sum(), bool), coordinates), history.shape)
