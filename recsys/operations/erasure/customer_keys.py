"""Find all keys of one customer, across all source versions in the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pyarrow as pa

from recsys.core import columns as c
from recsys.core.errors import RecsysError
from recsys.core.identifiers import is_short_number
from recsys.data.history.id_lookup import canonicalize_ids
from recsys.data.history.identity import CustomerKeyLinks, IdentityResolver, KeyKind
from recsys.data.history.loader.customer_attributes import select_key_columns
from recsys.data.history.loader.customer_links import read_links
from recsys.data.history.loader.queries import count_rows_by_key
from recsys.data.history.loader.resolved_ids import build_customer_resolver, rename_ids
from recsys.data.store.store import Store
from recsys.data.store.tombstones import TombstoneScope

type LinkReader = Callable[[], Iterator[CustomerKeyLinks]]

_MAX_IDS_IN_ERROR = 10
_SHORT_NUMBER_SCOPES = {
    KeyKind.FILE_ID: TombstoneScope.FILE_ID,
    KeyKind.CONTACT: TombstoneScope.CONTACT,
}


@dataclass(frozen=True)
class CustomerKeys:
    customer_id: str
    tombstones: set[tuple[TombstoneScope, str]]


def find_customer_keys(store: Store, key: str) -> CustomerKeys:
    """Return the keys of the customer that `key` identifies, except those shared with others."""
    key_table = _read_key_table(store)
    with store.connect() as connection:
        raw_rows = store.read_all_rows(connection)
        row_counts = count_rows_by_key(raw_rows, c.CUSTOMER_ID)
        id_resolver = build_customer_resolver(row_counts, key_table, store.settings)
        logged_ids = pd.Series(row_counts.by_key.index)
        link_reader = partial(
            read_links,
            rename_ids(connection, raw_rows, id_resolver, logged_ids),
            key_table,
            id_resolver,
        )
        all_ids = pd.concat([id_resolver.resolve(logged_ids), id_resolver.listed_ids]).unique()
        customer_ids = pd.Index(all_ids, "str")
        identity = IdentityResolver.from_links(customer_ids, link_reader())
        customer_id = _resolve_customer_id(identity, id_resolver.resolve(pd.Series([key]))[0])
        canonical_id = canonicalize_ids(pd.Series([customer_id]))[0]
        # A short numeric id is treated as a device id only if the log has no customer ids.
        is_number = is_short_number(canonical_id)
        device_ids = [canonical_id] if logged_ids.empty or not is_number else []
        tombstones = _find_linked_tombstones(identity, link_reader, customer_id, device_ids)
    id_scope = (
        TombstoneScope.LOG_ID
        if is_number and id_resolver.join_column != c.CUSTOMER_ID
        else TombstoneScope.CUSTOMER
    )
    aliases = {customer_id, *logged_ids[id_resolver.resolve(logged_ids) == customer_id]}
    return CustomerKeys(customer_id, {(id_scope, alias) for alias in aliases} | tombstones)


def _read_key_table(store: Store) -> pd.DataFrame | None:
    """Return the key columns of all versions of the customers file, as one table."""
    tables = []
    for file in store.manifest.raw_files:
        if file.table == "customers":
            store.files.check_integrity(
                file, "Restore it from a backup, or ingest the customers again."
            )
        if file.table == "customers" and file.row_count:
            key_columns = select_key_columns(next(store.files.iter_batches(file)))
            tables.append(store.files.read(file, key_columns))
    return pa.concat_tables(tables, promote_options="default").to_pandas() if tables else None


def _resolve_customer_id(identity: IdentityResolver, key: str) -> str:
    customer_ids = identity.find_customer_ids(pd.Series([key])).tolist()
    if len(customer_ids) > 1:
        raise RecsysError(
            f"{len(customer_ids):,} customers share that key, so nothing was erased. "
            "Run `recsys forget` with the id of each one who is meant.",
            f"They are {', '.join(customer_ids[:_MAX_IDS_IN_ERROR])}.",
            code="shared_key",
            customer_count=len(customer_ids),
        )
    return str(customer_ids[0])


def _find_linked_tombstones(
    identity: IdentityResolver, link_reader: LinkReader, customer_id: str, device_ids: list[str]
) -> set[tuple[TombstoneScope, str]]:
    """Return a tombstone for each key that is linked to `customer_id` and identifies only it.

    `device_ids` are also candidates, even if no row links them to the customer.
    """
    candidates = {(KeyKind.DEVICE, device_id) for device_id in device_ids}
    for batch in link_reader():
        candidates.update(
            (batch.kind, key) for key in batch.keys[batch.customer_ids == customer_id]
        )
    keys = pd.Series(sorted({key for _, key in candidates}), dtype="str")
    resolving_keys = set(keys[identity.resolve(keys) == customer_id])
    shared_keys: set[tuple[KeyKind, str]] = set()
    for batch in link_reader():
        is_shared = batch.keys.isin(keys) & (batch.customer_ids != customer_id)
        shared_keys.update((batch.kind, key) for key in batch.keys[is_shared])

    tombstones = set()
    for kind, key in candidates:
        is_exclusive = (kind, key) not in shared_keys
        if kind == KeyKind.DEVICE:
            scope = TombstoneScope.DEVICE if is_exclusive else None
        elif is_short_number(key):
            scope = _SHORT_NUMBER_SCOPES.get(kind) if is_exclusive else None
        else:
            scope = TombstoneScope.CUSTOMER if key in resolving_keys else None
        if scope:
            tombstones.add((scope, key))
    return tombstones
