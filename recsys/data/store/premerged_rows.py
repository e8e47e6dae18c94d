"""Preserve the result of the merge of an earlier release, whose rules were different.

The result applies to the rows that the store had then, except in the time span of a version that
has since been withdrawn or restored. New versions replace and remove those rows like any others.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.parquet_files import StoreFiles
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import IS_LIVE, STORE_ROW_ID


def record_dropped_rows(files: StoreFiles) -> None:
    """Record which events are not live, once, before the partitions are first rebuilt."""
    premerge = files.manifest.premerge
    if not premerge or premerge.dropped_rows is not None:
        return
    dropped_sets = []
    for file in filter(files.has_valid_checksum, files.manifest.partitions.values()):
        rows = files.read(file, [STORE_ROW_ID, c.EVENT, IS_LIVE])
        is_dropped = pc.and_not(pc.not_equal(rows[c.EVENT], c.IGNORED_KIND), rows[IS_LIVE])
        dropped_sets.append(RowSet.from_ids(rows[STORE_ROW_ID].filter(is_dropped).to_numpy()))
    premerge.dropped_rows = RowSet.xor(*dropped_sets).encode()


class PremergedRows:
    """The earlier release's merge decisions, for `versions` in rank order.

    Pass every row to `mark_dropped_rows` before calling `mark_resolved_pairs`.
    """

    def __init__(self, manifest: Manifest, versions: list[SourceVersion]) -> None:
        premerge = manifest.premerge
        self._end_row_id = premerge.end_row_id if premerge else 0
        self._dropped_rows = (
            RowSet.decode(premerge.dropped_rows or "") if premerge else RowSet.xor()
        )
        self._is_premerged = np.array([*(version.is_premerged for version in versions), False])
        active_numbers = set(premerge.active_version_numbers if premerge else ())
        self._reopened_spans = [
            version.span
            for version in manifest.versions
            if version.is_premerged and version.span
            if version.is_withdrawn == (version.number in active_numbers)
        ]
        self._reopened_ids = [np.zeros(0, np.int64)]

    def mark_dropped_rows(self, rows: pa.Table, ranks: IntArray) -> BoolArray:
        """Return a mask of the `rows` that were dropped and that no new version contains."""
        if not self._end_row_id:
            return np.zeros(len(rows), bool)
        row_ids = rows[STORE_ROW_ID].to_numpy()
        times = rows[c.TIMESTAMP].to_numpy()
        is_reopened = np.zeros(len(rows), bool)
        for span in self._reopened_spans:
            is_reopened |= (times >= span.min_time) & (times <= span.max_time)
        self._reopened_ids.append(row_ids[is_reopened])
        return np.asarray(
            self._dropped_rows.contains(row_ids) & self._is_premerged[ranks] & ~is_reopened
        )

    def mark_resolved_pairs(self, restated: pd.DataFrame) -> BoolArray:
        """Return a mask of the (`row`, `newer`) pairs that the earlier release's merge decided."""
        is_resolved = (restated.row < self._end_row_id) & self._is_premerged[restated.newer]
        return np.asarray(is_resolved & ~restated.row.isin(np.concatenate(self._reopened_ids)))
