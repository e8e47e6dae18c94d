"""Run-length encoded sets of row ids. Ids are sequential, so a version is a few long runs."""

import base64
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.cache import cached


@dataclass(frozen=True, eq=False)
class RowSet:
    """An immutable set of row ids."""

    boundaries: IntArray  # int64, sorted: each run's first id, and the id after its last

    @classmethod
    def from_ids(cls, ids: IntArray) -> Self:
        """Build a set from `ids`, which must be distinct."""
        ids = np.asarray(ids, np.int64)
        if not len(ids):
            return cls(ids)
        ids = np.sort(ids, kind="stable")  # the stable sort is fast on presorted runs
        break_indices = np.flatnonzero(np.diff(ids) > 1)
        first_ids = ids[np.append(0, break_indices + 1)]
        last_ids = ids[np.append(break_indices, -1)]
        return cls(np.column_stack([first_ids, last_ids + 1]).ravel())

    @classmethod
    def xor(cls, *sets: RowSet) -> Self:
        """Return the ids that are in an odd number of `sets`: for disjoint sets, their union."""
        if len(sets) == 1:
            return cls(sets[0].boundaries)
        boundaries = np.concatenate(
            [np.zeros(0, np.int64), *(row_set.boundaries for row_set in sets)]
        )
        distinct, counts = np.unique(boundaries, return_counts=True)
        return cls(distinct[counts % 2 == 1])

    @classmethod
    def decode(cls, text: str) -> Self:
        deltas = zlib.decompress(base64.b64decode(text)) if text else b""
        return cls(np.frombuffer(deltas, "<i8").cumsum())

    def encode(self) -> str:
        """Return the boundaries as text: delta-encoded, compressed and in base64."""
        deltas = np.diff(self.boundaries, prepend=0).astype("<i8").tobytes()
        return base64.b64encode(zlib.compress(deltas)).decode() if deltas else ""

    @property
    @cached
    def row_count(self) -> int:
        return int((self.boundaries[1::2] - self.boundaries[::2]).sum())

    def count_shared_rows(self, other: RowSet) -> int:
        return (self.row_count + other.row_count - RowSet.xor(self, other).row_count) // 2

    def contains(self, ids: IntArray) -> BoolArray:
        return np.asarray(np.searchsorted(self.boundaries, ids, "right") % 2 == 1)

    def find_indices(self, sorted_ids: IntArray) -> IntArray:
        """Return the int32 indices of the members in `sorted_ids`, without scanning that array."""
        bounds = np.searchsorted(sorted_ids, self.boundaries)
        starts = bounds[::2]
        lengths = bounds[1::2] - starts
        indices = np.arange(lengths.sum(), dtype=np.int32)
        indices += np.repeat((starts - (lengths.cumsum() - lengths)).astype(np.int32), lengths)
        return indices
