"""Collect a source's row counts, and infer its default merge mode and key."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.settings.merge import MergeKey, MergeMode
from recsys.core.settings.schema import SqlSettings
from recsys.core.text import format_count
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.vendors.mapping import VendorMapping
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.schema import METADATA_COLUMNS, ROW_ERROR, SOURCE_VERSION

_RECEIPT_HEADER_PATTERN = re.compile("ticket|receipt")
_UPDATE_TIME_HEADER_PATTERN = re.compile("updat|modif|chang|version|time|date|at$")


class SourceProfile:
    """Statistics of the rows of one source, or of one batch of small files."""

    def __init__(self, headers: HeaderMatcher) -> None:
        self._headers = headers
        self._header_by_column: dict[str, str] = {}
        self._row_counts: Counter[int] = Counter()  # by version number
        self._ignored_counts: Counter[int] = Counter()
        self._complete_order_flags: set[bool] = set()

    def add_rows(self, rows: pa.Table) -> pa.Table:
        """Record the statistics of `rows`, which have their source's headers, and return them."""
        self._header_by_column |= self._headers.match(
            [name for name in rows.column_names if name not in METADATA_COLUMNS]
        )
        self._row_counts.update(_count_values(rows[SOURCE_VERSION]))
        if c.IS_COMPLETE_ORDER in rows.column_names:
            flags = rows[c.IS_COMPLETE_ORDER].filter(pc.is_valid(rows[c.ORDER_ID]))
            self._complete_order_flags.add(not flags.null_count)
        return rows

    def add_events(self, events: pa.Table) -> None:
        is_ignored = pc.and_(
            pc.is_null(events[ROW_ERROR]), pc.equal(events[c.EVENT], c.IGNORED_KIND)
        )
        self._ignored_counts.update(_count_values(events[SOURCE_VERSION].filter(is_ignored)))

    def update_version(
        self, version: SourceVersion, vendor_mapping: VendorMapping | None
    ) -> list[IngestWarning]:
        """Set the fields of `version` that depend on its rows, and return any warning about it."""
        version.row_count = self._row_counts[version.number]
        version.has_complete_orders = self._complete_order_flags == {True}
        version.has_row_ids = c.ROW_ID in self._header_by_column
        sql = self._headers.settings.sql if version.is_query else None
        if vendor_mapping:
            version.merge_mode = vendor_mapping.merge_mode
            version.merge_key = vendor_mapping.merge_key
        else:
            version.merge_mode, version.merge_key = _infer_mode_and_key(self._header_by_column, sql)
        if not 0 < version.row_count == self._ignored_counts[version.number]:
            return []
        message = (
            "no order line or other product interaction was found in its "
            f"{format_count(version.row_count, 'row')}."
        )
        return [IngestWarning(message, version.path, "no_demand_rows")]


def _count_values(column: pa.ChunkedArray) -> dict[int, int]:
    values, counts = column.value_counts().flatten()
    return dict(zip(values.to_pylist(), counts.to_pylist(), strict=True))


def _infer_mode_and_key(
    mapping: dict[str, str], sql: SqlSettings | None
) -> tuple[MergeMode, MergeKey]:
    """Infer the merge mode and key from `mapping`, which maps native names to headers.

    `sql` is set if the source is a query.
    """
    if c.ORDER_ID not in mapping:
        return "upsert" if c.ROW_ID in mapping else "append", "line"
    has_order_fields = not mapping.keys().isdisjoint({c.CUSTOMER_ID, c.VISITOR_ID, c.STATUS})
    order_id_header = normalize_header(mapping[c.ORDER_ID])
    if not has_order_fields or _RECEIPT_HEADER_PATTERN.search(order_id_header):
        return "append", "line"
    # A cursor on the update time may select only some lines of an order.
    return "upsert", "line" if sql and sql.cursor else "order"


def map_cursor_as_row_id(sql: SqlSettings) -> dict[str, str]:
    """Map `sql.cursor` to the row id, unless its name suggests an update time."""
    if sql.cursor and not _UPDATE_TIME_HEADER_PATTERN.search(normalize_header(sql.cursor)):
        return {c.ROW_ID: sql.cursor}
    return {}
