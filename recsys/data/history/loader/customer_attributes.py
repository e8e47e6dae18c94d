"""Read the customers file in batches, so that only the selected rows are held in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import pandas as pd
import pyarrow as pa

from recsys.core import columns as c
from recsys.core.arrays import AnyArray, IntArray
from recsys.core.io.temporary_store import TemporaryStore
from recsys.data.history.loader import attribute_merging
from recsys.data.history.loader.id_resolution import IdResolver, list_candidate_key_columns
from recsys.data.history.loader.partitions import Partitions
from recsys.data.history.loader.source import AttributeSnapshot
from recsys.data.store.schema import ALL_COLUMNS, UNREADABLE_COLUMNS

_ID_COLUMN = "__id"
_PARTITION_NAME = "people"


def read_key_table(snapshot: AttributeSnapshot) -> pd.DataFrame:
    """Read the candidate key columns and UNREADABLE_COLUMNS, in stored order."""
    names = [*select_key_columns(next(snapshot.iter_batches())), UNREADABLE_COLUMNS]
    return pa.concat_tables(snapshot.iter_batches(list(dict.fromkeys(names)))).to_pandas()


def select_key_columns(first_rows: pa.Table) -> list[str]:
    return list_candidate_key_columns(first_rows[:1000].to_pandas(), c.CUSTOMER_ID)


@dataclass(frozen=True)
class CustomersFile:
    """One snapshot of the customers file, with the resolved id of each row."""

    snapshot: AttributeSnapshot
    ids: pd.Series  # of each row, in the stored order
    has_unreadable_ids: bool

    @classmethod
    def from_keys(
        cls, snapshot: AttributeSnapshot, keys: pd.DataFrame, resolver: IdResolver
    ) -> Self:
        """Resolve the id of each row of `keys`, the result of `read_key_table(snapshot)`."""
        is_invalid = keys[UNREADABLE_COLUMNS] == ALL_COLUMNS
        return cls(
            snapshot,
            resolver.resolve_rows(keys),
            not resolver.are_all_logged(keys[is_invalid][c.CUSTOMER_ID]),
        )

    def write_shards(
        self, shard_indices: IntArray, scratch: TemporaryStore, rule_columns: set[str]
    ) -> dict[str, pd.Series]:
        """Write each row to its shard, and return the distinct values of `rule_columns`."""
        chunks_by_column: dict[str, list[pa.Array]] = {}
        for rows, batch_shard_indices in self.iter_batches(shard_indices):
            Partitions(scratch, _PARTITION_NAME).add_rows(rows, batch_shard_indices)
            for name in rule_columns & set(rows.column_names):
                chunks_by_column.setdefault(name, []).append(rows[name].unique())
        return {
            name: pa.chunked_array(chunks).unique().to_pandas()
            for name, chunks in chunks_by_column.items()
        }

    def iter_batches(self, labels: AnyArray) -> Iterator[tuple[pa.Table, AnyArray]]:
        """Yield each batch for `merge_customer_batches`, with its slice of the per-row `labels`."""
        start = 0
        for rows in self.snapshot.iter_batches():
            span = slice(start, start + len(rows))
            start = span.stop
            yield (
                rows.append_column(_ID_COLUMN, pa.array(self.ids[span], pa.string())),
                labels[span],
            )


def read_shard_attributes(scratch: TemporaryStore, shard_index: int) -> pd.DataFrame | None:
    """Merge the rows that `CustomersFile.write_shards` wrote to a shard; None if it has none."""
    batches = Partitions(scratch, _PARTITION_NAME).read(shard_index)
    return merge_customer_batches(batches) if batches else None


def merge_customer_batches(batches: Iterable[pa.Table]) -> pd.DataFrame:
    """Merge `batches` into one row per customer, indexed by id."""
    rows = pa.concat_tables(batches).sort_by(c.CUSTOMER_ID).to_pandas()
    return attribute_merging.merge_customer_rows(rows, rows.pop(_ID_COLUMN))
