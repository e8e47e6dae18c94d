"""Give an incoming row the id of an identical row, so that shared rows are stored once."""

from collections import defaultdict
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.data.store.day_partitions import DayPartitions
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.merge.merge_rule import MergeRule
from recsys.data.store.merge.row_owners import RowOwners
from recsys.data.store.row_hashes import combine_hashes, find_first_occurrences, hash_events
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import (
    DETAIL_COLUMNS_SQL,
    EXTRA_VALUES_HASH,
    IS_LIVE,
    PARTITION_SCHEMA,
    SOURCE_VERSION,
    STORE_ROW_ID,
)
from recsys.data.store.staging import StagedEvents
from recsys.data.store.store import Store

# Files with different lines of one order may be pages, so that order's rows are not deduplicated
# across them. If no file has all its lines, the files may be from different tills, so that day's
# guest orders are not deduplicated either. The merge classifies the overlap later.
_AMBIGUOUS_ROWS_SQL = """
    WITH lines AS (
        SELECT *, timestamp::DATE AS day, hash(product_id, date_trunc('minute', timestamp)) AS line
        FROM rows WHERE event = 'purchase' AND order_id IS NOT NULL),
    counts AS (
        SELECT day, order_id, path, count(DISTINCT line) AS line_count FROM lines WHERE is_current
        GROUP BY day, order_id, ROLLUP (path)),
    conflicts AS (
        SELECT day, order_id,
            max(line_count) FILTER (path IS NOT NULL) < max(line_count) AS is_split
        FROM counts GROUP BY ALL HAVING min(line_count) < max(line_count))
    SELECT position FROM lines SEMI JOIN conflicts USING (day, order_id) UNION ALL
    SELECT position FROM lines SEMI JOIN (FROM conflicts WHERE is_split) USING (day)
    WHERE customer_id IS NULL
"""


def deduplicate_rows(
    store: Store,
    staged: StagedEvents,
    incoming: list[SourceVersion],
    connection: DuckDBPyConnection,
) -> tuple[dict[int, RowSet], RowSet]:
    """Remove duplicates of earlier rows from `staged`.

    Return the row ids of each `incoming` version by version number, and the ids of the new rows.
    """
    partitions = DayPartitions(store.files, staged)
    matcher = _DuplicateMatcher(store, incoming, connection)
    row_sets: dict[int, list[RowSet]] = defaultdict(list)
    new_ids = []
    for group in list(partitions.iter_day_groups(staged.chunks_by_day)):
        rows = pa.concat_tables(chunk for day in group for chunk in staged.read(day))
        version_numbers = rows[SOURCE_VERSION].to_numpy()
        row_ids = matcher.assign_ids(partitions, group, rows)
        version_order = np.argsort(version_numbers, kind="stable")
        version_starts = np.flatnonzero(np.diff(version_numbers[version_order])) + 1
        for indices in np.split(version_order, version_starts):
            row_sets[version_numbers[indices[0]]].append(RowSet.from_ids(row_ids[indices]))
        is_new = row_ids == rows[STORE_ROW_ID].to_numpy()
        new_ids.append(RowSet.from_ids(row_ids[is_new]))
        if not is_new.all():
            staged.replace_days(group, rows.filter(is_new))
    by_version = {version.number: RowSet.xor(*row_sets[version.number]) for version in incoming}
    return by_version, RowSet.xor(*new_ids)


class _DuplicateMatcher:
    def __init__(
        self, store: Store, incoming: list[SourceVersion], connection: DuckDBPyConnection
    ) -> None:
        self._connection = connection
        live_versions = [
            version for version in store.manifest.list_merged_versions() if version.live_row_count
        ]
        self._owners = RowOwners(list(map(store.manifest.get_row_set, live_versions)))
        self._owner_numbers = np.array([*(version.number for version in live_versions), 0])
        # These arrays are indexed by version number, where 0 means no version.
        size = 1 + max(version.number for version in [*live_versions, *incoming])
        self._path_hashes = np.zeros(size, np.int64)
        self._is_disjoint = np.zeros(size, bool)
        for version in [*live_versions, *incoming]:
            rule = MergeRule.from_version(version, store.settings.input)
            self._path_hashes[version.number] = hash(version.path)
            self._is_disjoint[version.number] = rule.disjoint_files

    def assign_ids(
        self, partitions: DayPartitions, group: list[date], incoming: pa.Table
    ) -> IntArray:
        """Return for each `incoming` row the id of an identical earlier row, or else its own id."""
        stored = partitions.read_stored_rows(group)
        incoming_numbers = incoming[SOURCE_VERSION].to_numpy()
        if not len(stored) and incoming_numbers.min() == incoming_numbers.max():
            return np.asarray(incoming[STORE_ROW_ID].to_numpy())
        if not pc.all(stored[IS_LIVE], min_count=0).as_py():  # prefer live rows as matches
            stored = stored.take(np.argsort(~stored[IS_LIVE].to_numpy(), kind="stable"))
        rows = pa.concat_tables([stored, incoming.select(PARTITION_SCHEMA.names)])
        pools = np.append(np.zeros(len(stored), incoming_numbers.dtype), incoming_numbers)
        version_numbers = np.append(
            self._owner_numbers[self._owners.find_newest_ranks(stored)], incoming_numbers
        )
        path_hashes = self._path_hashes[version_numbers]
        is_disjoint = self._is_disjoint[version_numbers]
        hashes = hash_events(
            rows, self._connection, DETAIL_COLUMNS_SQL, c.ROW_ID, EXTRA_VALUES_HASH
        )
        first_indices = find_first_occurrences(hashes, pools)
        if (path_hashes[first_indices] != path_hashes).any():
            is_disjoint[self._find_ambiguous_rows(rows, path_hashes, pools > 0)] = True
            if is_disjoint.any():  # such a row may only match a row from the same path
                hashes = combine_hashes(hashes, path_hashes * is_disjoint)
                first_indices = find_first_occurrences(hashes, pools)
        return np.asarray(rows[STORE_ROW_ID].to_numpy()[first_indices[len(stored) :]])

    def _find_ambiguous_rows(
        self, rows: pa.Table, path_hashes: IntArray, is_incoming: BoolArray
    ) -> IntArray:
        """Return the indices of the `rows` that must not be deduplicated across files."""
        is_current = is_incoming | rows[IS_LIVE].to_numpy()
        columns = {
            name: rows[name]
            for name in (c.TIMESTAMP, c.EVENT, c.ORDER_ID, c.PRODUCT_ID, c.CUSTOMER_ID)
        }
        columns |= {"path": path_hashes, "is_current": is_current, "position": np.arange(len(rows))}
        relation = self._connection.from_arrow(pa.table(columns))
        ambiguous_rows = relation.query("rows", _AMBIGUOUS_ROWS_SQL)
        assert ambiguous_rows is not None
        return np.asarray(ambiguous_rows.fetchnumpy()["position"])
