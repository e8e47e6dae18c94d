"""Read and write the parsed rows, partitioned by UTC day."""

from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.data.store.manifest import PartitionRecord
from recsys.data.store.parquet_files import StoreFiles, encode_parquet
from recsys.data.store.schema import (
    EXTRA_VALUES_HASH,
    IS_LIVE,
    ORDER_REVERSED_AT,
    PARTITION_SCHEMA,
    set_column,
)
from recsys.data.store.staging import StagedEvents
from recsys.kernels.threads import map_parallel

IGNORED_KIND = -1  # the kind code of a row that is not an event
VOID_KIND = -2  # the kind code of a line with quantity 0, which may replace an earlier line

_GROUP_ROW_COUNT = 1_000_000
_DICTIONARY_COLUMNS = [c.EVENT, c.NAME, c.SECTION, c.QUANTITY, c.PRICE, c.RATING, c.DISCOUNT]
_DICTIONARY_COLUMNS += [c.CURRENCY, EXTRA_VALUES_HASH]


class DayPartitions:
    """A view of the rows by day. Within a day, the stored rows precede the staged rows."""

    def __init__(self, files: StoreFiles, staged: StagedEvents) -> None:
        self.files = files
        self.staged = staged

    @property
    def stored(self) -> dict[date, PartitionRecord]:
        return self.files.manifest.partitions

    def list_days(self) -> list[date]:
        return sorted({*self.stored, *self.staged.chunks_by_day})

    def count_rows(self, day: date) -> int:
        stored_count = self.stored[day].row_count if day in self.stored else 0
        return stored_count + self.staged.count_rows(day)

    def iter_day_groups(self, days: Iterable[date]) -> Iterator[list[date]]:
        """Yield the sorted `days` in groups of about `_GROUP_ROW_COUNT` rows, to bound memory."""
        group: list[date] = []
        row_count = 0
        for day in sorted(days):
            group.append(day)
            row_count += self.count_rows(day)
            if row_count >= _GROUP_ROW_COUNT:
                yield group
                group = []
                row_count = 0
        if group:
            yield group

    def read(self, days: list[date], columns: list[str] = PARTITION_SCHEMA.names) -> pa.Table:
        """Read the stored and the staged rows of `days`."""

        def read_day(day: date) -> list[pa.Table]:
            return self._read_stored_partition(day, columns) + self.staged.read(day, columns)

        return _concatenate_partitions(map_parallel(read_day, days), columns)

    def read_stored_rows(self, days: list[date]) -> pa.Table:
        return _concatenate_partitions(
            map_parallel(self._read_stored_partition, days), PARTITION_SCHEMA.names
        )

    def _read_stored_partition(
        self, day: date, columns: list[str] = PARTITION_SCHEMA.names
    ) -> list[pa.Table]:
        return [self.files.read(self.stored[day], columns)] if day in self.stored else []

    def write_live_mask(self, days: list[date], is_live: BoolArray) -> None:
        """Write `days` with their staged rows. `is_live` is in the row order of `read`."""
        bounds = np.cumsum(list(map(self.count_rows, days)))[:-1]
        masks = dict(zip(days, np.split(is_live, bounds), strict=True))

        def update_day(day: date) -> PartitionRecord:
            if day not in self.staged.chunks_by_day:
                was_live = self.files.read(self.stored[day], [IS_LIVE])[IS_LIVE].to_numpy()
                if np.array_equal(was_live, masks[day]):
                    return self.stored[day]
            tables = self._read_stored_partition(day) + self.staged.read(
                day, PARTITION_SCHEMA.names
            )
            rows = set_column(pa.concat_tables(tables), IS_LIVE, pa.array(masks[day]))
            return write_partition(self.files, day, rows)

        records = dict(zip(days, map_parallel(update_day, days), strict=True))
        self.files.manifest.partitions = dict(sorted((self.stored | records).items()))
        for day in days:
            self.staged.chunks_by_day.pop(day, None)


def write_partition(files: StoreFiles, day: date, rows: pa.Table) -> PartitionRecord:
    """Write `rows` as the partition of `day`, and return its manifest record."""
    file = files.write(
        f"events/{day}", encode_parquet(rows, _DICTIONARY_COLUMNS, store_schema=False), len(rows)
    )
    live_rows = rows.select([c.TIMESTAMP, c.CUSTOMER_ID, ORDER_REVERSED_AT]).filter(rows[IS_LIVE])
    return PartitionRecord(
        **dict(file),
        visit_count=int(mark_visit_starts(live_rows).sum()),
        last_event_at=pc.max(live_rows[c.TIMESTAMP]).as_py(),
        last_reversed_at=pc.max(live_rows[ORDER_REVERSED_AT]).as_py(),
        has_orders=rows[c.ORDER_ID].null_count < len(rows) or _has_sales_with_ids(rows),
    )


def _has_sales_with_ids(rows: pa.Table) -> bool:
    if rows[c.ROW_ID].null_count == len(rows):
        return False
    is_sale = pc.is_in(rows[c.EVENT], pa.array(["purchase", "return"]))
    return bool(pc.any(pc.and_(is_sale, pc.is_valid(rows[c.ROW_ID]))).as_py())


def encode_kinds(rows: pa.Table) -> IntArray:
    """Return each row's index in STORED_KINDS, or else VOID_KIND or IGNORED_KIND."""
    kinds = pc.index_in(rows[c.EVENT], pa.array(c.STORED_KINDS))
    if kinds.null_count:
        is_void = pc.equal(rows[c.QUANTITY], 0).fill_null(False)
        kinds = pc.coalesce(kinds, pc.if_else(is_void, VOID_KIND, IGNORED_KIND).cast(kinds.type))
    return np.asarray(kinds)


def mark_visit_starts(rows: pa.Table) -> BoolArray:
    """Return a mask of the `rows` whose timestamp or customer differs from the previous row's."""
    is_start = np.ones(len(rows), bool)
    if len(rows) > 1:
        times = rows[c.TIMESTAMP].to_numpy()
        customer_ids = rows[c.CUSTOMER_ID]
        has_new_customer = pc.fill_null(pc.not_equal(customer_ids[1:], customer_ids[:-1]), False)
        is_start[1:] = (times[1:] != times[:-1]) | has_new_customer.to_numpy()
    return is_start


def _concatenate_partitions(tables_by_day: list[list[pa.Table]], columns: list[str]) -> pa.Table:
    tables = [table for day_tables in tables_by_day for table in day_tables]
    return pa.concat_tables(tables) if tables else PARTITION_SCHEMA.empty_table().select(columns)
