"""Read the stored events with resolved ids, which the outputs use."""

from dataclasses import dataclass
from datetime import date

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys.core import columns as c
from recsys.core.memory import release_memory
from recsys.core.settings.schema import Settings
from recsys.data.history.id_lookup import is_in
from recsys.data.history.loader.customer_attributes import CustomersFile, read_key_table
from recsys.data.history.loader.event_resolution import EventRelations
from recsys.data.history.loader.id_resolution import IdResolver, JoinOptions
from recsys.data.history.loader.queries import KeyCounts, build_relation, count_rows_by_key
from recsys.data.history.loader.source import HistorySource, find_snapshot
from recsys.data.history.sampling import EventCounts


@dataclass(frozen=True)
class ResolvedIds:
    """The product and customer id resolvers, and the intermediate results of building them."""

    product_resolver: IdResolver
    customer_resolver: IdResolver
    has_renamed_ids: bool
    product_names: pd.Series  # by product id, the most frequent name in the log
    active_product_ids: pd.Series  # the ids with an event other than an impression
    raw_id_counts: KeyCounts  # event counts by raw customer id
    customers_file: CustomersFile | None  # the snapshot that `customer_resolver` was built from
    key_table: pd.DataFrame | None  # of that snapshot

    def list_product_ids(self, has_table: bool) -> pd.Index:
        """Return the sorted ids of the events, and with `has_table` also of the products table."""
        listed_ids = [self.product_resolver.listed_ids] if has_table else []
        ids = pd.concat([self.active_product_ids, *listed_ids])
        return pd.Index(ids.unique(), "str", name=c.PRODUCT_ID).sort_values()

    def count_events(
        self, relations: EventRelations, has_table: bool
    ) -> tuple[pd.Index, EventCounts]:
        """Return the sorted customer ids, with `has_table` also the listed ones, and the counts."""
        counts, guest_count = self.raw_id_counts
        release_memory(len(counts))
        if self.has_renamed_ids or not relations.has_unchanged_counts:
            counts, guest_count = count_rows_by_key(relations.events, c.CUSTOMER_ID)
        if has_table:
            counts = _add_inactive_customers(counts, self.customer_resolver.listed_ids)
        return counts.index, EventCounts(counts.to_numpy(), guest_count)


def resolve_ids(
    connection: DuckDBPyConnection,
    source: HistorySource,
    settings: Settings,
    as_of: date,
    product_resolver: IdResolver | None = None,
) -> tuple[DuckDBPyRelation, ResolvedIds]:
    """Return the events of `source` before `as_of` under their resolved ids, and those ids.

    Without `product_resolver`, one is built from `source`.
    """
    raw_events = source.read_events(connection, as_of)
    logged = _summarize_products(connection, raw_events)
    product_resolver = product_resolver or _build_product_resolver(logged, source, settings, as_of)
    counts = count_events_by_raw_id(raw_events)
    snapshot = find_snapshot(source.snapshots["customers"], as_of)
    keys = read_key_table(snapshot) if snapshot else None
    customer_resolver = build_customer_resolver(counts, keys, settings)
    events = rename_ids(connection, raw_events, product_resolver, logged.id)
    events = rename_ids(connection, events, customer_resolver, pd.Series(counts.by_key.index))
    by_weight = logged.sort_values("weight", ascending=False, kind="stable")
    product_names = by_weight.name.groupby(product_resolver.resolve(by_weight.id)).first()
    active_product_ids = product_resolver.resolve(logged.id[logged.weight > 0])
    file = CustomersFile.from_keys(snapshot, keys, customer_resolver) if snapshot else None
    return events, ResolvedIds(
        product_resolver,
        customer_resolver,
        has_renamed_ids=events is not raw_events,
        product_names=product_names,
        active_product_ids=active_product_ids,
        raw_id_counts=counts,
        customers_file=file,
        key_table=keys,
    )


def read_stored_events(
    connection: DuckDBPyConnection,
    source: HistorySource,
    settings: Settings,
    as_of: date,
    has_renamed_ids: bool,
    product_resolver: IdResolver | None = None,
) -> DuckDBPyRelation:
    """Return the events of `resolve_ids` again. Without `has_renamed_ids`, nothing is scanned."""
    if not has_renamed_ids:
        return source.read_events(connection, as_of)
    return resolve_ids(connection, source, settings, as_of, product_resolver)[0]


def _summarize_products(connection: DuckDBPyConnection, events: DuckDBPyRelation) -> pd.DataFrame:
    """Return each raw product id's most frequent name, first and last time, counts and weight.

    The weight is its share of non-impression events plus its share of purchases.
    """
    query = t"""
        WITH by_name AS (
            SELECT product_id AS id, name, count_if(event != 'impression') AS event_count,
                count_if(event = 'purchase') AS name_sales,
                count_if(event IN ('view', 'click')) AS name_views,
                min(timestamp) AS earliest, max(timestamp) AS latest
            FROM {events} WHERE id IS NOT NULL GROUP BY ALL)
        SELECT id, first(name ORDER BY name IS NULL, event_count DESC, name) AS name,
            min(earliest) AS earliest, max(latest) AS latest,
            sum(name_sales)::BIGINT AS sale_count, sum(name_views)::BIGINT AS view_count,
            sum(event_count) / greatest(sum(sum(event_count)) OVER (), 1)
                + sum(name_sales) / greatest(sum(sum(name_sales)) OVER (), 1) AS weight
        FROM by_name GROUP BY id ORDER BY id
    """
    return build_relation(connection, query).to_arrow_table().to_pandas()


def _build_product_resolver(
    logged: pd.DataFrame, source: HistorySource, settings: Settings, as_of: date
) -> IdResolver:
    snapshot = find_snapshot(source.snapshots["products"], as_of)
    join_options = JoinOptions(
        c.PRODUCT_ID in settings.input.product_columns, not settings.catalogue.partial
    )
    table = snapshot.read().to_pandas() if snapshot else None
    return IdResolver(c.PRODUCT_ID, logged, table, join_options)


def build_customer_resolver(
    counts: KeyCounts, keys: pd.DataFrame | None, settings: Settings
) -> IdResolver:
    """Join the logged customer ids of `counts` to the key columns of a customers file."""
    logged = pd.DataFrame({"id": counts.by_key.index, "weight": counts.by_key.to_numpy()})
    join_options = JoinOptions(
        c.CUSTOMER_ID in settings.input.customer_columns, is_table_complete=False
    )
    return IdResolver(c.CUSTOMER_ID, logged, keys, join_options)


def count_events_by_raw_id(events: DuckDBPyRelation) -> KeyCounts:
    """Count events by customer id, or in a log with no customers by visitor id."""
    counts = count_rows_by_key(events, c.CUSTOMER_ID)
    if len(counts.by_key):
        return counts
    return count_rows_by_key(events.select(f"{c.VISITOR_ID} AS {c.CUSTOMER_ID}"), c.CUSTOMER_ID)


def rename_ids(
    connection: DuckDBPyConnection,
    events: DuckDBPyRelation,
    resolver: IdResolver,
    raw_ids: pd.Series,
) -> DuckDBPyRelation:
    """Resolve `resolver.id_column`. Return `events` itself if none of `raw_ids` changes."""
    changes = resolver.find_changed_ids(raw_ids)
    if not len(changes):
        return events
    renamings = pa.table(changes[["written", "id"]])
    query = t"""
        SELECT rows.* REPLACE (coalesce(id, {resolver.id_column}) AS {resolver.id_column})
        FROM {events} AS rows LEFT JOIN {renamings} ON written = {resolver.id_column}
    """
    return build_relation(connection, query)


def _add_inactive_customers(counts: pd.Series, listed_ids: pd.Series) -> pd.Series:
    inactive_ids = listed_ids[~is_in(listed_ids, counts.index)].unique()
    if not len(inactive_ids):
        return counts
    zeros = pd.Series(0, pd.Index(inactive_ids, "str", name=counts.index.name))
    return pd.concat([counts, zeros]).sort_index()
