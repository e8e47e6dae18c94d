"""Point-in-time views of the products, customers and stock files."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import AnyArray
from recsys.data.history.attributes import EntityAttributes
from recsys.data.history.id_lookup import is_in
from recsys.data.history.loader import attribute_merging
from recsys.data.history.loader.customer_attributes import (
    CustomersFile,
    merge_customer_batches,
    read_key_table,
)
from recsys.data.history.loader.id_resolution import IdResolver
from recsys.data.history.loader.source import AttributeSnapshot, DatedSnapshots
from recsys.data.history.variants import VariantGroups
from recsys.data.ingest.stored_columns import is_contact_column
from recsys.data.store.attribute_snapshots import find_snapshot_date
from recsys.data.store.schema import ALL_COLUMNS, UNREADABLE_COLUMNS

_AVAILABILITY_COLUMNS = [c.STOCK, c.FOR_SALE]  # not even rules may read these from a later snapshot


class MergedSnapshot(NamedTuple):
    table: pd.DataFrame  # by id
    listed_ids: pd.Index  # every id of the file, though `table` may have only some
    has_unreadable_ids: bool


@dataclass(frozen=True)
class VersionedAttributes:
    """The dated snapshots of one table, each read once and aligned with `ids`."""

    snapshots: DatedSnapshots
    ids: pd.Index
    id_resolver: IdResolver
    # Reads the rows of at least the given ids.
    read_snapshot: Callable[[AttributeSnapshot, IdResolver, pd.Index], MergedSnapshot]
    hidden_columns: frozenset[str] = frozenset()  # hidden on days before the first snapshot
    distinct_values: dict[str, pd.Series] = field(default_factory=dict)  # see EntityAttributes
    _merged_cache: dict[date, MergedSnapshot] = field(default_factory=dict)
    _aligned_cache: dict[date | None, EntityAttributes] = field(default_factory=dict, init=False)

    def select_rows(self, rows: AnyArray) -> Self:
        return replace(self, ids=self.ids[rows], _merged_cache=dict(self._merged_cache))

    def read_first_frame(self) -> pd.DataFrame:
        """Return the frame for days before the first snapshot, without evicting `_merged_cache`."""
        return replace(self, _merged_cache=dict(self._merged_cache)).get_as_of(date.min).frame

    def hide_columns(self, names: frozenset[str]) -> Self:
        return replace(self, hidden_columns=names)

    def get_as_of(self, day: date) -> EntityAttributes:
        """Return the snapshot in effect on `day`.

        Before the first snapshot, return that one without its time-varying columns.
        """
        snapshot_date = find_snapshot_date(self.snapshots, day)
        if snapshot_date not in self._aligned_cache:
            table, listed_ids, has_unreadable_ids = self._load_merged_snapshot(
                snapshot_date or min(self.snapshots, default=date.min)
            )
            is_customers = self.id_resolver.id_column == c.CUSTOMER_ID
            contact_columns = filter(is_contact_column, table) if is_customers else []
            leaky_columns = frozenset() if snapshot_date else self.hidden_columns
            self._aligned_cache[snapshot_date] = EntityAttributes(
                **build_aligned_fields(table, self.ids, bool(snapshot_date)),
                ids=listed_ids,
                is_effective=bool(snapshot_date),
                has_unreadable_ids=has_unreadable_ids,
                hidden_columns=frozenset([*contact_columns, *leaky_columns]),
                distinct_values=self.distinct_values,
            )
        return self._aligned_cache[snapshot_date]

    def _load_merged_snapshot(self, snapshot_date: date) -> MergedSnapshot:
        if snapshot_date not in self.snapshots:
            return MergedSnapshot(pd.DataFrame(index=self.ids[:0]), self.ids[:0], False)
        merged = self._merged_cache.get(snapshot_date)
        if merged is None:
            self._merged_cache.clear()  # keep only the latest, for the copies of `select_rows`
            merged = self.read_snapshot(self.snapshots[snapshot_date], self.id_resolver, self.ids)
            self._merged_cache[snapshot_date] = merged
        return merged


def _read_full_snapshot(
    merge: Callable[[pd.DataFrame, IdResolver], pd.DataFrame],
    snapshot: AttributeSnapshot,
    resolver: IdResolver,
    _: pd.Index,
) -> MergedSnapshot:
    """Read all of a products or stock file, whose rows depend on each other."""
    rows = snapshot.read().to_pandas()
    invalid_row_ids = rows.loc[rows[UNREADABLE_COLUMNS] == ALL_COLUMNS, resolver.id_column]
    table = merge(rows, resolver)
    return MergedSnapshot(table, table.index, not resolver.are_all_logged(invalid_row_ids))


read_products = partial(_read_full_snapshot, attribute_merging.merge_product_rows)
read_stock = partial(_read_full_snapshot, attribute_merging.merge_stock_rows)


def load_customer_attributes(
    snapshots: DatedSnapshots, ids: pd.Index, resolver: IdResolver, file: CustomersFile | None
) -> VersionedAttributes:
    """Return the attributes of the customers `ids`. The snapshot of `file` is read eagerly."""
    preloaded = {
        day: _merge_customers(file, ids)
        for day, snapshot in snapshots.items()
        if file and snapshot is file.snapshot
    }
    return VersionedAttributes(snapshots, ids, resolver, _read_customers, _merged_cache=preloaded)


def _read_customers(
    snapshot: AttributeSnapshot, resolver: IdResolver, ids: pd.Index
) -> MergedSnapshot:
    file = CustomersFile.from_keys(snapshot, read_key_table(snapshot), resolver)
    return _merge_customers(file, ids)


def _merge_customers(file: CustomersFile, ids: pd.Index) -> MergedSnapshot:
    """Merge the rows of `file` that belong to `ids`. No other rows are held in memory."""
    batches = (rows.filter(mask) for rows, mask in file.iter_batches(is_in(file.ids, ids)))
    return MergedSnapshot(
        merge_customer_batches(batches), pd.Index(file.ids.dropna()), file.has_unreadable_ids
    )


def build_aligned_fields(table: pd.DataFrame, ids: pd.Index, is_effective: bool) -> dict[str, Any]:
    """Return the per-row fields of `EntityAttributes`, with `table` aligned to `ids`."""
    frame = table.reindex(ids).reset_index(drop=True)
    unreadable = (
        frame.pop(UNREADABLE_COLUMNS)
        if UNREADABLE_COLUMNS in frame
        else pd.Series(None, frame.index, "str")
    )
    if not is_effective:
        frame = frame.drop(columns=_AVAILABILITY_COLUMNS, errors="ignore")
    return {"frame": frame, "has_row": is_in(ids, table.index), "unreadable_columns": unreadable}


@dataclass(frozen=True)
class AttributeTables:
    """The versioned products, customers and stock tables of one shop."""

    products: VersionedAttributes
    customers: VersionedAttributes
    stock: VersionedAttributes

    def build_history_fields(self, day: date) -> dict[str, Any]:
        """Return the History fields that these tables provide as of `day`."""
        catalogue = self.products.get_as_of(day)
        return {
            "products": self.products.ids,
            "catalogue": catalogue,
            "inventory": self.stock.get_as_of(day),
            "variant_groups": VariantGroups.from_parent_ids(
                self.products.ids, catalogue.frame.get(c.PARENT_ID)
            ),
            "customers": self.customers.ids,
            "customer_attributes": self.customers.get_as_of(day),
            "attribute_rows": np.arange(len(self.customers.ids), dtype=np.int32),
        }
