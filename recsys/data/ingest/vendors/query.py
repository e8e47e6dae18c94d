"""Apply a vendor mapping to a file's rows as one DuckDB query, which can spill to disk."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.aliases import HEADER_ALIASES
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.parsers import arrow_conversion, column_ops
from recsys.data.ingest.vendors.mapping import (
    PLACEHOLDER_PATTERN,
    VendorMapping,
    resolve_placeholder,
)
from recsys.data.store.schema import LINE_NUMBER, LINE_NUMBER_BITS, METADATA_COLUMNS, ROW_ERROR
from recsys.kernels.threads import prefetch_items

_BATCH_ROWS = 200_000

# A malformed record keeps only its line number and row error, and a blank one only its line number.
_QUERY_TEMPLATE = """
    WITH checked AS NOT MATERIALIZED (
        SELECT *, is_filled AND (row_error IS NULL OR coalesce({accept}, false)) AS is_valid,
            line >> {line_bits} AS file
        FROM raw_rows),
    stepped AS ({stepped}),
    records AS (SELECT *, coalesce({skip}, false) AS is_skipped FROM {joined}),
    lines AS (
        SELECT *, unnest(items) AS item, generate_subscripts(items, 1) AS item_number
        FROM (SELECT *, if(len(record_items) > 0 AND NOT is_skipped, record_items, [NULL]) AS items
              FROM (SELECT *, {items} AS record_items FROM records)))
    SELECT * EXCLUDE item_number FROM (
        SELECT {columns}, line, item_number FROM {source} {where} UNION ALL BY NAME
        SELECT line, row_error FROM checked WHERE NOT is_valid)
    ORDER BY line, item_number
"""
_LOOKUP_JOIN_TEMPLATE = """stepped LEFT JOIN (
        SELECT key, file AS key_file, arg_max(value, line) AS lookup_value
        FROM (SELECT {0.key} AS key, {0.value} AS value, line, file FROM stepped) GROUP BY ALL
    ) ON key = {0.by} AND key_file = file"""
_SKIP_OR_DUPLICATE_TEMPLATE = """{0.skip} OR line IN (
    SELECT unnest(list_sort(list(line))[2:]) FROM stepped WHERE {0.unique_key} IS NOT NULL
    GROUP BY {0.unique_key}, file HAVING count(*) > 1)"""


def select_input_columns(
    vendor_mapping: VendorMapping, names: list[str], matcher: HeaderMatcher
) -> list[str]:
    """Return the headers in `names` that `vendor_mapping` reads or passes through."""
    if vendor_mapping.unpivot_except:
        return list(dict.fromkeys(filter(normalize_header, names)))
    referenced_names = (
        name
        for header in vendor_mapping.referenced_headers
        for name in resolve_placeholder(header, names)
    )
    input_names = [*referenced_names, *_select_passthrough_columns(vendor_mapping, names, matcher)]
    return list(dict.fromkeys(input_names))


def apply_vendor_mapping(
    vendor_mapping: VendorMapping,
    tables: Iterable[pa.Table],
    matcher: HeaderMatcher,
    connection: DuckDBPyConnection,
) -> Iterator[pa.Table]:
    """Yield the native columns that `vendor_mapping` derives from `tables`, in 1 or more tables."""
    remaining_tables = prefetch_items(tables)
    first_table = next(remaining_tables)
    names = select_input_columns(
        vendor_mapping,
        [name for name in first_table.column_names if name not in METADATA_COLUMNS],
        matcher,
    )
    columns = _build_column_expressions(vendor_mapping, names, matcher)
    with connection.cursor() as cursor:  # temporary tables are private to a cursor
        _load_raw_rows(cursor, first_table, remaining_tables, names, matcher.table)
        query = _build_query_sql(vendor_mapping, list(columns.values()), names)
        result = cursor.sql(query).to_arrow_reader(_BATCH_ROWS)
        for rows in chain(map(pa.table, result), [result.schema.empty_table()]):
            yield rows.rename_columns([*columns, LINE_NUMBER, ROW_ERROR])


def _load_raw_rows(
    cursor: DuckDBPyConnection,
    first_table: pa.Table,
    remaining_tables: Iterable[pa.Table],
    names: list[str],
    table: c.TableName,
) -> None:
    """Copy the columns `names` to the temporary table `raw_rows`, with nested values as JSON."""
    selection = ", ".join(
        f"{'to_json' if pa.types.is_nested(first_table[name].type) else ''}(c{index}) AS c{index}"
        for index, name in enumerate(names)
    )
    for table_index, rows in enumerate(chain([first_table], remaining_tables)):
        cursor.register(
            "input_batch",
            arrow_conversion.split_into_batches(_prepare_input_rows(rows, names, table)),
        )
        target = "INSERT INTO raw_rows" if table_index else "CREATE TEMP TABLE raw_rows AS"
        cursor.execute(
            f"{target} SELECT {selection}, line, row_error, is_filled, is_short FROM input_batch"
        )


def _select_passthrough_columns(
    vendor_mapping: VendorMapping, names: list[str], matcher: HeaderMatcher
) -> list[str]:
    """Return the unmapped headers to pass through.

    For an attribute table those are all. For events, they are the consent columns and the columns
    that the settings name.
    """
    mapped_names = set(map(normalize_header, vendor_mapping.columns))
    mapping = matcher.previous_mapping | matcher.configured_mapping
    requested_headers = [*mapping.values(), *matcher.settings.keep_columns]
    requested_names = set(map(normalize_header, requested_headers))
    for native_name in (c.ACCEPTS_MARKETING, c.UNSUBSCRIBED):
        requested_names.update(HEADER_ALIASES["events"][native_name].split())
    return [
        name
        for name in dict.fromkeys(names)
        if normalize_header(name) not in {*mapped_names, ""}
        and (vendor_mapping.table != "events" or normalize_header(name) in requested_names)
    ]


def _prepare_input_rows(rows: pa.Table, names: list[str], table: c.TableName) -> pa.Table:
    """Return the columns `names` as c0, c1 and so on, with flags. A repeated header is blank."""
    columns = [column_ops.get_column(rows, name) for name in names]
    columns = [
        column if pa.types.is_nested(column.type) else _convert_to_text(column, table)
        for column in columns
    ]
    is_filled = reduce(pc.or_, map(pc.is_valid, columns))
    if columns[0].type == pa.string():
        is_filled = pc.and_not(is_filled, pc.is_in(columns[0], pa.array(names[:1])))
    numbered_columns = {f"c{index}": column for index, column in enumerate(columns)}
    flags = {"is_filled": is_filled, "is_short": _mark_short_rows(rows)}
    return pa.table(
        numbered_columns | {"line": rows[LINE_NUMBER], "row_error": rows[ROW_ERROR]} | flags
    )


def _mark_short_rows(rows: pa.Table) -> pa.ChunkedArray:
    """Return a mask of the rows with fewer fields than the header.

    The CSV reader pads a short row, and puts a long row's surplus fields in the last column.
    """
    is_malformed = pc.is_valid(rows[ROW_ERROR])
    if not pc.any(is_malformed).as_py():
        return is_malformed
    last_column = rows.drop_columns([LINE_NUMBER, ROW_ERROR]).columns[-1]
    return pc.and_(is_malformed, pc.equal(last_column, ""))


def _convert_to_text(column: pa.ChunkedArray, table: c.TableName) -> pa.ChunkedArray:
    if column.null_count == len(column):
        return column.cast(pa.string())
    texts = column_ops.clean_text(arrow_conversion.cast_to_text(column), table)
    return column_ops.strip_zero_fraction(texts)


def _build_column_expressions(
    vendor_mapping: VendorMapping, names: list[str], matcher: HeaderMatcher
) -> dict[str, str]:
    """Return the SQL for each output column, unless the file has none of its source columns."""
    columns = {}
    for native_name, expression in vendor_mapping.columns.items():
        source_columns = [
            resolve_placeholder(placeholder[2], names)
            for placeholder in PLACEHOLDER_PATTERN.finditer(expression)
        ]
        if any(source_columns) or not source_columns:
            columns[native_name] = expression
    if vendor_mapping.unpivot_except:
        return columns
    if vendor_mapping.table == "events":
        columns[c.EVENT] = f"if(is_skipped, '{c.IGNORED_KIND}', {vendor_mapping.columns[c.EVENT]})"
    for name in _select_passthrough_columns(vendor_mapping, names, matcher):
        column_alias = f"c{names.index(name)}"
        columns[name] = re.sub(r"\braw_value\b", column_alias, vendor_mapping.passthrough_sql)
    return columns


def _build_query_sql(vendor_mapping: VendorMapping, columns: list[str], names: list[str]) -> str:
    def replace_placeholder(placeholder: re.Match[str]) -> str:
        column_aliases = [
            f"c{names.index(name)}" for name in resolve_placeholder(placeholder[2], names)
        ]
        if placeholder[1]:
            return str(bool(column_aliases))
        if placeholder[2].endswith("*"):
            return f"[{', '.join(column_aliases)}]"
        return column_aliases[0] if column_aliases else "NULL::TEXT"

    items = vendor_mapping.items
    if vendor_mapping.unpivot_except:
        items = _build_unpivot_sql(vendor_mapping.unpivot_except, names)
    steps_sql = "FROM checked WHERE is_valid"
    for name, step in vendor_mapping.steps.items():
        steps_sql = f"SELECT *, {step} AS {name} FROM ({steps_sql})"
    joined_sql = "stepped"
    if vendor_mapping.lookup:
        joined_sql = _LOOKUP_JOIN_TEMPLATE.format(vendor_mapping.lookup)
    skip_sql = vendor_mapping.skip
    if vendor_mapping.unique_key:
        skip_sql = _SKIP_OR_DUPLICATE_TEMPLATE.format(vendor_mapping)
    select_list = ", ".join(
        f"({column})::TEXT AS out{index}" for index, column in enumerate(columns)
    )
    query = _QUERY_TEMPLATE.format(
        accept=vendor_mapping.accept_malformed,
        line_bits=LINE_NUMBER_BITS,
        stepped=steps_sql,
        joined=joined_sql,
        skip=skip_sql,
        items=items or "[NULL]",
        columns=select_list,
        source="lines" if items else "(SELECT *, 1 AS item_number FROM records)",
        where="" if vendor_mapping.table == "events" else "WHERE NOT is_skipped",
    )
    return PLACEHOLDER_PATTERN.sub(replace_placeholder, query)


def _build_unpivot_sql(fixed_headers: str, names: list[str]) -> str:
    """Return SQL for a list of the columns outside `fixed_headers`.

    Their names are hex-encoded, so that a header is never parsed as SQL or as a placeholder.
    """
    fixed_names = set(map(normalize_header, fixed_headers.split(",")))
    items = [
        f"struct_pack(name := decode(unhex('{name.encode().hex()}')), value := c{index})"
        for index, name in enumerate(names)
        if normalize_header(name) not in fixed_names
    ]
    return f"[{', '.join(items) or 'struct_pack(name := NULL, value := NULL)'}]"
