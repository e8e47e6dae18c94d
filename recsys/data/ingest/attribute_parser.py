"""Parse the rows of a products, customers or stock file into an id and typed attributes."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray
from recsys.core.errors import InputError
from recsys.core.io.memory_map import iter_batches, spill_column
from recsys.data.ingest.column_mapping.aliases import ALTERNATE_KEY_HEADERS
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.data.ingest.parsers import booleans, column_ops, money, numbers
from recsys.data.ingest.sale_terms import apply_sale_terms
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.schema import ALL_COLUMNS, LINE_NUMBER, ROW_ERROR, UNREADABLE_COLUMNS

_IDENTIFIER_COLUMN_PATTERN = re.compile(r"(^|_)(id|code|zip|postcode|sku|ean|phone|no|number)$")
# Exports for the platforms' importers copy these columns verbatim, so they stay text.
_PASSTHROUGH_COLUMN_PATTERN = re.compile(r"^(title|upsells|cross_sells)$|product_recommendation_")
_ERROR_VALUE_PATTERN = (
    r"^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|ERROR!|NV|WERT!|BEZUG!|#+)$|\x{FFFD}"
)
_EXCLUDED_PRODUCTS_HINT = (
    " Those products are excluded. To ignore the column, add it to input.skip_columns."
)
_MIN_NUMERIC_RATIO = 0.95  # tolerates occasional values such as "unknown"


def parse_attribute_rows(
    rows: pa.Table,
    table: c.AttributeTableName,
    resolve_decimal: Callable[[str], str],
    is_key_first: bool,
    spill_directory: Path,
    day_first: bool | None = None,
) -> tuple[pa.Table, list[IngestWarning]]:
    """Parse `rows`, which hold text under native column names, and return them with warnings.

    An unparsable value becomes null, and its column is named in the row's `UNREADABLE_COLUMNS`.
    Columns are parsed one at a time and spilled to `spill_directory`, so a large file is never
    fully in memory.
    """
    key_column = c.KEY_COLUMNS[table]
    raw_rows = _mask_malformed_rows(
        rows.drop_columns([key_column, LINE_NUMBER, ROW_ERROR]), rows[ROW_ERROR], spill_directory
    )
    if table == "products":
        raw_rows = _infer_stock_from_quantity(raw_rows)
    typed_columns = {
        name: spill_column(
            _parse_column(name, raw_rows[name], key_column, resolve_decimal), spill_directory
        )
        for name in raw_rows.column_names
    }
    unreadable_masks = {
        name: pc.and_(pc.is_null(column), pc.is_valid(raw_rows[name])).to_numpy()
        for name, column in typed_columns.items()
        if column.null_count > raw_rows[name].null_count
    }
    if c.STOCK in unreadable_masks and key_column == c.PRODUCT_ID:
        _check_stock_values(raw_rows[c.STOCK], unreadable_masks[c.STOCK])
        typed_columns[c.STOCK] = pc.if_else(unreadable_masks[c.STOCK], 0.0, typed_columns[c.STOCK])
    flag_parser = booleans.FlagParser(raw_rows)
    typed_columns |= _derive_flag_columns(flag_parser, typed_columns.get(c.STOCK), table)
    unreadable_masks |= flag_parser.unreadable_masks
    ids = _parse_row_ids(rows, key_column, is_key_first)
    column_lists = _format_unreadable_columns(unreadable_masks, ids, rows[ROW_ERROR], table)
    columns = (
        {key_column: ids}
        | typed_columns
        | {
            UNREADABLE_COLUMNS: column_lists,
            LINE_NUMBER: rows[LINE_NUMBER],
            ROW_ERROR: rows[ROW_ERROR],
        }
    )
    result = pa.table(columns)
    if table == "products":
        result = apply_sale_terms(result, day_first)
    return result, _build_warnings(unreadable_masks, flag_parser, rows[LINE_NUMBER])


def normalize_attribute_name(header: str) -> str:
    """Convert `header` to snake case, so that `Age Group` and `AgeGroup` both give `age_group`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()).strip("_")


def _mask_malformed_rows(
    rows: pa.Table, row_errors: pa.ChunkedArray, spill_directory: Path
) -> pa.Table:
    """Set rows with an error to null: a wrong field count may shift values into other columns."""
    if row_errors.null_count == len(rows):
        return rows
    is_well_formed = pc.is_null(row_errors)
    columns = [
        spill_column(pc.if_else(is_well_formed, column, None), spill_directory)
        for column in rows.columns
    ]
    return pa.table(columns, rows.column_names)


def _parse_row_ids(rows: pa.Table, key_column: str, is_key_first: bool) -> pa.ChunkedArray:
    """Parse the ids in `key_column`, recovering those of malformed rows where possible.

    A malformed row's id is its first value that a well-formed row has as an id or a parent id. The
    fallback, if `is_key_first`, is its first field.
    """
    ids = column_ops.parse_ids(_mask_error_values(rows[key_column]))
    is_well_formed = pc.is_null(rows[ROW_ERROR])
    ids = pc.if_else(pc.match_substring_regex(ids, r"^[?-]+$"), None, ids)
    if pc.all(is_well_formed).as_py():
        return ids
    parent_ids = (
        column_ops.parse_ids(rows[c.PARENT_ID]) if c.PARENT_ID in rows.column_names else ids
    )
    known_ids = pa.concat_arrays(
        column.filter(is_well_formed).combine_chunks() for column in (ids, parent_ids)
    )
    is_malformed = pc.invert(is_well_formed).combine_chunks()
    malformed_rows = pa.concat_tables(
        batch.filter(is_malformed[row_slice]) for row_slice, batch in iter_batches(rows)
    )
    malformed_ids = ids.filter(is_malformed)
    text_columns = [column for column in malformed_rows.columns if column.type == pa.string()]
    candidate_ids = pa.chunked_array(
        [chunk for column in (malformed_ids, *text_columns) for chunk in column.chunks], pa.string()
    )
    known_ids = known_ids.filter(pc.is_in(known_ids, candidate_ids, skip_nulls=True))
    matches = [
        pc.if_else(pc.is_in(column, known_ids), column, None)
        for column in (malformed_ids, *text_columns)
    ]
    # A number in another column may be a price as well as an id.
    non_numeric_matches = [
        pc.if_else(pc.utf8_is_digit(column), None, column) for column in matches[1:]
    ]
    recovered_ids = pc.coalesce(
        matches[0], *non_numeric_matches, *([malformed_ids] if is_key_first else [])
    )
    return pa.chunked_array(
        [pc.replace_with_mask(ids.combine_chunks(), is_malformed, recovered_ids.combine_chunks())]
    )


def _parse_column(
    name: str, column: pa.ChunkedArray, key_column: str, resolve_decimal: Callable[[str], str]
) -> pa.ChunkedArray:
    column = _mask_error_values(column)
    parse_numbers = partial(numbers.parse_numbers, resolve_decimal=resolve_decimal)
    if key_column == c.PRODUCT_ID and name == c.STOCK:
        return booleans.parse_stock_counts(column, parse_numbers)
    if key_column == c.PRODUCT_ID and name == c.PRICE:
        prices = money.parse_prices(column, parse_numbers)
        return pc.if_else(pc.less(prices, 0), None, prices)
    if key_column == c.PRODUCT_ID and _PASSTHROUGH_COLUMN_PATTERN.search(name):
        return column_ops.replace_number_marker(column.cast(pa.string()))
    is_label = (
        name in (c.CATEGORY, c.STORE, c.VARIANT)
        or normalize_header(name) in ALTERNATE_KEY_HEADERS[key_column]
    )
    if (
        is_label
        or name == c.NAME
        or _IDENTIFIER_COLUMN_PATTERN.search(name)
        or pa.types.is_timestamp(column.type)
    ):
        return column_ops.parse_ids(column)
    if column.type != pa.string():
        return column
    sample = column.drop_null()[:: max(1, len(column) // 1000)].to_pylist()
    numeric_count = sum(bool(numbers.parse_number_candidates(value)) for value in sample)
    is_numeric = numeric_count > _MIN_NUMERIC_RATIO * len(sample)
    if not is_numeric or any(re.match(r"'?0\d", value) for value in sample):
        return column_ops.replace_number_marker(column)
    return parse_numbers(column, max_magnitude=math.inf)


def _mask_error_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Set spreadsheet error values and text with replacement characters to null."""
    if column.type != pa.string():
        return column
    return pc.if_else(pc.match_substring_regex(column, _ERROR_VALUE_PATTERN), None, column)


def _infer_stock_from_quantity(rows: pa.Table) -> pa.Table:
    """Use a quantity column as stock if at least half its values are numbers, unlike "500 g"."""
    for name in filter(rows.column_names.__contains__, ["qty", "quantity"]):
        text = rows[name].cast(pa.string())
        is_number = column_ops.map_distinct(
            text, lambda value: bool(numbers.parse_number_candidates(value)), pa.bool_()
        )
        if c.STOCK not in rows.column_names and (pc.mean(is_number).as_py() or 0) >= 0.5:
            rows = rows.append_column(c.STOCK, rows[name])
    return rows


def _check_stock_values(stock: pa.ChunkedArray, is_unreadable: BoolArray) -> None:
    if 2 * is_unreadable.sum() > max(len(stock), 2):
        raise InputError(
            "most values of the stock column are neither a number nor a word such as 'sold out'.",
            f"Example: {stock.filter(is_unreadable)[0].as_py()!r}.",
            code="unreadable_stock",
            column=c.STOCK,
        )


def _derive_flag_columns(
    flag_parser: booleans.FlagParser, stock: pa.ChunkedArray | None, table: c.TableName
) -> dict[str, pa.Array]:
    """Derive the marketing opt-out, stock and for-sale columns from all their source columns."""
    flags: dict[str, FloatArray | None] = {}
    if table == "customers":
        flags[c.NO_MARKETING] = flag_parser.derive_marketing_opt_out()
    elif table == "products":
        flags[c.STOCK] = flag_parser.derive_stock(None if stock is None else stock.to_numpy())
        flags[c.FOR_SALE] = flag_parser.derive_sale_status()
    return {
        name: pa.array(values.astype(float), from_pandas=True)
        for name, values in flags.items()
        if values is not None
    }


def _build_warnings(
    unreadable_masks: dict[str, BoolArray],
    flag_parser: booleans.FlagParser,
    line_numbers: pa.ChunkedArray,
) -> list[IngestWarning]:
    """Build the warnings for price, stock and flag columns.

    Other columns affect only rules, which report their own exclusion counts.
    """
    warnings = [
        IngestWarning(
            f"{name} cannot be read in {is_unreadable.sum():,} of its rows, first {{row}}."
            + ("" if name == c.PRICE else _EXCLUDED_PRODUCTS_HINT),
            code="unreadable_cells",
            line_number=line_numbers.filter(is_unreadable)[0].as_py(),
        )
        for name, is_unreadable in unreadable_masks.items()
        if is_unreadable.any() and name in (c.PRICE, c.STOCK, *flag_parser.unreadable_masks)
    ]
    return warnings + [
        IngestWarning(message, code="flag_column") for message in flag_parser.warnings
    ]


def _format_unreadable_columns(
    unreadable_masks: dict[str, BoolArray],
    ids: pa.ChunkedArray,
    row_errors: pa.ChunkedArray,
    table: c.TableName,
) -> pa.Array:
    """Return the names of each row's unparsable columns, as `|price||stock|`, or null if none."""
    column_lists = np.full(len(ids), "", object)
    for name, is_unreadable in unreadable_masks.items():
        column_lists[is_unreadable] += f"|{name}|"
    if table == "customers" and (ids.null_count or row_errors.null_count < len(ids)):
        is_malformed = pc.is_valid(row_errors).to_numpy()
        column_lists[_mark_incomplete_customers(ids.to_pandas(), is_malformed)] = ALL_COLUMNS
    return pa.array(column_lists, pa.string(), mask=column_lists == "")


def _mark_incomplete_customers(ids: pd.Series, is_malformed: BoolArray) -> BoolArray:
    """Return a mask of the rows whose customer may also own a row with a missing id.

    These are the adjacent rows, or all rows if each customer's rows are not contiguous.
    """
    known_ids = ids[~is_malformed].dropna()
    is_id_missing = ids.isna().to_numpy() & (~is_malformed | (not known_ids.is_unique))
    if is_id_missing.any() and (known_ids != known_ids.shift()).sum() > known_ids.nunique():
        return np.ones(len(ids), bool)
    is_id_missing |= is_malformed & ~ids.isin(known_ids).to_numpy() & (not known_ids.is_unique)
    return np.convolve(is_id_missing, [1, 0, 1])[1:-1] > 0
