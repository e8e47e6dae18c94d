"""Canonicalize ids, and compute the digests by which customer keys are looked up."""

import hashlib
import re
from collections.abc import Iterable
from unicodedata import normalize

from recsys.core.columns import KEY_DIGEST

# Fast path: ids that match this and do not end in ".0" are already canonical.
CANONICAL_ID_PATTERN = r"[A-Za-z0-9_.:/#-]*|[a-z0-9_.+@-]*"
# Order, card and customer numbers overlap, so such a value is a key only in its own column.
SHORT_NUMBER_PATTERN = r"[0-9]{1,9}"
# Spreadsheets strip the leading zeros of numeric ids. The group captures the remaining digits.
ZERO_PADDED_PATTERN = r"^0+([0-9]+)$"
KEY_DIGEST_BYTES = 8


def canonicalize_id(identifier: str) -> str:
    """Strip spreadsheet and data frame artifacts from `identifier`; lowercase e-mail addresses.

    The artifacts are a leading apostrophe, extra spaces, NUL padding, and ".0" after an integer.
    """
    text = normalize("NFC", identifier).replace("’", "'").replace("\u200b", "").replace("\0", "")
    text = " ".join(text.strip().removeprefix("'").split())
    if text.endswith((".0", ",0")) and text[:-2].isdigit():
        return text[:-2]
    return text.lower() if "@" in text else text


def is_short_number(key: str) -> bool:
    return bool(re.fullmatch(SHORT_NUMBER_PATTERN, key))


def compute_key_digest(canonical_key: str) -> bytes:
    """Return the digest under which a customer key (e-mail, card or device) is published."""
    return hashlib.sha256(canonical_key.encode()).digest()[:KEY_DIGEST_BYTES]


def build_key_lookups(key: str) -> dict[str, tuple[str, str]]:
    """Map each published table that resolves `key` to the column and value to look up."""
    canonical_key = canonicalize_id(key)
    return {
        "spellings": ("canonical_id", canonical_key),
        "customer_keys": (KEY_DIGEST, compute_key_digest(canonical_key).hex()),
    }


def resolve_letter_case(value: str | None, known_values: Iterable[str | None]) -> str | None:
    """Return the first case-insensitive match of `value` in `known_values`, or else `value`."""
    if value is None:
        return None
    casefolded = str(value).strip().casefold()
    matches = (known for known in known_values if known and known.casefold() == casefolded)
    return next(matches, value)
