"""Read the data of a History from a HistorySource."""

import logging
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.errors import RecsysError
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.memory import release_memory
from recsys.core.settings.schema import Settings
from recsys.data.history import availability
from recsys.data.history.attributes import list_stored_column_names
from recsys.data.history.events import EventArrays
from recsys.data.history.id_lookup import find_indices
from recsys.data.history.loader.attribute_snapshots import (
    AttributeTables,
    VersionedAttributes,
    load_customer_attributes,
    read_products,
    read_stock,
)
from recsys.data.history.loader.currencies import infer_currency_conversion
from recsys.data.history.loader.customer_links import read_identity
from recsys.data.history.loader.encoding import EventEncoder
from recsys.data.history.loader.event_resolution import resolve_events
from recsys.data.history.loader.fees import compute_fee_mask
from recsys.data.history.loader.history_data import HistoryData
from recsys.data.history.loader.leakage import find_leaky_attributes
from recsys.data.history.loader.resolved_ids import ResolvedIds, resolve_ids
from recsys.data.history.loader.shard_plan import ShardPlan
from recsys.data.history.loader.shard_writer import PartitionedLog, build_sample, partition_log
from recsys.data.history.loader.shards import StoredShards
from recsys.data.history.loader.source import DatedSnapshots, HistorySource
from recsys.data.history.sampling import (
    EventCounts,
    SampleSelection,
    SamplingKeys,
    get_max_sample_events,
    select_sample,
)
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.data.store.attribute_snapshots import find_snapshot_date
from recsys.kernels.threads import map_parallel

logger = logging.getLogger(__name__)

_MIN_CLUSTER_SHARD_COUNT = 4  # so that even a small shop uses several workers


@dataclass(frozen=True)
class _Catalogue:
    products: VersionedAttributes
    product_names: pd.Series
    fee_ids: tuple[str, ...]  # the ids that were excluded as fees


def read_history_data(
    source: HistorySource,
    settings: Settings,
    as_of: date,
    currency: str | None = None,
    scratch: TemporaryStore | None = None,
    effective_date: date | None = None,
) -> HistoryData:
    """Read what `source` had before `as_of`, which is also the default `effective_date`.

    With `currency`, prices in other currencies are unknown. See `load_history` for `scratch`.
    """
    snapshots = source.snapshots
    with source.connect() as connection:
        stored_events, ids = resolve_ids(connection, source, settings, as_of)
        relations = resolve_events(connection, stored_events)
        catalogue = _load_catalogue(ids, snapshots["products"], settings, as_of)
        has_customers = bool(find_snapshot_date(snapshots["customers"], as_of))
        customers, counts = ids.count_events(relations, has_customers)
        identity, consent = read_identity(
            connection, source, stored_events, ids, customers, settings, as_of
        )
        ids = replace(ids, key_table=None)  # it is as large as the customers file
        currencies = infer_currency_conversion(
            source.read_events(connection, as_of), settings.currency
        )
        encoder = EventEncoder(
            customers,
            catalogue.products.ids,
            parent_ids=catalogue.products.get_as_of(as_of).frame.get(c.PARENT_ID),
            price_sql=currencies.build_price_sql(currency),
            time_zone=settings.time_zone.key,
            as_of=as_of,
            impressions_as_of=as_of,
        )
        plan = _plan_shards(encoder, counts, settings, is_sampled=scratch is not None)
        partitioned = partition_log(relations, encoder, plan, scratch)
    logger.debug("Partitioned %d customers into %d parts", len(customers), plan.partition_count)
    sample = build_sample(partitioned)  # after closing the connection, which frees memory
    logger.debug("Loaded %d events of %d customers", len(sample.log), sample.log.shape[0])
    customer_attributes = _load_sample_attributes(
        ids, snapshots["customers"], partitioned, settings
    )
    tables = _build_attribute_tables(
        catalogue.products, customer_attributes, snapshots["stock"], sample.log, settings
    )
    sampling_keys = (
        None if sample.totals else SamplingKeys(sample.log.as_of_day, counts, sample.guest_hashes)
    )
    data = HistoryData(
        log=sample.log,
        impressions=sample.impressions,
        product_names=catalogue.product_names,
        logged_consent=consent[plan.selection.customer_mask],
        settings=settings,
        effective_date=effective_date or as_of,
        identity_resolver=identity,
        future_unpublished_mask=_compute_future_unpublished_mask(tables.products, settings, as_of),
        attribute_tables=tables,
        fee_ids=catalogue.fee_ids,
        currencies=currencies,
        likes_are_purchases=partitioned.likes_are_purchases,
        is_withdrawn=source.is_withdrawn,
        active_source_versions=source.active_source_versions,
        has_renamed_ids=ids.has_renamed_ids,
        totals=sample.totals,
        sampling_keys=sampling_keys,
        **tables.build_history_fields(as_of),
    )
    release_memory(int(counts.by_customer.sum()))
    if not scratch:
        return data
    return replace(
        data, stored_shards=StoredShards.from_sample(data, scratch, plan.shard_offsets, consent)
    )


def _compute_future_unpublished_mask(
    products: VersionedAttributes, settings: Settings, as_of: date
) -> BoolArray | None:
    """Return a mask of the products not for sale in the first snapshot, if after `as_of`."""
    if not products.snapshots or find_snapshot_date(products.snapshots, as_of):
        return None
    catalogue = products.get_as_of(min(products.snapshots))
    is_logged = np.ones(len(products.ids), bool)
    return ~availability.compute_for_sale_mask(catalogue, is_logged, settings.catalogue.partial)


def _load_catalogue(
    ids: ResolvedIds, snapshots: DatedSnapshots, settings: Settings, as_of: date
) -> _Catalogue:
    product_ids = ids.list_product_ids(bool(find_snapshot_date(snapshots, as_of)))
    products = VersionedAttributes(snapshots, product_ids, ids.product_resolver, read_products)
    names = ids.product_names.reindex(product_ids).astype("str").reset_index(drop=True)
    names = products.get_as_of(as_of).frame.get(c.NAME, names).fillna(names)
    is_fee = compute_fee_mask(product_ids, names, settings.catalogue)
    if is_fee.all():
        message = f"The events before {as_of} name no product to recommend."
        raise RecsysError(message, code="no_products", as_of=as_of)
    return _Catalogue(
        products.select_rows(~is_fee),
        names[~is_fee].reset_index(drop=True),
        tuple(product_ids[is_fee]),
    )


def _plan_shards(
    encoder: EventEncoder, counts: EventCounts, settings: Settings, is_sampled: bool
) -> ShardPlan:
    if not is_sampled:
        return ShardPlan.from_counts(counts, SampleSelection.select_all(len(encoder.customer_ids)))
    max_events = get_max_sample_events(settings, len(encoder.product_ids))
    selection = select_sample(encoder.customer_ids, counts, max_events)
    min_shard_count = _MIN_CLUSTER_SHARD_COUNT if settings.dask_scheduler else 1
    return ShardPlan.from_counts(counts, selection, min_shard_count)


def _load_sample_attributes(
    ids: ResolvedIds, snapshots: DatedSnapshots, partitioned: PartitionedLog, settings: Settings
) -> VersionedAttributes:
    """Load the attributes of the sample's customers, and write all customers' rows to shards.

    Restrictions need values that a sample may lack, so those are collected from all rows.
    """
    customers = partitioned.encoder.customer_ids
    plan = partitioned.plan
    file = ids.customers_file
    distinct_values = {}
    if file and partitioned.scratch:
        headers = [rule.customer for rule in settings.rules.restrictions]
        rule_columns = {
            c.STORE,
            *(name for header in headers for name in list_stored_column_names(header, "customers")),
        }
        shard_indices = plan.find_shards(find_indices(file.ids, customers))
        distinct_values = file.write_shards(shard_indices, partitioned.scratch, rule_columns)
        release_memory(len(file.ids))
    customer_attributes = load_customer_attributes(
        snapshots, customers[plan.selection.customer_mask], ids.customer_resolver, file
    )
    return replace(customer_attributes, distinct_values=distinct_values)


def _build_attribute_tables(
    products: VersionedAttributes,
    customer_attributes: VersionedAttributes,
    stock: DatedSnapshots,
    log: EventArrays,
    settings: Settings,
) -> AttributeTables:
    """Build the tables, hiding leaky attributes on days before their first snapshot."""
    constant_columns = set(map(normalize_attribute_name, settings.training.constant_attributes))

    def hide_leaks(table_and_indices: tuple[VersionedAttributes, IntArray]) -> VersionedAttributes:
        table, row_indices = table_and_indices
        leaky_columns = find_leaky_attributes(table.read_first_frame(), log, row_indices)
        return table.hide_columns(leaky_columns - constant_columns)

    products, customer_attributes = map_parallel(
        hide_leaks, [(products, log.product), (customer_attributes, log.customer)]
    )
    return AttributeTables(
        products,
        customer_attributes,
        VersionedAttributes(stock, products.ids, products.id_resolver, read_stock),
    )
