"""List the vendor mappings, and detect the one that matches a file."""

from functools import lru_cache

from recsys.core.columns import TableName
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.data.ingest.vendors import analytics, catalogues, inventories, orders
from recsys.data.ingest.vendors.mapping import VendorMapping

VENDOR_MAPPINGS = [
    mapping
    for module in (orders, analytics, catalogues, inventories)
    for mapping in vars(module).values()
    if isinstance(mapping, VendorMapping)
]


def detect_vendor_mapping(names: list[str], table: TableName) -> VendorMapping | None:
    """Return the first mapping for `table` whose signature the headers `names` match, or None."""
    return _find_vendor_mapping(frozenset(map(normalize_header, names)), table)


@lru_cache(64)
def _find_vendor_mapping(
    normalized_headers: frozenset[str], table: TableName
) -> VendorMapping | None:
    return next(
        (
            mapping
            for mapping in VENDOR_MAPPINGS
            if mapping.table == table and mapping.match_headers(normalized_headers)
        ),
        None,
    )
