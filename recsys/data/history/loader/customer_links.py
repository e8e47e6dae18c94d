"""Read customers' keys and consent from the customers file and the logs."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.core.settings.schema import Settings
from recsys.data.history.consent import ConsentStatus
from recsys.data.history.id_lookup import canonicalize_ids, find_indices
from recsys.data.history.identity import CustomerKeyLinks, IdentityResolver, KeyKind
from recsys.data.history.loader.id_resolution import IdResolver, list_key_columns
from recsys.data.history.loader.queries import build_relation, has_rows
from recsys.data.history.loader.resolved_ids import ResolvedIds
from recsys.data.history.loader.source import HistorySource

_BATCH_ROWS = 1_000_000
_LOG_KEY_KINDS = dict.fromkeys(c.CONTACT_KEYS, KeyKind.CONTACT) | {c.VISITOR_ID: KeyKind.DEVICE}


def read_identity(
    connection: DuckDBPyConnection,
    source: HistorySource,
    events: DuckDBPyRelation,
    ids: ResolvedIds,
    customer_ids: pd.Index,
    settings: Settings,
    as_of: date,
) -> tuple[IdentityResolver, IntArray]:
    """Return the resolver of `customer_ids`, and their ConsentStatus from logs and settings."""
    links = read_links(events, ids.key_table, ids.customer_resolver)
    identity = IdentityResolver.from_links(customer_ids, links)
    default = ConsentStatus.GRANTED if settings.input.everyone_consents else ConsentStatus.UNKNOWN
    statuses = np.full(len(customer_ids), default, np.int8)
    if (records := _read_consent_records(connection, source, as_of)) is not None:
        latest = _select_latest_consent(records, identity, customer_ids)
        statuses[latest.customer_index] = latest.status
    return identity, statuses


def read_links(
    events: DuckDBPyRelation, key_table: pd.DataFrame | None, resolver: IdResolver
) -> Iterator[CustomerKeyLinks]:
    """Yield the keys in the customers file's `key_table`, and in `events` with resolved ids."""
    if key_table is not None:
        customer_ids = resolver.resolve_rows(key_table)
        key_columns = [*list_key_columns(key_table, c.CUSTOMER_ID), resolver.join_column]
        for name in dict.fromkeys(key_columns):
            kind = KeyKind.FILE_ID if name == c.CUSTOMER_ID else KeyKind.FILE_KEY
            yield _build_links(kind, key_table[name], customer_ids)
    for name, kind in _LOG_KEY_KINDS.items():
        condition = f"{name} IS NOT NULL AND {c.CUSTOMER_ID} IS NOT NULL"
        pairs = events.filter(condition).select(name, c.CUSTOMER_ID).distinct()
        for batch in pairs.to_arrow_reader(_BATCH_ROWS):
            rows = batch.to_pandas()
            yield _build_links(kind, rows[name], rows[c.CUSTOMER_ID])


def _build_links(kind: KeyKind, keys: pd.Series, customer_ids: pd.Series) -> CustomerKeyLinks:
    links = CustomerKeyLinks(kind, canonicalize_ids(keys), customer_ids)
    return links.filter(keys.notna() & customer_ids.notna())


def _read_consent_records(
    connection: DuckDBPyConnection, source: HistorySource, as_of: date
) -> pd.DataFrame | None:
    """Return the last `time` at which each `key` had each `status`; None if none is logged.

    A refusal counts even if it is dated after `as_of`, or its row is skipped or quarantined.
    A refund repeats its order's consent value at a later time, so it never grants consent.
    """
    all_rows = source.read_all_rows(connection)
    if not has_rows(all_rows, f"{c.ACCEPTS_MARKETING} IS NOT NULL"):
        return None
    all_events = source.read_events(connection, date.max)
    earlier_events = source.read_events(connection, as_of)
    query = t"""
        SELECT coalesce(customer_id, contact_email, loyalty_card) AS key, max(timestamp) AS time,
            if(accepts_marketing, {ConsentStatus.GRANTED}, {ConsentStatus.REFUSED}) AS status
        FROM (FROM {earlier_events} WHERE accepts_marketing
              UNION ALL FROM {all_events} WHERE NOT accepts_marketing
              UNION ALL FROM {all_rows} WHERE NOT accepts_marketing AND event = '{c.IGNORED_KIND}')
        WHERE key IS NOT NULL AND (event != 'return' OR NOT accepts_marketing)
        GROUP BY ALL
    """
    return build_relation(connection, query).to_arrow_table().to_pandas()


def _select_latest_consent(
    records: pd.DataFrame, identity: IdentityResolver, customer_ids: pd.Index
) -> pd.DataFrame:
    """Return each customer's latest record, with `customer_index`. A refusal wins a tie."""
    matched_ids = identity.find_customer_ids(records.key)
    records = records.loc[matched_ids.index]
    records = records.assign(customer_index=find_indices(matched_ids, customer_ids))
    # For a shared key, a refusal applies to all its customers and a consent to none.
    is_valid = ~matched_ids.index.duplicated(keep=False) | (records.status == ConsentStatus.REFUSED)
    records = records[is_valid & (records.customer_index >= 0)]
    return records.sort_values(["time", "status"]).drop_duplicates("customer_index", keep="last")
