"""Detect anomalies in new days of events, against the shop's previous four weeks.

An anomaly that a closed shop or a quiet day could explain is a warning. One that only a changed
export could explain stops the run before anything is stored.
"""

from collections.abc import Iterator
from datetime import date, timedelta

import pandas as pd
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core.errors import add_error_context
from recsys.core.text import format_count
from recsys.data.store.ingest_warning import IngestWarning
from recsys.data.store.schema import ORDER_REVERSED_AT, SOURCE_VERSION
from recsys.data.store.staged_sources import StagedSources
from recsys.data.store.staging import StagedEvents
from recsys.data.store.store import Store
from recsys.data.validation.errors import RejectedSourceError, format_override_hint

_BASELINE_DAYS = 28
_MIN_SAMPLE_COUNT = 50  # of rows or ids; below it, an absence may be due to chance
_PRODUCTS_KNOWN_BY_NAME_SQL = """SELECT DISTINCT product_id FROM incoming
    WHERE name != product_id AND name IN (SELECT product_id FROM baseline)"""
_MONITORED_COLUMNS = (c.CUSTOMER_ID, c.QUANTITY, c.PRICE, c.ORDER_ID)


def check_anomalies(store: Store, staged: StagedSources) -> list[IngestWarning]:
    """Return warnings about the `staged` events, or raise RejectedSourceError.

    With `input.accept_changes`, a changed export is a warning too.
    """
    newest_time = store.find_newest_event_time()
    if len(store.get_live_partitions()) < 7 or not newest_time:
        return []
    last_day = newest_time.date()
    with store.connect() as connection:
        version_number = _load_incoming_events(connection, staged.events, since=last_day)
        if not version_number:
            return []
        baseline = store.read_events(connection, since=last_day - timedelta(_BASELINE_DAYS))
        baseline.filter(f"timestamp <= '{newest_time}'").create_view("baseline")
        changes = [*_detect_emptied_columns(connection), *_detect_unknown_ids(connection)]
        first_new_day = pd.Timestamp(last_day + timedelta(1))
        warnings = [
            *_detect_low_volume_days(connection, first_new_day),
            *_detect_missing_event_kinds(connection),
        ]
    if changes and not store.settings.input.accept_changes:
        change = changes[0]
        assert change.code
        path = next(version.path for version in staged.versions if version.number == version_number)
        with add_error_context(path=path):
            raise RejectedSourceError(
                change.message, format_override_hint("changes"), code=change.code, **change.values
            )
    return warnings + changes


def _load_incoming_events(
    connection: DuckDBPyConnection, staged: StagedEvents, since: date
) -> int | None:
    """Load the `staged` events from `since` on into the table `incoming`.

    Return the lowest version number among them, or None if there are none.
    """
    columns = [
        c.TIMESTAMP,
        c.EVENT,
        c.PRODUCT_ID,
        c.NAME,
        *_MONITORED_COLUMNS,
        SOURCE_VERSION,
        ORDER_REVERSED_AT,
    ]
    days = [day for day in staged.chunks_by_day if day >= since]
    if not days:
        return None
    events = connection.from_arrow(staged.open_batch_reader(days, columns))
    events.filter(f"event != '{c.IGNORED_KIND}'").to_table("incoming")
    connection.execute(f"""INSERT INTO incoming SELECT * REPLACE ('return' AS event) FROM incoming
        WHERE {ORDER_REVERSED_AT} IS NOT NULL""")
    [(version_number,)] = connection.sql(f"SELECT min({SOURCE_VERSION}) FROM incoming").fetchall()
    return int(version_number) if version_number else None


def _detect_emptied_columns(connection: DuckDBPyConnection) -> Iterator[IngestWarning]:
    """Yield a warning for each column that was mostly filled for an event kind and is now null."""
    fill_ratios = ", ".join(f"count({name}) / count(*) AS {name}" for name in _MONITORED_COLUMNS)

    def read_fill_ratios(view: str) -> pd.DataFrame:
        query = (
            f"SELECT event, {fill_ratios} FROM {view} "
            f"GROUP BY ALL HAVING count(*) >= {_MIN_SAMPLE_COUNT}"
        )
        return connection.sql(query).df().set_index(c.EVENT)

    baseline = read_fill_ratios("baseline")
    incoming = read_fill_ratios("incoming")
    emptied_mask = (baseline.reindex(incoming.index) > 0.5) & (incoming == 0)
    for (kind, name), is_emptied in emptied_mask.stack().items():
        if is_emptied:
            yield IngestWarning(
                f"{name} is empty in all new {kind} events, but was filled in most earlier ones. "
                "Was the column renamed?",
                code="emptied_column",
                values={"event": kind, "column": name},
            )


def _detect_unknown_ids(connection: DuckDBPyConnection) -> Iterator[IngestWarning]:
    """Yield a warning if far fewer product or customer ids are known than in the baseline.

    The threshold is relative to the shop's own share, as some shops have mostly new customers.
    """
    last_week_sql = "timestamp > (SELECT max(timestamp) - INTERVAL 7 DAY FROM baseline)"
    for key in (c.PRODUCT_ID, c.CUSTOMER_ID):
        query = f"""SELECT count(*),
                count(*) FILTER ({key} IN (SELECT DISTINCT {key} FROM baseline WHERE {{}}))
            FROM (SELECT DISTINCT {key} FROM {{}} WHERE {key} IS NOT NULL AND {{}})"""
        baseline_query = query.format(f"NOT {last_week_sql}", "baseline", last_week_sql)
        [(baseline_id_count, baseline_known_count)] = connection.sql(baseline_query).fetchall()
        # Compare only the first new week: over a longer period, id turnover is normal.
        first_week_sql = "timestamp < (SELECT min(timestamp) + INTERVAL 7 DAY FROM incoming)"
        incoming_query = query.format("true", "incoming", first_week_sql)
        [(id_count, known_count)] = connection.sql(incoming_query).fetchall()
        if key == c.PRODUCT_ID:  # a product that was identified by name is known when it gets a SKU
            known_count += len(connection.sql(_PRODUCTS_KNOWN_BY_NAME_SQL).fetchall())
        expected_count = id_count * baseline_known_count / max(1, baseline_id_count)
        if expected_count >= _MIN_SAMPLE_COUNT / 2 and known_count < expected_count / 10:
            yield IngestWarning(
                f"only {known_count:,} of {id_count:,} {key} values were seen before, "
                f"where about {expected_count:,.0f} were expected. Did their format change?",
                code="unknown_ids",
                values={"column": key, "id_count": id_count, "known_count": known_count},
            )


def _detect_low_volume_days(
    connection: DuckDBPyConnection, first_new_day: pd.Timestamp
) -> Iterator[IngestWarning]:
    """Yield warnings for new days with no events, or far fewer than their weekday's median."""

    def read_daily_counts(view: str) -> pd.Series:
        query = f"SELECT timestamp::DATE AS day, count(*) AS event_count FROM {view} GROUP BY ALL"
        return connection.sql(query).df().set_index("day").event_count

    baseline = read_daily_counts("baseline")
    incoming = read_daily_counts("incoming")
    baseline_days = pd.date_range(baseline.index.min(), baseline.index.max())
    baseline = baseline.reindex(baseline_days, fill_value=0)
    weekday_medians = baseline.groupby(baseline.index.day_of_week).median()
    incoming = incoming.reindex(pd.date_range(first_new_day, incoming.index.max()), fill_value=0)
    expected = weekday_medians.reindex(incoming.index.day_of_week, fill_value=0).to_numpy()
    is_empty = (incoming == 0) & (expected >= 10)
    is_sparse = (incoming > 0) & (incoming < expected / 5) & (expected >= _MIN_SAMPLE_COUNT)
    for days, code, prefix in (
        (incoming.index[is_empty], "empty_days", "No events on"),
        (incoming.index[is_sparse], "sparse_days", "Under a fifth of the usual events on"),
    ):
        if len(days):
            suffix = f" and {format_count(len(days) - 1, 'more day')}" if len(days) > 1 else ""
            yield IngestWarning(
                f"{prefix} {days[0]:%Y-%m-%d}{suffix}. "
                "Was the shop closed, or is a file missing or truncated?",
                code=code,
                values={"days": list(days.date)},
            )


def _detect_missing_event_kinds(connection: DuckDBPyConnection) -> Iterator[IngestWarning]:
    """Yield a warning if usual event kinds are absent from the new days.

    It is never an error: one feed may be ingested alone, and trackers can lose a kind for days.
    """
    missing_rows = connection.sql(f"""
        SELECT event FROM baseline ANTI JOIN incoming USING (event) GROUP BY ALL
        HAVING count(*) * (SELECT count(*) FROM incoming) / (SELECT count(*) FROM baseline)
            >= {_MIN_SAMPLE_COUNT / 2}
        ORDER BY ALL
    """).fetchall()
    if missing_rows:
        kinds = [kind for (kind,) in missing_rows]
        yield IngestWarning(
            f"There are no {' or '.join(kinds)} events in the new days, though there usually are.",
            code="missing_event_kinds",
            values={"events": kinds},
        )
