"""Look up the oldest and the newest version that contain each stored row."""

import numpy as np
import pyarrow as pa

from recsys.core.arrays import IntArray
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import STORE_ROW_ID

NO_OWNER = -1


class RowOwners:
    """An index from row ids to version ranks, where a rank is an index in `row_sets`.

    A row's owner is the newest version that contains it. A row in no version gets NO_OWNER.
    """

    def __init__(self, row_sets: list[RowSet]) -> None:
        self._run_starts = np.unique(
            np.concatenate([[0], *(row_set.boundaries for row_set in row_sets)])
        )
        self._newest_ranks = np.full(len(self._run_starts), NO_OWNER, np.int32)
        self._oldest_ranks = self._newest_ranks.copy()
        for rank, row_set in enumerate(row_sets):
            run_indices = row_set.find_indices(self._run_starts)
            self._newest_ranks[run_indices] = rank
            self._oldest_ranks[run_indices[self._oldest_ranks[run_indices] == NO_OWNER]] = rank

    def find_newest_ranks(self, rows: pa.Table) -> IntArray:
        return np.asarray(self._newest_ranks[self._find_run_indices(rows)])

    def find_oldest_ranks(self, rows: pa.Table) -> IntArray:
        return np.asarray(self._oldest_ranks[self._find_run_indices(rows)])

    def _find_run_indices(self, rows: pa.Table) -> IntArray:
        row_ids = rows[STORE_ROW_ID].to_numpy()
        return np.asarray(np.searchsorted(self._run_starts, row_ids, "right") - 1)
