"""Parse raw rows into events that are ready for validation, during an ingest or a rebuild."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.settings.schema import Settings
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.event_conversion import (
    apply_value_settings,
    convert_to_events,
    count_stock_corrections,
)
from recsys.data.ingest.normalization import normalize_rows
from recsys.data.ingest.parsers import column_ops
from recsys.data.ingest.parsers.format_inference import ResolveFormat
from recsys.data.ingest.stored_columns import (
    drop_unused_columns,
    find_event_columns,
    hash_row_values,
)
from recsys.data.ingest.summary import ColumnMapping, RowCounts
from recsys.data.ingest.version_detection import get_source_paths
from recsys.data.store.manifest import ParseOptions, SourceVersion
from recsys.data.store.schema import (
    DETAIL_SCHEMA,
    EXTRA_VALUES_HASH,
    IS_LIVE,
    METADATA_COLUMNS,
    ROW_ERROR,
    STORE_ROW_ID,
)
from recsys.data.store.tombstones import TombstoneSet
from recsys.data.validation.screening import ParsedBatch

# These columns are parsed, but are also included in `EXTRA_VALUES_HASH`.
_AUXILIARY_COLUMNS = (
    c.STATUS,
    c.PAYMENT_STATUS,
    c.CURRENCY,
    *DETAIL_SCHEMA.names,
    c.UNSUBSCRIBED,
)
_BATCH_ROW_COUNT = 250_000  # validation has a fixed cost per batch, and holds one in memory


@dataclass(frozen=True)
class NormalizedBatch:
    raw_rows: pa.Table  # as the source gave them, in the columns that are stored
    event_columns: set[str]  # the columns of `raw_rows` that events are parsed from
    rows: pa.Table  # under native names, without blank rows
    column_mapping: dict[str, str | None]
    erased_count: int  # rows removed from both `raw_rows` and `rows`
    summary_row_count: int  # totals and repeated headers, which are only in `raw_rows`


class EventParser:
    """A buffering event parser. Call `flush` whenever it `is_full`, and after the last batch."""

    def __init__(
        self,
        settings: Settings,
        tombstones: TombstoneSet,
        connection: duckdb.DuckDBPyConnection,
    ) -> None:
        self._settings = settings
        self._tombstones = tombstones
        self._connection = connection
        self.counts = RowCounts()
        self.column_mapping: ColumnMapping = {}
        self._buffered_events: list[pa.Table] = []
        self._ignored_events: list[pa.Table] = []

    def normalize_batch(self, raw_rows: pa.Table, parse_options: ParseOptions) -> NormalizedBatch:
        """Normalize `raw_rows` for `parse_batch`. This step may run ahead on another thread."""
        headers = HeaderMatcher("events", self._settings.input, parse_options.column_mapping)
        source_columns = [name for name in raw_rows.column_names if name not in METADATA_COLUMNS]
        mapping = headers.require_columns(source_columns)
        parsed_columns = {
            name for native_name, name in mapping.items() if native_name not in _AUXILIARY_COLUMNS
        }
        input_row_count = len(raw_rows)
        raw_rows = _sanitize_raw_rows(raw_rows)
        raw_rows = self._tombstones.remove_rows_by_previous_header(
            raw_rows, mapping.get(c.CUSTOMER_ID)
        )
        raw_rows = drop_unused_columns(raw_rows, headers)
        extra_columns = [
            name
            for name in raw_rows.column_names
            if name not in {*parsed_columns, *METADATA_COLUMNS}
        ]
        extra_hashes = hash_row_values(raw_rows, extra_columns, self._connection)
        rows, column_mapping, summary_count = normalize_rows(
            raw_rows.append_column(EXTRA_VALUES_HASH, [extra_hashes]), headers
        )
        event_columns = find_event_columns(raw_rows.column_names, headers)
        column_mapping = dict.fromkeys(source_columns) | column_mapping
        return NormalizedBatch(
            raw_rows,
            event_columns,
            rows,
            column_mapping,
            input_row_count - len(raw_rows),
            summary_count,
        )

    def parse_batch(
        self, batch: NormalizedBatch, parse_options: ParseOptions, resolve_format: ResolveFormat
    ) -> pa.Table:
        """Parse `batch`, buffer its events and return them, excluding those of erased customers."""
        event_names = self._settings.input.event_names
        self.column_mapping.update(batch.column_mapping)
        events = convert_to_events(
            batch.rows,
            resolve_format,
            self._settings.time_zone,
            event_names,
            parse_options.event_names,
        )
        events = apply_value_settings(events, self._settings.input)
        events = events.append_column(IS_LIVE, pa.repeat(False, len(events)))
        events = self._apply_tombstones(events, batch.rows)
        is_ignored = pc.and_(
            pc.is_null(events[ROW_ERROR]),
            pc.fill_null(pc.equal(events[c.EVENT], c.IGNORED_KIND), False),
        )
        self._buffered_events.append(column_ops.filter_rows(events, pc.invert(is_ignored)))
        ignored_count = len(events) - len(self._buffered_events[-1])
        correction_count = 0
        if ignored_count:
            self._ignored_events.append(events.filter(is_ignored))
            correction_count = count_stock_corrections(self._ignored_events[-1])
        self.counts += RowCounts(
            read=len(batch.raw_rows) + batch.erased_count,
            blank=len(batch.raw_rows) - len(batch.rows) - batch.summary_row_count,
            summary_rows=batch.summary_row_count,
            erased=len(batch.rows) - len(events) + batch.erased_count,
            stock_correction=correction_count,
            ignored=ignored_count - correction_count,
        )
        return events

    def _apply_tombstones(self, events: pa.Table, rows: pa.Table) -> pa.Table:
        """Remove the erased customers from `events`, which were parsed from `rows`."""
        if self._tombstones.is_empty:
            return events
        is_erased = self._tombstones.match_events(events)
        # An invalid row's values may be in the wrong columns, and would reach the quarantine file.
        is_bad = pc.is_valid(events[ROW_ERROR]).to_numpy()
        is_erased[is_bad] |= self._tombstones.match_mentions(rows.filter(is_bad))
        exempt_columns = set(events.column_names) - set(c.CONTACT_KEYS)
        return self._tombstones.redact_mentions(events.filter(~is_erased), exempt_columns)

    def select_raw_rows(self, batch: NormalizedBatch, events: pa.Table) -> pa.Table:
        """Return the raw rows of the `events` that `parse_batch` returned for `batch`."""
        rows = batch.raw_rows.drop_columns(ROW_ERROR)
        if len(events) < len(rows):
            rows = rows.filter(pc.is_in(rows[STORE_ROW_ID], events[STORE_ROW_ID]))
        return self._tombstones.redact_mentions(rows, batch.event_columns)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._buffered_events + self._ignored_events)) >= _BATCH_ROW_COUNT

    def flush(self, versions: list[SourceVersion]) -> Iterator[ParsedBatch]:
        """Yield the buffered events, if any, as one batch. They belong to `versions`."""
        events = self._buffered_events
        ignored_events = self._ignored_events
        self._buffered_events = []
        self._ignored_events = []
        if events:
            ignored_rows = pa.concat_tables(ignored_events) if ignored_events else None
            source_paths = get_source_paths(versions)
            yield ParsedBatch("events", pa.concat_tables(events), source_paths, ignored_rows)


def _sanitize_raw_rows(rows: pa.Table) -> pa.Table:
    """Drop unnamed and duplicate columns, and set the values of malformed rows to null.

    A malformed row's values may belong to any customer.
    """
    names = rows.column_names
    rows = rows.select(
        [index for index, name in enumerate(names) if name and names.index(name) == index]
    )
    if rows[ROW_ERROR].null_count == len(rows):
        return rows
    is_well_formed = pc.is_null(rows[ROW_ERROR])
    columns = [
        rows[name] if name in METADATA_COLUMNS else pc.if_else(is_well_formed, rows[name], None)
        for name in rows.column_names
    ]
    return pa.table(columns, rows.column_names)
