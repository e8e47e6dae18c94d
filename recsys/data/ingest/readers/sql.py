"""Read a SQL query incrementally, from the cursor of the previous read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from recsys.core.errors import InputError
from recsys.core.io.database import open_transaction
from recsys.core.settings.schema import SqlSettings
from recsys.data.ingest.column_mapping.aliases import TIME_COLUMNS
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.parsers import arrow_conversion
from recsys.data.ingest.readers import limits

_BATCH_ROW_COUNT = 50_000
_FETCH_ROW_COUNT = 200
_ZERO_DATE_PATTERN = re.compile(r"0000-|\d{4}-(00|\d\d-00)")


class QueryReader:
    """One execution of `sql`, for the rows whose cursor is at least `start_cursor`.

    Once `read` is exhausted, `next_cursor` is the value that the next execution starts from.
    """

    def __init__(
        self, sql: SqlSettings, headers: HeaderMatcher, start_cursor: int | str | None
    ) -> None:
        self._sql = sql
        self._headers = headers
        self._start_cursor = start_cursor
        self.next_cursor = start_cursor

    def read(self) -> Iterator[pa.Table]:
        """Yield the rows of the query in batches, then update `next_cursor`."""
        max_cursor = None
        row_count = 0
        with open_transaction(self._sql.url.get_secret_value()) as connection:
            result, cursor_column = self._execute_query(connection)
            for batch in _fetch_batches(result):
                max_cursor = _find_max_cursor([max_cursor, *batch[cursor_column]])
                line_numbers = np.arange(len(batch[cursor_column])) + row_count + 1
                yield arrow_conversion.build_numbered_table(
                    {name: _build_array(values) for name, values in batch.items()}, line_numbers
                )
                row_count += len(line_numbers)
        if max_cursor is not None:
            self.next_cursor = _compute_next_cursor(max_cursor, self._sql.lookback_days)

    def _execute_query(self, connection: sa.Connection) -> tuple[sa.Result[Any], str]:
        """Return the streamed rows from the start cursor on, and the name of the cursor column."""
        text = self._sql.query.rstrip("; \n").replace(":", r"\:") + "\n"
        query = sa.select(sa.text("*")).select_from(sa.text(text).columns().subquery())
        names = list(connection.execute(query.limit(0)).keys())
        limits.check_column_count(len(names))
        mapping = self._headers.require_columns(names)
        cursor_column = self._sql.cursor or next(
            mapping[name] for name in TIME_COLUMNS if name in mapping
        )
        if self._start_cursor is not None:
            # Untyped, so that the database coerces the value to the column's type.
            lower_bound = sa.bindparam("since", self._start_cursor, sa.types.NullType())
            query = query.where(sa.column(cursor_column) >= lower_bound)
        query = query.execution_options(stream_results=True, max_row_buffer=10_000)
        return connection.execute(query), cursor_column


def _fetch_batches(result: sa.Result[Any]) -> Iterator[dict[str, list[Any]]]:
    """Yield column batches, fetching few rows at a time to limit garbage collection overhead."""
    names = list(result.keys())
    partitions = result.partitions(_FETCH_ROW_COUNT)
    while True:
        columns: list[list[Any]] = [[] for _ in names]
        for rows in islice(partitions, _BATCH_ROW_COUNT // _FETCH_ROW_COUNT):
            for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                column += values
        if not columns[0]:
            return
        yield dict(zip(names, columns, strict=True))


def _build_array(values: list[Any]) -> pa.Array:
    """Convert `values` to Arrow, as text for mixed types (SQLite) or unsupported driver types."""
    with suppress(pa.ArrowException, OverflowError):
        typed_array = pa.array(values)
        column = arrow_conversion.normalize_array_type(typed_array)
        if not pa.types.is_nested(column.type) and not pa.types.is_binary(typed_array.type):
            return column
    return arrow_conversion.build_text_array(values)


def _find_max_cursor(values: list[Any]) -> Any:
    """Return the maximum non-null value, ignoring zero dates such as 0000-00-00.

    MySQL's drivers return those as text among the datetimes.
    """
    if len(set(map(type, values)) - {type(None)}) > 1:
        values = [value for value in values if not _ZERO_DATE_PATTERN.match(str(value))]
    return max((value for value in values if value is not None), default=None)


def _compute_next_cursor(max_cursor: Any, lookback_days: int) -> int | str:
    """Return a numeric `max_cursor` as an integer, or its date minus `lookback_days`.

    The lookback covers late rows. The date is capped at today, so a future row cannot stall the
    cursor.
    """
    if isinstance(max_cursor, int | float | Decimal):
        return int(max_cursor)
    try:
        day = min(date.fromisoformat(str(max_cursor)[:10]), date.today())
    except ValueError:
        raise InputError(
            "the timestamp, or input.sql.cursor if set, must hold numbers, times or ISO dates.",
            code="invalid_cursor",
            setting="input.sql.cursor",
        ) from None
    return str(day - timedelta(lookback_days))
