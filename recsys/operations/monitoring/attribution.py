"""Count impressions, clicks and attributed purchases by list and rank.

Attribution is last-click: a purchase is credited to the customer's last click on any variant of the
product within `attribution.window_days`.
"""

from datetime import timedelta

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core import trace_ids
from recsys.core.logs import redact_email_addresses
from recsys.core.workspace.experiment_results import (
    AttributionResult,
    FunnelCounts,
    ListFunnelCounts,
)
from recsys.data.history import History
from recsys.data.history.loader.event_resolution import EventRelations
from recsys.data.history.loader.revenue import compute_revenue
from recsys.data.history.returns import subtract_returned_quantities

_MAX_LIST_COUNT = 20  # a site may create a list name for each search query
_MAX_RANK = 20
_OTHER_LISTS_LABEL = "others"
_PLACEMENT_COLUMNS = [c.LIST_NAME, c.RANK]

# `actor` is the customer id, or else the device id. A click without a list name or rank inherits
# them from the last matching impression of that day. A list's ranks are zero-based if rank 0 is
# about as frequent as rank 1; otherwise rank 0 is a logging error and becomes NULL.
_CREATE_VIEWS_SQL = """
    CREATE TEMP VIEW recent_feedback AS
    SELECT timestamp, timezone('{zone}', timestamp::TIMESTAMPTZ)::DATE AS day, event, list_name,
        rank, coalesce(variant_group, product_id) AS variant_group,
        coalesce('c' || customer_id, 'v' || visitor_id) AS actor
    FROM feedback LEFT JOIN variant_groups USING (product_id)
    WHERE timestamp >= timezone('{zone}', TIMESTAMP '{start}')::TIMESTAMP;

    CREATE TEMP TABLE zero_based_lists AS SELECT list_name FROM recent_feedback GROUP BY ALL
    HAVING 2 * count_if(rank = 0) > count_if(rank = 1);
    CREATE TEMP MACRO to_one_based(name, logged_rank) AS
        nullif(logged_rank + (name IN (FROM zero_based_lists))::INT, 0);

    CREATE TEMP TABLE clicks AS
    WITH numbered_clicks AS (
        SELECT *, row_number() OVER () AS click_id FROM recent_feedback WHERE event = 'click'),
    resolved_clicks AS (
        SELECT click.timestamp, click.day, click.actor, click.variant_group,
            coalesce(impression.list_name, click.list_name) AS list_name,
            coalesce(click.rank, impression.rank) AS rank
        FROM numbered_clicks AS click
        LEFT JOIN (FROM recent_feedback WHERE event = 'impression') AS impression
            ON click.actor = impression.actor AND click.variant_group = impression.variant_group
            AND click.day = impression.day AND impression.timestamp <= click.timestamp
            AND click.list_name IN (impression.list_name, '{unnamed}')
            AND coalesce(click.rank = impression.rank, true)
        QUALIFY 1 = row_number() OVER (
            PARTITION BY click_id
            ORDER BY impression.timestamp DESC, impression.rank, impression.list_name))
    SELECT * REPLACE (to_one_based(list_name, rank) AS rank) FROM resolved_clicks
"""
_IMPRESSION_COUNTS_SQL = """
    SELECT list_name, to_one_based(list_name, rank) AS rank, sum(shown) AS shown
    FROM (SELECT list_name, rank, count(*) AS shown FROM recent_feedback
          WHERE event = 'impression' GROUP BY ALL)
    GROUP BY ALL
"""
# Deduplicate by day: a click and its page view may both be logged, and pages are reloaded.
_CLICK_COUNTS_SQL = """
    SELECT list_name, rank,
        count(DISTINCT (coalesce(actor, timestamp::TEXT), variant_group, day)) AS clicked
    FROM clicks GROUP BY ALL
"""
# A purchase that has only a date may have followed any click of that day.
_SALES_SQL = """
    WITH sales AS (
        SELECT coalesce('c' || customer_id, 'v' || visitor_id) AS actor, product_id, timestamp,
            timestamp + if(timezone('{zone}', timestamp::TIMESTAMPTZ)::TIME = '00:00',
                INTERVAL '23:59:59.999999', INTERVAL 0 DAY) AS latest_time,
            coalesce(variant_group, product_id) AS variant_group, event = 'purchase' AS is_purchase,
            coalesce(quantity, 1) AS quantity, {price} AS price
        FROM events LEFT JOIN variant_groups USING (product_id)
        WHERE event IN ('purchase', 'return')),
    last_clicks AS (
        SELECT actor, variant_group, timestamp, arg_max(clicks, (list_name, rank)) AS click
        FROM clicks GROUP BY ALL)
    SELECT sales.*, click.list_name, click.rank,
        sales.timestamp <= click.timestamp + INTERVAL {days} DAY AS is_in_window
    FROM (FROM sales SEMI JOIN clicks USING (actor, variant_group)) AS sales
    ASOF LEFT JOIN last_clicks ON sales.actor = last_clicks.actor
        AND sales.variant_group = last_clicks.variant_group
        AND latest_time >= last_clicks.timestamp
    ORDER BY sales.actor, product_id, sales.timestamp, NOT is_purchase, quantity, price
"""


def compute_attribution(relations: EventRelations, history: History) -> AttributionResult:
    """Compute funnel counts by list and rank from `relations`, the source of `history`."""
    connection = relations.connection
    connection.register("events", relations.events)
    connection.register("feedback", relations.feedback)
    settings = history.settings
    variant_groups = history.variant_groups
    start = history.as_of - timedelta(settings.attribution.days)
    group_columns = {
        c.PRODUCT_ID: history.products,
        "variant_group": variant_groups.group_ids[variant_groups.group_indices],
    }
    connection.register("variant_groups", pd.DataFrame(group_columns, dtype=object))
    time_zone = settings.time_zone.key
    connection.execute(
        _CREATE_VIEWS_SQL.format(zone=time_zone, start=start, unnamed=trace_ids.UNNAMED_LIST)
    )
    count_frames = [
        connection.sql(_IMPRESSION_COUNTS_SQL).df(),
        connection.sql(_CLICK_COUNTS_SQL).df(),
        _read_attributed_purchases(connection, history),
    ]
    rows = (
        pd.concat(count_frames, ignore_index=True)
        .astype({c.RANK: float})
        .fillna(dict.fromkeys(FunnelCounts.model_fields, 0))
    )
    return AttributionResult(
        start=start,
        end=history.as_of,
        window_days=settings.attribution.window_days,
        currency=history.currencies.main_currency,
        unconverted_currencies=list(history.currencies.unconverted_currencies),
        lists=_aggregate_by_list(rows),
    )


def _read_attributed_purchases(connection: DuckDBPyConnection, history: History) -> pd.DataFrame:
    """Return one row for each attributed purchase that was not fully returned."""
    window_days = history.settings.attribution.window_days
    price_sql = history.currencies.build_price_sql(None)
    time_zone = history.settings.time_zone.key
    rows = connection.sql(_SALES_SQL.format(price=price_sql, days=window_days, zone=time_zone)).df()
    actor_indices = pd.factorize(rows["actor"])[0].astype(np.int32)
    product_indices = pd.factorize(rows[c.PRODUCT_ID])[0].astype(np.int32)
    is_purchase = rows.is_purchase.to_numpy(bool)
    net_quantities = np.array(rows.quantity, np.float32)
    subtract_returned_quantities(
        np.flatnonzero(~is_purchase), actor_indices, product_indices, is_purchase, net_quantities
    )
    revenue = compute_revenue(rows.price.to_numpy(float), net_quantities)
    rows = rows.assign(bought=1, revenue=revenue)
    is_credited = (
        is_purchase & (net_quantities > 0) & rows.is_in_window.fillna(False).to_numpy(bool)
    )
    return rows.loc[is_credited, [*_PLACEMENT_COLUMNS, "bought", "revenue"]]


def _aggregate_by_list(rows: pd.DataFrame) -> dict[str, ListFunnelCounts]:
    """Sum `rows` by list and rank, grouping the least-clicked lists as `_OTHER_LISTS_LABEL`.

    A list's total includes the ranks beyond `_MAX_RANK`.
    """
    count_columns = list(FunnelCounts.model_fields)
    totals = rows.groupby(c.LIST_NAME)[count_columns].sum()
    sorted_names = totals.sort_values(["clicked", "shown"], ascending=False).index
    label_by_name = {name: redact_email_addresses(name) for name in sorted_names[:_MAX_LIST_COUNT]}
    labels = rows[c.LIST_NAME].map(label_by_name).fillna(_OTHER_LISTS_LABEL)
    counts_by_list = {}
    output_labels = list(label_by_name.values())
    if len(sorted_names) > _MAX_LIST_COUNT:
        output_labels.append(_OTHER_LISTS_LABEL)
    for name in output_labels:
        list_rows = rows[labels == name]
        top_rank_rows = list_rows[list_rows[c.RANK] <= _MAX_RANK]
        rank_totals = top_rank_rows.groupby(c.RANK)[count_columns].sum().round(2)
        counts_by_rank = {int(rank): FunnelCounts(**row) for rank, row in rank_totals.iterrows()}
        list_totals = list_rows[count_columns].sum().round(2)
        counts_by_list[name] = ListFunnelCounts(**list_totals, ranks=counts_by_rank)
    return counts_by_list
