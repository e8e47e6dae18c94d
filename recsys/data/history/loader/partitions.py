"""Rows in numbered partitions that can be read independently."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.arrays import IntArray
from recsys.core.io.temporary_store import TemporaryStore


class InMemoryStore:
    """The methods of `TemporaryStore` that `Partitions` uses, for a load that writes no files."""

    def __init__(self) -> None:
        self._values: defaultdict[str, list[Any]] = defaultdict(list)

    def append(self, name: str, value: object) -> None:
        self._values[name].append(value)

    def iter_appended(self, name: str) -> Iterator[Any]:
        return iter(self._values.get(name, []))

    def delete(self, name: str) -> None:
        self._values.pop(name, None)


@dataclass(frozen=True)
class Partitions:
    """The partitions of one table, stored in `scratch` under the prefix `name`."""

    scratch: TemporaryStore | InMemoryStore
    name: str

    def add_rows(self, rows: pa.Table, partition_indices: IntArray) -> None:
        """Append each of `rows` to its partition in `partition_indices`. Drop rows with -1."""
        order = np.argsort(partition_indices.astype(np.int16), kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(partition_indices[order])) + 1):
            if not len(indices):
                continue
            partition = partition_indices[indices[0]]
            if partition >= 0:
                self.scratch.append(f"{self.name}-{partition}", rows.take(indices))

    def read(self, partition: int) -> list[pa.Table]:
        return list(self.scratch.iter_appended(f"{self.name}-{partition}"))

    def pop(self, partition: int) -> list[pa.Table]:
        tables = self.read(partition)
        self.scratch.delete(f"{self.name}-{partition}")
        return tables
