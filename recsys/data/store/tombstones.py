"""Match erased customers by salted digests of their keys."""

import hashlib
import re
from collections.abc import Callable, Container
from enum import StrEnum
from functools import partial
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray
from recsys.core.identifiers import canonicalize_id, is_short_number
from recsys.data.store.manifest import IdNormalization, Manifest

_MIN_DISTINCTIVE_KEY_BYTES = 6
# Both parts are bounded by the limits of RFC 5321, so that a search is linear in the text.
_EMAIL_ADDRESS_PATTERN = re.compile(r"[^\s,;:<>()\[\]\"|=@]{1,64}@[^\s,;:<>()\[\]\"|&]{1,255}")


class TombstoneScope(StrEnum):
    """The columns in which a tombstone applies. The values are part of the stored digests.

    A short number may identify another customer in another column, so it can have a narrower scope.
    """

    CUSTOMER = c.CUSTOMER_ID  # all customer ids; also addresses and cards, except short numbers
    DEVICE = c.VISITOR_ID
    LOG_ID = "log_id"  # the customer ids of the logs and the outputs only
    FILE_ID = "customers_file_id"  # the id column of the customers file only
    CONTACT = "contact"  # the address and card columns of the logs only


def _normalize_email_case(identifier: str) -> str:
    return identifier.lower() if "@" in identifier else identifier


# A digest cannot be converted to another normalization, so never change or remove an entry.
_NORMALIZERS: dict[IdNormalization, Callable[[str], str]] = {
    "verbatim": _normalize_email_case,
    "nfc": lambda identifier: normalize("NFC", _normalize_email_case(identifier)),
    "canonical": canonicalize_id,
}


class TombstoneSet:
    """A view of the tombstones in `manifest`. Adding one changes the manifest."""

    def __init__(self, manifest: Manifest) -> None:
        self._salt = manifest.salt
        self._digests = manifest.tombstone_digests
        self._normalizations = manifest.tombstone_normalizations
        self._headers = manifest.tombstone_headers
        self._key_lengths = manifest.tombstone_key_lengths
        self._non_match_cache: dict[str, pa.ChunkedArray] = {}  # the same values recur across files

    @property
    def is_empty(self) -> bool:
        return not self._digests

    def add(self, scope: str, key: str) -> None:
        """Add a tombstone for `key` in `scope`, with a digest for every normalization."""
        self._normalizations.update(_NORMALIZERS)
        self._digests.update(self._compute_digests(scope, key))
        self._non_match_cache.clear()
        if scope == TombstoneScope.CUSTOMER and _is_distinctive(key):
            normalized_keys = (normalize("NFC", key), normalize("NFD", key))
            self._key_lengths.update(
                len(normalized_key.encode()) for normalized_key in normalized_keys
            )

    def add_header_tombstone(self, header: str, customer_id: str) -> None:
        """Keep matching `customer_id` in the column `header` after the column mapping changes."""
        self._headers.add(header)
        self.add(f"file:{header}", customer_id)

    def has_key(self, scope: str, key: str) -> bool:
        return not self._digests.isdisjoint(self._compute_digests(scope, key))

    def has_customer_id(self, customer_id: str) -> bool:
        """Return True if `customer_id`, from a log or an output, is an erased customer's."""
        return self._has_id(TombstoneScope.LOG_ID, customer_id)

    def has_file_id(self, file_id: str) -> bool:
        """Return True if `file_id`, from the customers file, is an erased customer's."""
        return self._has_id(TombstoneScope.FILE_ID, file_id)

    def is_mentioned_in(self, text: str) -> bool:
        """Return True if `text` is an erased customer's key, or contains their e-mail address."""
        is_key = _is_distinctive(text) and self.has_key(TombstoneScope.CUSTOMER, text)
        return is_key or self._has_email_address_in(text)

    def match_events(self, rows: pa.Table) -> BoolArray:
        """Return a mask of erased customers' `rows`, which have native column names.

        A device, address or card counts only on a row that has no customer id.
        """
        is_erased = self._match_column(rows, c.CUSTOMER_ID, c.CUSTOMER_ID, self.has_customer_id)
        is_guest = _get_string_column(rows, c.CUSTOMER_ID).is_null().to_numpy()
        is_erased |= is_guest & self._match_column(
            rows, c.VISITOR_ID, c.VISITOR_ID, self._has_device
        )
        for name in c.CONTACT_KEYS:
            is_erased |= is_guest & self._match_column(
                rows, name, TombstoneScope.CONTACT, self._has_contact
            )
        return is_erased

    def remove_events(self, rows: pa.Table) -> pa.Table:
        """Drop erased customers' rows from a table of events or lists."""
        return rows if self.is_empty else _remove_rows(rows, self.match_events(rows))

    def remove_customers(self, rows: pa.Table) -> pa.Table:
        """Drop erased customers' rows from a version of the customers file."""
        return _remove_rows(
            rows, self._match_column(rows, c.CUSTOMER_ID, TombstoneScope.FILE_ID, self.has_file_id)
        )

    def remove_rows_by_previous_header(
        self, rows: pa.Table, customer_header: str | None
    ) -> pa.Table:
        """Drop erased customers' rows by the id columns mapped before `customer_header` was."""
        for header in (self._headers - {customer_header}) & set(rows.column_names):
            scope = f"file:{header}"
            is_erased = self._match_column(rows, header, scope, partial(self.has_key, scope))
            rows = _remove_rows(rows, is_erased)
        return rows

    def redact_mentions(self, rows: pa.Table, exempt_columns: Container[str]) -> pa.Table:
        """Set values that mention an erased customer to null, except in `exempt_columns`.

        Such a value may be a note or a referrer.
        """
        return self._redact_values(rows, exempt_columns, "mention", self.is_mentioned_in)

    def match_mentions(self, rows: pa.Table) -> BoolArray:
        """Return a mask of the `rows` that mention an erased customer in any column."""
        redacted = self.redact_mentions(rows, ())
        mask = np.zeros(len(rows), bool)
        for column, redacted_column in zip(rows.columns, redacted.columns, strict=True):
            mask |= column.is_null().to_numpy() != redacted_column.is_null().to_numpy()
        return mask

    def redact_email_addresses(self, rows: pa.Table, exempt_columns: Container[str]) -> pa.Table:
        """Set values with an erased e-mail address to null, except in `exempt_columns`."""
        return self._redact_values(rows, exempt_columns, "address", self._has_email_address_in)

    def _redact_values(
        self,
        rows: pa.Table,
        exempt_columns: Container[str],
        cache_key: str,
        predicate: Callable[[str], bool],
    ) -> pa.Table:
        if self.is_empty:
            return rows
        key_lengths = pa.array(sorted(self._key_lengths), pa.int32())
        for index, (name, values) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
            if values.type != pa.string() or name in exempt_columns:
                continue
            has_key_length = pc.is_in(pc.binary_length(values), key_lengths)
            candidates = values.filter(pc.or_(pc.match_substring(values, "@"), has_key_length))
            matches = self._select_matches(candidates, cache_key, predicate)
            if len(matches):
                redacted = pc.if_else(pc.is_in(values, matches), None, values)
                rows = rows.set_column(index, name, redacted)
        return rows

    def _has_id(self, scope: TombstoneScope, key: str) -> bool:
        if self.has_key(TombstoneScope.CUSTOMER, key):
            return True
        return is_short_number(canonicalize_id(key)) and self.has_key(scope, key)

    def _has_device(self, key: str) -> bool:
        return self.has_key(TombstoneScope.DEVICE, key)

    def _has_contact(self, key: str) -> bool:
        is_short = is_short_number(canonicalize_id(key))
        return self.has_key(TombstoneScope.CONTACT if is_short else TombstoneScope.CUSTOMER, key)

    def _has_email_address_in(self, text: str) -> bool:
        addresses = _EMAIL_ADDRESS_PATTERN.findall(text) if "@" in text else []
        return any(
            self.has_key(TombstoneScope.CUSTOMER, address.strip(".'")) for address in addresses
        )

    def _compute_digests(self, scope: str, key: str) -> list[str]:
        """Return the digests of `key` under the normalizations that the manifest uses."""
        normalized_keys = {
            _NORMALIZERS[normalization](key) for normalization in self._normalizations
        }
        texts = (f"{self._salt} {scope} {normalized_key}" for normalized_key in normalized_keys)
        return [hashlib.sha256(text.encode()).hexdigest() for text in texts]

    def _match_column(
        self, rows: pa.Table, name: str, cache_key: str, predicate: Callable[[str], bool]
    ) -> BoolArray:
        """Return a mask of the `rows` whose value in the column `name` satisfies `predicate`."""
        if self.is_empty:
            return np.zeros(len(rows), bool)
        values = _get_string_column(rows, name)
        return np.array(pc.is_in(values, self._select_matches(values, cache_key, predicate)))

    def _select_matches(
        self, values: pa.ChunkedArray, cache_key: str, predicate: Callable[[str], bool]
    ) -> pa.Array:
        """Return the distinct `values` that satisfy `predicate`; cache the rest by `cache_key`."""
        distinct = values.drop_null().unique()
        if not len(distinct):
            return distinct
        cached = self._non_match_cache.get(cache_key, pa.chunked_array([], pa.string()))
        non_matching_values = cached.filter(pc.is_in(cached, distinct))
        untested = distinct.filter(pc.invert(pc.is_in(distinct, non_matching_values)))
        is_match = np.array([predicate(text) for text in untested.to_pylist()], bool)
        non_matches = [*cached.chunks, untested.filter(~is_match)]
        self._non_match_cache[cache_key] = pa.chunked_array(non_matches)
        return untested.filter(is_match)


def _get_string_column(rows: pa.Table, name: str) -> pa.ChunkedArray:
    """Return the column `name` as text, or nulls if `rows` lacks it."""
    if name not in rows.column_names:
        return pa.chunked_array([pa.nulls(len(rows), pa.string())])
    return rows[name].cast(pa.string())


def _remove_rows(rows: pa.Table, mask: BoolArray) -> pa.Table:
    """Return `rows` itself if `mask` selects nothing, so that callers can skip a rewrite."""
    return rows.filter(~mask) if mask.any() else rows


def _is_distinctive(key: str) -> bool:
    """Return False for a number or a short key, which in another column is likely unrelated."""
    return len(key.encode()) >= _MIN_DISTINCTIVE_KEY_BYTES and not key.isdigit()
