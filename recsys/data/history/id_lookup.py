"""Look up text ids among millions, with less time and memory than pandas needs."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.columns import CUSTOMER_ID
from recsys.core.identifiers import CANONICAL_ID_PATTERN, canonicalize_id

_HASH_CHUNK_ID_COUNT = 500_000  # Arrow's hash table takes about 100 bytes per id


def canonicalize_ids(ids: pd.Series) -> pd.Series:
    """Return the canonical form of each id, as text."""
    ids = ids.astype("str")
    is_noncanonical = ids.notna() & (
        ~ids.str.fullmatch(CANONICAL_ID_PATTERN) | ids.str.endswith(".0")
    )
    return (
        ids.mask(is_noncanonical, ids[is_noncanonical].map(canonicalize_id))
        if is_noncanonical.any()
        else ids
    )


def canonicalize_customer_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with canonical customer ids, which are stable between runs."""
    return rows.assign(**{CUSTOMER_ID: canonicalize_ids(rows[CUSTOMER_ID])})


def get_canonical_index(ids: pd.Index) -> pd.Index:
    return pd.Index(canonicalize_ids(pd.Series(ids)))


def find_indices(ids: pd.Series | pd.Index, reference_ids: pd.Series | pd.Index) -> IntArray:
    """Return the int32 index of each of `ids` in `reference_ids`, or -1.

    pandas' `get_indexer` takes seconds and much memory for a million strings.
    """
    queries = pa.array(ids.astype("str"), pa.large_string())
    references = pa.array(reference_ids.astype("str"), pa.large_string())
    if isinstance(references, pa.ChunkedArray):
        references = references.combine_chunks()
    indices = np.full(len(queries), -1, np.int32)
    for start in range(0, len(references), _HASH_CHUNK_ID_COUNT):
        chunk = references[start : start + _HASH_CHUNK_ID_COUNT]
        chunk_indices = pc.index_in(queries, chunk, skip_nulls=True)
        offset_indices = pc.add(chunk_indices, start).fill_null(-1)
        np.maximum(indices, offset_indices, out=indices, casting="unsafe")
    return indices


def is_in(ids: pd.Series | pd.Index, reference_ids: pd.Series | pd.Index) -> BoolArray:
    """Return a mask of the `ids` that are in `reference_ids`. Faster than pandas' `isin`."""
    return find_indices(ids, reference_ids) >= 0 if len(ids) else np.zeros(0, bool)
