"""Split a stream of parsed rows into those that are staged and those that are quarantined."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray
from recsys.core.errors import InputError, add_error_context
from recsys.core.io.memory_map import iter_batches, spill_table
from recsys.data.store.attribute_snapshots import hash_rows
from recsys.data.store.schema import (
    ALL_COLUMNS,
    LINE_NUMBER,
    ROW_ERROR,
    SOURCE_VERSION,
    UNREADABLE_COLUMNS,
    set_column,
)
from recsys.data.store.staging import Spool, StagedEvents
from recsys.data.validation.errors import CriticalExpectationError, RejectedSourceError
from recsys.data.validation.quarantine import QuarantineReport, QuarantineWriter

# Returns `rows` with a ROW_ERROR on each invalid row, or raises CriticalExpectationError.
type RowValidator = Callable[[c.TableName, pa.Table], pa.Table]


@dataclass(frozen=True)
class ParsedBatch:
    """Rows with native columns: a batch of events, or a whole attribute table."""

    table: c.TableName
    rows: pa.Table
    source_paths: Mapping[int, str]  # by the version numbers in SOURCE_VERSION
    ignored_rows: pa.Table | None = None  # rows with no product interaction; not validated
    is_validated: bool = False  # true for the events of an earlier ingest


@dataclass(frozen=True)
class ScreenedRows:
    events: StagedEvents
    attribute_tables: dict[c.AttributeTableName, pa.Table]  # a quarantined row keeps only its id
    quarantined_counts: Counter[c.TableName]
    duplicate_counts: Counter[c.TableName]  # of attribute rows that repeat one in the same table
    quarantine: QuarantineReport


def screen_batches(
    batches: Iterable[ParsedBatch],
    validate_rows: RowValidator,
    spool: Spool,
    quarantine_directory: Path,
) -> ScreenedRows:
    """Validate and stage each of `batches` on a worker thread, while the next one is produced.

    An InputError from either thread gains the value `quarantine_path`.
    """
    screener = _RowScreener(validate_rows, spool, QuarantineWriter(quarantine_directory))
    try:
        _run_consumer_thread(screener.add, batches)
    except InputError as error:
        error.values["quarantine_path"] = screener.build_result().quarantine.path
        raise
    return screener.build_result()


def _run_consumer_thread(
    consume: Callable[[ParsedBatch], None], batches: Iterable[ParsedBatch]
) -> None:
    """Call `consume` on each batch on a worker thread. At most two batches are in memory."""
    pending: Future[None] | None = None
    with ThreadPoolExecutor(1) as executor:
        for batch in batches:
            if pending:
                pending.result()
            pending = executor.submit(consume, batch)
            del batch  # otherwise it stays in memory until the next batch is complete
        if pending:
            pending.result()


class _RowScreener:
    def __init__(self, validate_rows: RowValidator, spool: Spool, writer: QuarantineWriter) -> None:
        self._validate_rows = validate_rows
        self._spool_directory = spool.directory
        self._quarantine_writer = writer
        self._events = StagedEvents(spool)
        self._attribute_tables: dict[c.AttributeTableName, pa.Table] = {}
        self._quarantined_counts: Counter[c.TableName] = Counter()
        self._duplicate_counts: Counter[c.TableName] = Counter()

    def add(self, batch: ParsedBatch) -> None:
        if batch.table != "events":
            self._add_attributes(batch.table, batch)
        elif batch.is_validated:
            self._events.add(batch.rows)
        else:
            self._add_events(batch)

    def build_result(self) -> ScreenedRows:
        return ScreenedRows(
            self._events,
            self._attribute_tables,
            self._quarantined_counts,
            self._duplicate_counts,
            self._quarantine_writer.build_report(),
        )

    def _add_events(self, batch: ParsedBatch) -> None:
        if batch.ignored_rows is not None:
            self._events.add(_mark_ignored(batch.ignored_rows))
        rows = self._validate_and_quarantine(batch.rows, batch)
        if rows[ROW_ERROR].null_count < len(rows):
            # Keep rows of unknown kinds as ignored rows: `input.event_names` may map them later.
            is_known = pc.is_in(rows[c.EVENT], pa.array([*c.STORED_KINDS, c.IGNORED_KIND, None]))
            self._events.add(_mark_ignored(rows.filter(pc.invert(is_known))))
            self._events.add(_mark_ignored(_select_invalid_opt_outs(rows, is_known)))
            # The kind of a malformed row is arbitrary text, so it is not counted.
            is_parsed = pc.is_null(batch.rows[ROW_ERROR])
            unknown_kinds = rows[c.EVENT].filter(pc.and_not(is_parsed, is_known))
            self._quarantine_writer.count_unknown_events(unknown_kinds)
            rows = rows.filter(pc.and_(is_known, pc.is_null(rows[ROW_ERROR])))
        self._events.add(rows)

    def _add_attributes(self, table: c.AttributeTableName, batch: ParsedBatch) -> None:
        key = c.KEY_COLUMNS[table]
        is_duplicate = _mark_duplicates(batch.rows, key)
        self._duplicate_counts[table] += int(is_duplicate.sum())
        self._attribute_tables[table] = pa.concat_tables(
            spill_table(
                _clear_bad_rows(self._validate_and_quarantine(rows, batch), key),
                self._spool_directory,
            )
            for rows in _iter_sorted_batches(batch.rows, key, is_duplicate)
        )

    def _validate_and_quarantine(self, rows: pa.Table, batch: ParsedBatch) -> pa.Table:
        """Validate `rows`, a subset of `batch`, and quarantine the bad ones."""
        try:
            rows = self._validate_rows(batch.table, rows)
        except CriticalExpectationError as failure:
            version_numbers = rows[SOURCE_VERSION].unique().to_pylist()
            path, *other_paths = (batch.source_paths[number] for number in version_numbers)
            location = f"{path} and {len(other_paths)} more" if other_paths else path
            with add_error_context(path=location):
                raise RejectedSourceError(
                    f"{failure}.", code="critical_expectation", path=path, failure=str(failure)
                ) from None
        self._quarantine_writer.add(rows, batch.source_paths)
        self._quarantined_counts[batch.table] += len(rows) - rows[ROW_ERROR].null_count
        return rows


def _mark_ignored(rows: pa.Table) -> pa.Table:
    """Return the `rows` with a plausible time, marked as ignored until the settings map them."""
    times = rows[c.TIMESTAMP].to_numpy()
    max_time = np.datetime64("today") + np.timedelta64(2, "D")
    rows = rows.filter((times > np.datetime64(0, "D")) & (times < max_time))
    return set_column(rows, c.EVENT, pa.repeat(c.IGNORED_KIND, len(rows)))


def _select_invalid_opt_outs(rows: pa.Table, mask: pa.ChunkedArray) -> pa.Table:
    """Return the bad `rows` in `mask` that opt out of marketing. A null time becomes the newest."""
    is_bad = pc.is_valid(rows[ROW_ERROR])
    opt_outs = rows.filter(pc.and_(pc.and_(mask, is_bad), pc.invert(rows[c.ACCEPTS_MARKETING])))
    newest_time = pc.max(rows[c.TIMESTAMP].filter(pc.invert(is_bad)))
    return set_column(opt_outs, c.TIMESTAMP, opt_outs[c.TIMESTAMP].fill_null(newest_time))


def _mark_duplicates(rows: pa.Table, key: str) -> BoolArray:
    """Return a mask of the error-free `rows` that equal an earlier row in every column."""
    values = rows.drop_columns([LINE_NUMBER, SOURCE_VERSION])
    mask = np.array(values[key].to_pandas().duplicated(keep=False))
    shared_id_batches = (
        batch.filter(mask[batch_slice]) for batch_slice, batch in iter_batches(values)
    )
    mask[mask] = hash_rows(shared_id_batches).duplicated()
    return np.asarray(mask & pc.is_null(rows[ROW_ERROR]).to_numpy())


def _iter_sorted_batches(rows: pa.Table, key: str, is_dropped: BoolArray) -> Iterator[pa.Table]:
    """Yield the `rows` outside `is_dropped` in batches, each sorted by `key`."""
    for batch_slice, batch in iter_batches(rows):
        order = pc.sort_indices(batch, [(key, "ascending")]).to_numpy()
        yield batch.take(order[~is_dropped[batch_slice][order]])


def _clear_bad_rows(rows: pa.Table, key: str) -> pa.Table:
    """Set all values of each bad row to null, except its `key`, so that its id can be withheld."""
    values = rows.drop_columns([SOURCE_VERSION, LINE_NUMBER, ROW_ERROR])
    if rows[ROW_ERROR].null_count == len(rows):
        return values
    is_bad = pc.is_valid(rows[ROW_ERROR])
    columns = {name: pc.if_else(is_bad, None, rows[name]) for name in values.column_names}
    unreadable_columns = pc.if_else(is_bad, ALL_COLUMNS, rows[UNREADABLE_COLUMNS])
    return pa.table(columns | {key: rows[key], UNREADABLE_COLUMNS: unreadable_columns})
