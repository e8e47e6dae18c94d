"""Find equal rows by their 64-bit hashes."""

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys.core.arrays import BoolArray, IntArray
from recsys.data.store.schema import EVENT_COLUMNS_SQL, ORDER_REVERSED_AT

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # spreads a small number over all 64 bits


def hash_events(rows: pa.Table, connection: DuckDBPyConnection, *more_columns: str) -> IntArray:
    """Return a uint64 hash of each row's event columns and `more_columns`."""
    columns = ", ".join([EVENT_COLUMNS_SQL, ORDER_REVERSED_AT, *more_columns])
    hashed = connection.from_arrow(rows).select(f"hash({columns}) AS hash")
    return np.asarray(hashed.fetchnumpy()["hash"])


def combine_hashes(hashes: IntArray, integers: IntArray | BoolArray) -> IntArray:
    return np.asarray(hashes + integers.astype(np.uint64) * _HASH_MULTIPLIER)


def find_first_occurrences(hashes: IntArray, pools: IntArray | BoolArray) -> IntArray:
    """Return for each row the index of the first row with its hash, which may be itself.

    `pools` labels each row. Equal rows in one pool stay distinct: the nth matches another's nth.
    """
    first_indices = _find_first_indices(hashes)
    # Occurrences are counted only for a hash that repeats in one pool or occurs more than twice.
    is_duplicate = first_indices != np.arange(len(hashes))
    is_repeated = np.bincount(first_indices, minlength=len(hashes)) > 2
    is_repeated[first_indices[is_duplicate & (pools == pools[first_indices])]] = True
    repeated_indices = np.flatnonzero(is_repeated[first_indices])
    pool_hashes = pd.Series(combine_hashes(hashes[repeated_indices], pools[repeated_indices]))
    occurrences = pool_hashes.groupby(pool_hashes, sort=False).cumcount().to_numpy()
    occurrence_hashes = combine_hashes(hashes[repeated_indices], occurrences)
    first_indices[repeated_indices] = repeated_indices[_find_first_indices(occurrence_hashes)]
    return first_indices


def _find_first_indices(keys: IntArray) -> IntArray:
    codes, _ = pd.factorize(keys)
    # Codes are numbered in the order of their first appearance.
    first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return np.asarray(first_indices[codes])
