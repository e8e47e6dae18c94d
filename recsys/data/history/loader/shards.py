"""A shop's customers in on-disk shards that can be read independently."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from recsys.core.arrays import IntArray
from recsys.core.io.temporary_store import TemporaryStore
from recsys.data.history.customer_history import CustomerHistory
from recsys.data.history.events import EventArrays
from recsys.data.history.loader.attribute_snapshots import build_aligned_fields
from recsys.data.history.loader.customer_attributes import read_shard_attributes


def write_shard(
    scratch: TemporaryStore,
    shard_index: int,
    ids: pd.Index,
    log: EventArrays,
    impressions: EventArrays | None,
) -> None:
    """Write the events of the customers `ids`, for `StoredShards.read`."""
    ids = ids.take(np.arange(len(ids)))  # a slice would be pickled with its whole buffer
    scratch.put(f"events-{shard_index}", (ids, log, impressions))


@dataclass(frozen=True, eq=False)
class StoredShards:
    """A handle to shards of consecutive sorted ids, small enough to send to a Dask worker."""

    scratch: TemporaryStore
    shard_offsets: list[int]  # each shard's first customer index, then the customer count
    empty_history: CustomerHistory  # the catalogue, and the encoding of customer attributes
    logged_consent: IntArray  # int8, for all the customers

    @classmethod
    def from_sample(
        cls,
        sample: CustomerHistory,
        scratch: TemporaryStore,
        shard_offsets: list[int],
        logged_consent: IntArray,
    ) -> Self:
        empty_history = replace(
            sample.of([]), customer_attributes=sample.customer_attributes.drop_rows()
        )
        return cls(scratch, shard_offsets, empty_history, logged_consent)

    def __len__(self) -> int:
        return len(self.shard_offsets) - 1

    def __iter__(self) -> Iterator[CustomerHistory]:
        return map(self.read, range(len(self)))

    def read(self, shard_index: int) -> CustomerHistory:
        ids, log, impressions = self.scratch.get(f"events-{shard_index}")
        table = read_shard_attributes(self.scratch, shard_index)
        template = self.empty_history.customer_attributes
        if table is None:
            table = template.frame.set_axis(pd.Index([], "str"))
        aligned_fields = build_aligned_fields(table, ids, template.is_effective)
        start = self.shard_offsets[shard_index]
        end = self.shard_offsets[shard_index + 1]
        return replace(
            self.empty_history,
            log=log,
            impressions=impressions,
            customers=ids,
            customer_attributes=replace(template, **aligned_fields),
            attribute_rows=np.arange(len(ids), dtype=np.int32),
            logged_consent=self.logged_consent[start:end],
        )
