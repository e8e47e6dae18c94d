import hashlib

import pytest

from recsys.data.store.manifest import FORMAT_VERSION, Manifest
from recsys.data.store.tombstones import TombstoneSet

IDENTIFIER = "'O\u0308z@Example.com"
IDS_BY_NORMALIZATION = {
    "verbatim": "'o\u0308z@example.com",
    "nfc": "'öz@example.com",
    "canonical": "öz@example.com",
}


def compute_digest(text):
    return hashlib.sha256(f"salt customer_id {text}".encode()).hexdigest()


def test_add_stores_every_normalization():
    manifest = Manifest(format=FORMAT_VERSION, salt="salt")
    TombstoneSet(manifest).add("customer_id", IDENTIFIER)
    assert manifest.tombstone_digests == set(map(compute_digest, IDS_BY_NORMALIZATION.values()))
    assert manifest.tombstone_normalizations == set(IDS_BY_NORMALIZATION)


@pytest.mark.parametrize("normalization", IDS_BY_NORMALIZATION)
def test_has_key_matches_stored_normalization(normalization):
    digests = {compute_digest(IDS_BY_NORMALIZATION[normalization])}
    manifest = Manifest(
        format=FORMAT_VERSION,
        salt="salt",
        tombstone_digests=digests,
        tombstone_normalizations={normalization},
    )
    assert TombstoneSet(manifest).has_key("customer_id", IDENTIFIER)
    assert not TombstoneSet(manifest).has_key("visitor_id", IDENTIFIER)
