"""Parse event types and order statuses from the names that shops use for them."""

import re
from collections.abc import Iterable
from functools import reduce
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.errors import SettingsError
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.data.ingest.parsers import column_ops

_ALIASES_BY_EVENT_TYPE = {
    "login": "signin loggedin signedin",
    "search": "searched productssearched viewsearchresults",
    "browse": "pageview viewitemlist categoryview section listview",
    "view": "viewed viewitem productview productviewed viewcontent detail pv",
    "wishlist": "addtowishlist fav favorite favourite like",
    "cart": "addtocart addedtocart addcart basket addtobasket productadded warenkorb panier",
    "purchase": """purchased buy bought order ordered transaction sale ordercompleted kauf verkauf
        bestellung achat vente compra venta""",
    "return": """returned refund refunded cancel cancelled canceled cancellation retoure retour
        devolucion gutschrift""",
    "rating": "rate rated review",
    c.IMPRESSION: "impressions shown productimpression",
    c.CLICK: "clicked selectitem productclicked productclick",
    c.IGNORED_KIND: "logout signout removefromcart begincheckout sessionstart scroll",
}
EVENT_TYPE_BY_ALIAS = {
    alias: event_type
    for event_type, aliases in _ALIASES_BY_EVENT_TYPE.items()
    for alias in (event_type, *aliases.split())
}

_CANCELLED_STATUS_PATTERN = re.compile(
    r"\b(wc)?(cancell?ed|failed|refunded|voided|void|expired|returned|trash|draft|declined"
    r"|incomplete|unavailable|rejected|returning|fraud|error|refusee?|rechazad[oa]"
    r"|storniert|storno|abgebrochen|erstattet|ruckerstattet|retourniert"
    r"|fehlgeschlagen|annulee?|remboursee?|retournee?|echouee?|erreur|cancelad[oa]|anulad[oa]"
    r"|reembolsad[oa]|devuelt[oa]|fallid[oa]|checkoutdraft)\b"
)
_PARTIAL_OR_NEGATED_PATTERN = re.compile(
    r"\b(part|teil|parcial|not\b|nicht\b|non\b|delivery|period|reversal"
    r"|(refund|return|cancellation) (fail|decl|reject))"
)


def parse_event_types(
    column: pa.ChunkedArray, event_names: dict[str, str], previous_event_names: dict[str, str]
) -> pa.ChunkedArray:
    """Map `column` to event types. Unknown names are unchanged, for validation to report.

    `event_names` overrides the built-in aliases, which override `previous_event_names`.
    """
    if unknown_types := set(event_names.values()) - set(_ALIASES_BY_EVENT_TYPE):
        raise SettingsError(
            f"input.event_names maps to {min(unknown_types)!r}; "
            f"use {', '.join(_ALIASES_BY_EVENT_TYPE)}.",
            code="unknown_event_type",
            setting="input.event_names",
            event_type=min(unknown_types),
        )
    type_by_name = {
        normalize_header(name): event_type for name, event_type in previous_event_names.items()
    } | EVENT_TYPE_BY_ALIAS
    type_by_name |= {normalize_header(name): event_type for name, event_type in event_names.items()}
    return column_ops.map_distinct(
        column_ops.parse_ids(column),
        lambda name: type_by_name.get(normalize_header(name), name),
        pa.string(),
    )


def is_cancelled_status(status: str) -> bool:
    """Return True if `status` means that the whole order was cancelled, failed or returned.

    "wc-failed" and "Shipped - Returned to Seller" match; "Partially refunded" does not.
    """
    unaccented = normalize("NFKD", status).encode("ascii", "ignore").decode()
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", unaccented).lower()
    return any(
        _CANCELLED_STATUS_PATTERN.search(part) and not _PARTIAL_OR_NEGATED_PATTERN.search(part)
        for part in spaced.split(",")
    )


def mark_cancelled_rows(columns: Iterable[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Return a mask of the rows with a cancelled status in any of `columns`."""
    masks = (
        column_ops.map_distinct(column_ops.parse_ids(column), is_cancelled_status, pa.bool_())
        for column in columns
    )
    return pc.fill_null(reduce(pc.or_kleene, masks), False)
