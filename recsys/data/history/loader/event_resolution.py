"""Resolve stored events against each other: link devices to customers, and returns to orders."""

from dataclasses import dataclass
from functools import partial
from string.templatelib import Template

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys.core import trace_ids
from recsys.data.history.loader.queries import build_relation, has_rows

BOT_THRESHOLD_EVENTS_PER_DAY = 1000  # a customer or device with more is treated as a bot

# A refunds file may give the order id without the customer id.
_ASSIGN_RETURN_CUSTOMERS_SQL = """
    WITH buyers AS (
        SELECT order_id, min(customer_id) AS buyer FROM known WHERE event = 'purchase'
        GROUP BY ALL HAVING min(customer_id) = max(customer_id))
    FROM known WHERE event != 'return' UNION ALL
    SELECT known.* REPLACE (coalesce(customer_id, buyer) AS customer_id)
    FROM known LEFT JOIN buyers USING (order_id) WHERE event = 'return'
"""

# A return with an order id and no product applies to each line that has no return of its own.
# If customers share an order id, it applies only to the customer (or guest) of the return.
_EXPAND_ORDER_RETURNS_SQL = """
    FROM known UNION ALL
    SELECT lines.* REPLACE (
        greatest(order_returns.timestamp, lines.timestamp) AS timestamp, 'return' AS event)
    FROM known AS lines
    JOIN (SELECT order_id, customer_id, min(timestamp) AS timestamp FROM known
          WHERE event = 'return' AND product_id IS NULL GROUP BY ALL) AS order_returns
        ON lines.order_id = order_returns.order_id
        AND lines.customer_id IS NOT DISTINCT FROM order_returns.customer_id
    ANTI JOIN (FROM known WHERE event = 'return') AS line_returns
        ON lines.order_id = line_returns.order_id AND lines.product_id = line_returns.product_id
        AND lines.customer_id IS NOT DISTINCT FROM line_returns.customer_id
    WHERE lines.event = 'purchase'
"""

# Cap returns at the quantity ordered: an order's status and a refunds file may both report one.
# A return whose order has no such purchase is a credit note with its own id, and is not capped.
_CAP_RETURNS_SQL = """
    WITH returns AS (
        SELECT *, sum(ifnull(quantity, 1)) OVER (
            PARTITION BY order_id, product_id, customer_id ORDER BY timestamp, quantity, price
            ROWS UNBOUNDED PRECEDING) AS __returned
        FROM known WHERE event = 'return'),
    bought AS (
        SELECT order_id, product_id, customer_id, sum(ifnull(quantity, 1)) AS __bought FROM known
        WHERE event = 'purchase' AND order_id IN (SELECT order_id FROM returns) GROUP BY ALL)
    FROM known WHERE event != 'return' UNION ALL
    SELECT returns.* EXCLUDE __returned REPLACE (if(
        __returned > __bought, ifnull(quantity, 1) - __returned + __bought, quantity) AS quantity)
    FROM returns LEFT JOIN bought ON returns.order_id = bought.order_id
        AND returns.product_id = bought.product_id
        AND returns.customer_id IS NOT DISTINCT FROM bought.customer_id
    WHERE ifnull(__returned - ifnull(returns.quantity, 1) < __bought, true)
"""


@dataclass(frozen=True)
class EventRelations:
    """Resolved events as lazy relations, which are valid while `connection` is open.

    They have the store's columns, and `known_from`: when a login linked an anonymous event.
    """

    connection: DuckDBPyConnection
    events: DuckDBPyRelation  # without impressions, and with clicks as views
    feedback: DuckDBPyRelation  # impressions and clicks, with `list_name` and `rank`
    has_feedback: bool
    has_unchanged_counts: bool  # every customer has the same number of events as before resolution


def resolve_events(
    connection: DuckDBPyConnection, stored_events: DuckDBPyRelation
) -> EventRelations:
    """Apply the resolution rules that `stored_events` need. Each rule costs a join."""
    has_events = partial(has_rows, stored_events)
    has_visitors = has_events("visitor_id IS NOT NULL")
    has_logins = has_visitors and has_events("customer_id IS NOT NULL")
    has_anonymous_returns = has_events(
        "order_id IS NOT NULL AND event = 'return' AND customer_id IS NULL"
    )
    has_order_returns = has_events(
        "order_id IS NOT NULL AND event = 'return' AND product_id IS NULL"
    )
    has_repeated_returns = _has_repeated_returns(stored_events)
    has_feedback = has_events("event IN ('impression', 'click')")
    if has_logins:
        query = _build_device_assignment_sql(stored_events)
    else:  # in a log with no customer ids, use the visitor ids
        columns = "* REPLACE (visitor_id AS customer_id)" if has_visitors else "*"
        query = t"SELECT {columns}, NULL::TIMESTAMP AS known_from FROM {stored_events}"
    # Chained as CTEs, which DuckDB partly shares. Chained views need three times the scans.
    rules = [
        (_ASSIGN_RETURN_CUSTOMERS_SQL, has_anonymous_returns),
        (_EXPAND_ORDER_RETURNS_SQL, has_order_returns),
        (_CAP_RETURNS_SQL, has_repeated_returns),
    ]
    for rule, is_needed in rules:
        if is_needed:
            query = t"WITH known AS NOT MATERIALIZED (" + query + t") FROM ({rule})"
    resolved = build_relation(connection, query)
    has_return_rules = any(is_needed for _, is_needed in rules)
    return EventRelations(
        connection,
        _exclude_feedback(connection, resolved) if has_feedback else resolved,
        _select_feedback(connection, resolved),
        has_feedback,
        has_unchanged_counts=not (has_logins or has_feedback or has_return_rules),
    )


def _has_repeated_returns(stored_events: DuckDBPyRelation) -> bool:
    returns = stored_events.filter("event = 'return' AND order_id IS NOT NULL")
    return has_rows(returns.aggregate("count(*) AS n", "order_id, product_id"), "n > 1")


def _build_device_assignment_sql(events: DuckDBPyRelation) -> Template:
    """Assign anonymous events to their device's customer, if the device has exactly one."""
    return t"""
        WITH devices AS (
            SELECT visitor_id, min(customer_id) AS device_customer_id,
                min(timestamp) AS first_login
            FROM {events}
            WHERE visitor_id IS NOT NULL AND customer_id IS NOT NULL
            GROUP BY ALL HAVING min(customer_id) = max(customer_id))
        SELECT stored.* REPLACE (coalesce(customer_id, device_customer_id) AS customer_id),
            CASE WHEN customer_id IS NULL THEN first_login END AS known_from
        FROM {events} AS stored LEFT JOIN devices USING (visitor_id)
    """


def _exclude_feedback(connection: DuckDBPyConnection, events: DuckDBPyRelation) -> DuckDBPyRelation:
    """Drop impressions, and turn a click into a view unless that view was logged too."""
    query = t"""
        FROM {events} WHERE event NOT IN ('impression', 'click') UNION ALL
        SELECT clicks.* REPLACE ('view' AS event, NULL AS section)
        FROM (FROM {events} WHERE event = 'click') AS clicks
        ANTI JOIN (FROM {events} WHERE event = 'view') AS views
            ON clicks.product_id = views.product_id
            AND clicks.timestamp::DATE = views.timestamp::DATE
            AND coalesce(clicks.customer_id, clicks.visitor_id)
                = coalesce(views.customer_id, views.visitor_id)
    """
    return build_relation(connection, query)


def _select_feedback(connection: DuckDBPyConnection, events: DuckDBPyRelation) -> DuckDBPyRelation:
    """Select impressions and clicks, except bots'. A page load counts once toward the threshold."""
    query = t"""
        WITH bots AS (
            SELECT coalesce(customer_id, visitor_id) AS actor_id, timestamp::DATE AS day
            FROM {events} WHERE actor_id IS NOT NULL GROUP BY ALL
            HAVING count_if(event NOT IN ('impression', 'purchase', 'return'))
                + count(DISTINCT timestamp) FILTER (event = 'impression')
                > {BOT_THRESHOLD_EVENTS_PER_DAY})
        SELECT *, regexp_extract(section, '{trace_ids.STORED_PATTERN}', 1) AS list_name,
            TRY_CAST(regexp_extract(section, '{trace_ids.STORED_PATTERN}', 2) AS INT) AS rank
        FROM (FROM {events} WHERE event IN ('impression', 'click'))
        ANTI JOIN bots ON coalesce(customer_id, visitor_id) = actor_id AND timestamp::DATE = day
    """
    return build_relation(connection, query)
