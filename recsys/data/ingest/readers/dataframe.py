"""Write DataFrames as Parquet, to be read like any other Parquet file."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.core.columns import CUSTOMER_ID, PRODUCT_ID
from recsys.core.errors import InputError
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.parsers import arrow_conversion


def write_parquet(frame: pd.DataFrame, file: Path, headers: HeaderMatcher) -> None:
    """Write the columns of `frame` to `file`, with its named index levels that are not columns."""
    named_columns = [(str(name), column) for name, column in frame.items()]
    named_columns += [
        (str(name), pd.Series(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    headers.check_duplicate_columns([name for name, _ in named_columns])
    arrays: dict[str, pa.Array] = {}
    for name, column in named_columns:
        if name not in arrays:
            arrays[name] = _convert_series(column)
    for native_name, name in headers.match(list(arrays)).items():
        if native_name in (CUSTOMER_ID, PRODUCT_ID):
            _check_id_precision(arrays[name], name)
    rows = pa.table({name: _narrow_array_type(array) for name, array in arrays.items()})
    pq.write_table(rows, file, write_statistics=False)


def _check_id_precision(ids: pa.Array, name: str) -> None:
    """Reject float `ids` that are too large to be exact, since distinct ids may have merged."""
    precision_limit = {pa.float32(): 2**24, pa.float64(): 2**53}.get(ids.type)
    if precision_limit and (pc.max(pc.abs(ids)).as_py() or 0) >= precision_limit:
        raise InputError(
            f"its column {name!r} holds ids that are too long for floats, and have lost digits. "
            f"Read it as text, as with dtype={{{name!r}: str}}.",
            code="rounded_ids",
            column=name,
        )


def _convert_series(column: pd.Series) -> pa.Array:
    """Convert `column` to Arrow, as text if Parquet cannot represent its type."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        categories = _convert_series(pd.Series(column.cat.categories))
        return categories.take(pa.array(codes, mask=codes < 0))
    if _is_arrow_compatible(column):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            array = pa.array(column, from_pandas=True)
            if "struct<>" not in str(array.type):
                return array
    values = column.to_numpy(object, na_value=None)
    return arrow_conversion.build_text_array([_normalize_value(value) for value in values])


def _is_arrow_compatible(column: pd.Series) -> bool:
    """Return True if Arrow converts `column` correctly.

    Arrow would give every value the type or time zone of the first, and a period as an integer.
    """
    if column.dtype != object:
        return not isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype)
    types = set(map(type, column.dropna().to_numpy()))
    return len(types) == 1 and not issubclass(types.pop(), datetime | bytes)


def _normalize_value(value: Any) -> Any:
    """Convert a collection to a list, or to JSON if it holds objects, as vendor mappings expect."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, set | frozenset | tuple | np.ndarray):
        value = list(value)
    if isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value)):
        return json.dumps(
            value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
        )
    return value


def _narrow_array_type(array: pa.Array) -> pa.Array:
    """Undo pandas' widening of integers with nulls to floats, and of dates to timestamps."""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_floating(array.type):
            return array.cast(pa.int64())
        if pa.types.is_timestamp(array.type) and not array.type.tz:
            days = array.cast(pa.date32())
            return days if days.cast(array.type).equals(array) else array
    return array
