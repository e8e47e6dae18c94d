"""Encode impressions: the products that were displayed to each customer."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyRelation

from recsys.core import columns as c
from recsys.data.history.events import EventArrays, mark_run_starts
from recsys.data.history.loader.encoding import (
    KNOWN_FROM_SQL,
    EventEncoder,
    build_index_table,
    sort_rows,
    to_local_days,
)
from recsys.data.history.loader.event_resolution import EventRelations
from recsys.data.history.loader.queries import build_relation
from recsys.data.history.variants import VariantGroups

_MAX_AGE_DAYS = 84  # impressions are numerous, and older ones have a weight under 1/8


def encode_impressions(
    relations: EventRelations, encoder: EventEncoder, customer_index_table: pa.Table
) -> DuckDBPyRelation:
    """Return known customers' recent impressions. `quantity` is the DCG discount of the rank."""
    earliest_day = encoder.impressions_as_of - timedelta(_MAX_AGE_DAYS)
    query = t"""
        SELECT customers.code AS customer, products.code AS product, timestamp,
            (1 / log2(1 + greatest(coalesce(rank, 1), 1)))::FLOAT AS quantity,
            {KNOWN_FROM_SQL.format(zone=encoder.time_zone)} AS known_from
        FROM {relations.feedback}
        JOIN {customer_index_table} AS customers USING (customer_id)
        JOIN {_build_variant_group_index_table(encoder)} AS products USING (product_id)
        WHERE event = 'impression' AND timestamp >= '{earliest_day}'
    """
    return build_relation(relations.connection, query)


def _build_variant_group_index_table(encoder: EventEncoder) -> pa.Table:
    """Map each variant id and parent id to the index of its group's first product."""
    groups = VariantGroups.from_parent_ids(encoder.product_ids, encoder.parent_ids)
    first_indices = np.unique(groups.group_indices, return_index=True)[1].astype(np.int32)
    ids = encoder.product_ids.append(groups.group_ids)
    indices = np.append(first_indices[groups.group_indices], first_indices)
    index_by_id = pd.Series(indices, ids)[~ids.duplicated()]
    return build_index_table(c.PRODUCT_ID, index_by_id.index, index_by_id.to_numpy())


def sort_impressions(rows: pa.Table, log: EventArrays, zone: str) -> EventArrays:
    """Sort and deduplicate the encoded `rows`, with the shape and as-of day of `log`."""
    columns = sort_rows(rows)
    columns["time"] = to_local_days(columns.pop(c.TIMESTAMP), zone)
    return _deduplicate_daily(log.replace_rows(columns))


def _deduplicate_daily(impressions: EventArrays) -> EventArrays:
    """Keep the first impression per customer, product and day, with that day's highest weight."""
    day = impressions.time.astype(np.int32)
    first_indices = np.flatnonzero(
        mark_run_starts(impressions.customer, impressions.product, day, impressions.known_from)
    )
    return replace(
        impressions.select_rows(first_indices),
        quantity=np.maximum.reduceat(impressions.quantity, first_indices),
    )
