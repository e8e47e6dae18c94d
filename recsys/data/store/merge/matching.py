"""Find the rows that newer versions replace. The comparisons are in `matching.sql`."""

from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.identifiers import ZERO_PADDED_PATTERN
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.merge.merge_rule import MergeRule
from recsys.data.store.merge.overlap import OverlapEvidence
from recsys.data.store.row_hashes import combine_hashes
from recsys.data.store.row_set import RowSet
from recsys.data.store.schema import STORE_ROW_ID

MATCH_COLUMNS = [
    c.CUSTOMER_ID,
    c.PRODUCT_ID,
    c.PRICE,
    c.ORDER_ID,
    c.SECTION,
    c.VISITOR_ID,
    c.ROW_ID,
]

_UNPADDED_IDS = ", ".join(
    f"if(prefix({name}, '0'), regexp_replace({name}, '{ZERO_PADDED_PATTERN}', '\\1'), {name}) "
    f"AS {name}"
    for name in (c.PRODUCT_ID, c.CUSTOMER_ID, c.ORDER_ID)
)
# An event without an order is identified by its customer or visitor and its time. If it is
# anonymous or has only a date, its quantity and price are part of the key too.
_SELECT_LINES_SQL = f"""
    SELECT {STORE_ROW_ID} AS row, rank, first_rank, is_busy_minute, timestamp AS time,
        date_trunc('minute', timestamp) AS minute, kind = 'purchase' AS is_purchase,
        coalesce(customer_id, visitor_id) IS NULL AS is_anonymous,
        hash(product_id) AS product, hash(quantity, price) AS amounts,
        if(customer_id IS NULL, NULL, hash(customer_id)) AS customer,
        if(row_id IS NULL, NULL, hash(kind, row_id)) AS row_key,
        if(order_id IS NULL OR kind NOT IN ('purchase', 'return'), NULL, hash(order_id)) AS number,
        if(number IS NULL, NULL, hash(kind, number, product, minute)) AS line,
        hash(kind, product, minute, customer, visitor_id, section,
            if(has_time_of_day AND NOT is_anonymous, NULL, amounts)) AS event
    FROM (SELECT * REPLACE ({_UNPADDED_IDS}),
            if(event = '{c.IGNORED_KIND}', 'purchase', event) AS kind
          FROM rows)
"""


class LineMatcher:
    """A matcher that collects rows with `add`, one day group at a time, and then compares them."""

    def __init__(self, connection: DuckDBPyConnection, time_zone: ZoneInfo) -> None:
        self._connection = connection
        self._time_zone = time_zone
        self._statement_prefix = "CREATE TEMP TABLE candidates AS"

    def add(self, rows: pa.Table, kinds: IntArray, ranks: IntArray, first_ranks: IntArray) -> None:
        """Add the `rows` that may match a row of another version to the table `candidates`.

        Those are sales with an order id, a row id or no customer, and events in a minute in which
        several versions have events of their kind.
        """
        minutes = rows[c.TIMESTAMP].to_numpy().astype("datetime64[m]").view(np.uint64)
        is_sale = (kinds < 0) | (kinds == c.EventKind.PURCHASE) | (kinds == c.EventKind.RETURN)
        group_keys = combine_hashes(minutes, np.where(is_sale, 0, kinds + 1))
        is_busy = _mark_mixed_groups(group_keys, ranks)
        has_key = pc.or_(pc.is_valid(rows[c.ORDER_ID]), pc.is_valid(rows[c.ROW_ID])).to_numpy()
        is_candidate = is_busy | (is_sale & (has_key | pc.is_null(rows[c.CUSTOMER_ID]).to_numpy()))
        zoned_type = pa.timestamp("us", self._time_zone.key)
        local_times = pc.local_timestamp(rows[c.TIMESTAMP].cast(zoned_type))
        has_time_of_day = pc.not_equal(local_times, pc.floor_temporal(local_times, unit="day"))
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        columns |= {"rank": ranks, "first_rank": first_ranks}
        columns |= {"is_busy_minute": is_busy, "has_time_of_day": has_time_of_day}
        self._connection.register("rows", pa.table(columns).filter(is_candidate))
        self._connection.execute(f"{self._statement_prefix} {_SELECT_LINES_SQL}").unregister("rows")
        self._statement_prefix = "INSERT INTO candidates"

    def compare_versions(
        self,
        versions: list[SourceVersion],
        rules: list[MergeRule],
        row_sets: list[RowSet],
        may_remove: bool,
    ) -> tuple[list[OverlapEvidence], pd.DataFrame]:
        """Return the evidence for each pair of related `versions`, and the restated rows.

        The frame has the id `row`, the rank `older` of its owner, and the rank `newer` of a version
        that restates it.
        """
        rows = map(_build_version_row, range(len(versions)), versions, rules, strict=True)
        self._connection.register("versions", pd.DataFrame(rows).assign(may_remove=may_remove))
        self._connection.create_function(
            "holds", lambda rank, row: bool(row_sets[rank].contains(row)), [int, int], bool
        )
        script = files(__package__).joinpath("matching.sql").read_text("utf-8")
        pairs = [OverlapEvidence(*fields) for fields in self._connection.execute(script).fetchall()]
        return pairs, self._connection.sql("SELECT DISTINCT row, older, newer FROM restated").df()


def mark_related_rows(rows: pa.Table, is_older: BoolArray, older_order_ids: pa.Array) -> BoolArray:
    """Return a mask that excludes order lines which share no order id or minute with older rows."""
    minutes = rows[c.TIMESTAMP].to_numpy().astype("datetime64[m]").view(np.int64)
    has_other_key = pc.or_(pc.is_null(rows[c.ORDER_ID]), pc.is_valid(rows[c.ROW_ID]))
    is_related = pc.or_(has_other_key, pc.is_in(rows[c.ORDER_ID], older_order_ids)).to_numpy()
    return np.asarray(is_related | np.isin(minutes, minutes[is_older]))


def _mark_mixed_groups(keys: IntArray, ranks: IntArray) -> BoolArray:
    """Return a mask of the rows whose key occurs with more than one distinct rank."""
    codes, distinct_keys = pd.factorize(keys)
    sample_ranks = np.zeros(len(distinct_keys), int)
    is_mixed = np.zeros(len(distinct_keys), bool)
    sample_ranks[codes] = ranks
    is_mixed[codes[ranks != sample_ranks[codes]]] = True
    return np.asarray(is_mixed[codes])


def _build_version_row(rank: int, version: SourceVersion, rule: MergeRule) -> dict[str, object]:
    return {
        "rank": rank,
        "first": version.required_span.min_time.replace(second=0, microsecond=0),
        "last": version.required_span.max_time.replace(second=0, microsecond=0),
        "is_append": rule.mode == "append",
        "has_order_key": rule.key == "order",
        "has_whole_orders": version.has_complete_orders,
        "batch": version.commit_number,
        "quarantined": version.quarantined_count,
    }
