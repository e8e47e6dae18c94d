"""Identity resolution: map any customer key or alias to one customer id."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.identifiers import KEY_DIGEST_BYTES, SHORT_NUMBER_PATTERN, compute_key_digest
from recsys.data.history.id_lookup import canonicalize_ids, find_indices, is_in

_DIGEST_DTYPE = np.dtype(f">u{KEY_DIGEST_BYTES}")


class KeyKind(IntEnum):
    """Where a key was seen. If a key matches several customers, the lowest kind takes priority."""

    ALIAS = 0  # the canonical form of an id that the outputs write differently
    FILE_ID = 1  # the id column of the customers file
    FILE_KEY = 2  # another key column of that file
    CONTACT = 3  # an e-mail address or a loyalty card in a log
    DEVICE = 4


@dataclass(frozen=True)
class CustomerKeyLinks:
    """Canonical `keys` of one `kind`, each aligned with the id of a customer who used it."""

    kind: KeyKind
    keys: pd.Series
    customer_ids: pd.Series

    def filter(self, mask: BoolArray | pd.Series) -> Self:
        return type(self)(self.kind, self.keys[mask], self.customer_ids[mask])


def mark_usable_keys(keys: pd.Series | pd.Index, canonical_ids: pd.Series) -> BoolArray:
    """Return a mask of the `keys` that cannot collide with `canonical_ids` or with a new id."""
    is_usable = ~is_in(keys, canonical_ids)
    if canonical_ids.str.isdigit().any():
        is_usable &= ~np.asarray(keys.str.fullmatch(SHORT_NUMBER_PATTERN), bool)
    return is_usable


@dataclass(frozen=True, eq=False)
class IdentityResolver:
    """A map from keys to customer ids. Keys are digests, which are smaller and can be published."""

    digests: IntArray  # uint64, sorted; a shared key is repeated for each of its customers
    customer_ids: pd.Categorical  # the customer id of each digest

    @classmethod
    def from_links(cls, customer_ids: pd.Index, links: Iterable[CustomerKeyLinks]) -> Self:
        """Index those of `links` that name one of `customer_ids` by a usable key."""
        ids = pd.Series(customer_ids)
        canonical_ids = canonicalize_ids(ids)
        aliases = CustomerKeyLinks(KeyKind.ALIAS, canonical_ids, ids).filter(canonical_ids != ids)
        parts = [_encode_links(aliases, customer_ids)]
        for batch in links:
            non_id_links = batch.filter(batch.keys != batch.customer_ids)
            usable_links = non_id_links.filter(mark_usable_keys(non_id_links.keys, canonical_ids))
            parts.append(_encode_links(usable_links, customer_ids))
        rows = pd.concat(parts).query("customer_index >= 0")
        rows = rows[rows.kind == rows.groupby("digest").kind.transform("min")]
        rows = rows.drop_duplicates().sort_values(["digest", "customer_index"])
        matched_ids = pd.Categorical.from_codes(rows.customer_index, customer_ids)
        matched_ids = matched_ids.remove_unused_categories()
        return cls(rows.digest.to_numpy(), matched_ids)

    def find_customer_ids(self, keys: pd.Series) -> pd.Series:
        """Return the customer ids of `keys`, with their index labels. A shared key has several.

        An unknown key maps to its own canonical form.
        """
        canonical_keys = canonicalize_ids(keys)
        queries = pd.DataFrame({"digest": _compute_digests(canonical_keys), "id": canonical_keys})
        is_queried = np.isin(self.digests, queries.digest)
        known_ids = pd.Series(
            self.customer_ids[is_queried], self.digests[is_queried], "str", name="known_id"
        )
        matches = queries.join(known_ids, on="digest")
        return matches.known_id.fillna(matches.id)

    def resolve(self, keys: pd.Series) -> pd.Series:
        """Return the customer id of each of `keys`, or null for a shared key."""
        customer_ids = self.find_customer_ids(keys.reset_index(drop=True))
        unambiguous_ids = customer_ids[~customer_ids.index.duplicated(keep=False)]
        return unambiguous_ids.reindex(range(len(keys))).set_axis(keys.index)

    def drop_shared_keys(self) -> Self:
        is_unique = ~pd.Index(self.digests).duplicated(keep=False)
        return type(self)(self.digests[is_unique], self.customer_ids[is_unique])

    def format_digests(self) -> pd.Series:
        """Return `digests` in hexadecimal."""
        text = self.digests.astype(_DIGEST_DTYPE).tobytes().hex().encode()
        return pd.Series(np.frombuffer(text, f"S{2 * KEY_DIGEST_BYTES}").astype(str), dtype="str")


def _encode_links(links: CustomerKeyLinks, customer_ids: pd.Index) -> pd.DataFrame:
    indices = (
        find_indices(links.customer_ids, customer_ids) if len(links.keys) else np.zeros(0, np.int32)
    )
    digests = _compute_digests(links.keys)
    return pd.DataFrame({"digest": digests, "kind": np.int8(links.kind), "customer_index": indices})


def _compute_digests(canonical_keys: pd.Series) -> IntArray:
    content = b"".join(map(compute_key_digest, canonical_keys))
    return np.frombuffer(content, _DIGEST_DTYPE).astype(np.uint64)
