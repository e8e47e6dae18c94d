"""Read events and attribute snapshots from the store."""

import hashlib
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys.core.columns import CURRENCY, AttributeTableName
from recsys.core.errors import RecsysError
from recsys.core.settings.schema import Settings
from recsys.data.store import attribute_snapshots
from recsys.data.store.manifest import Manifest, PartitionRecord
from recsys.data.store.outlier_dates import compute_inlier_range
from recsys.data.store.parquet_files import StoreFiles
from recsys.data.store.schema import (
    DETAIL_COLUMNS_SQL,
    EVENT_COLUMNS_SQL,
    IS_LIVE,
    ORDER_REVERSED_AT,
    PARTITION_SCHEMA,
    connect_duckdb,
)

# The settings under `[input]` that affect the merged events, besides the time zone.
_DERIVATION_SETTING_KEYS = {
    "columns",
    "event_names",
    "day_first",
    "decimal",
    "guest_ids",
    "rating_scale",
    "merge",
    "keep_removed",
}
# Increment it when the same raw rows give different events, so that existing stores are rebuilt.
_DERIVATION_VERSION = 7
_OUTPUT_COLUMNS_SQL = f"{EVENT_COLUMNS_SQL}, {CURRENCY}, {DETAIL_COLUMNS_SQL}"
_RETURN_PROJECTION_SQL = f"* REPLACE ({ORDER_REVERSED_AT} AS timestamp, 'return' AS event)"


def compute_settings_digest(settings: Settings, keys: set[str]) -> str:
    """Return a digest of the time zone and of the `keys` under `[input]`."""
    settings_json = settings.input.model_dump_json(include=keys)
    return hashlib.sha256(f"{settings_json}{settings.time_zone}".encode()).hexdigest()[:16]


class Store:
    """A store in its on-disk state. `store_loader.open_store` also brings it up to date."""

    def __init__(self, directory: Path, settings: Settings) -> None:
        self.directory = directory
        self.settings = settings
        self.time_zone = settings.time_zone
        digest = compute_settings_digest(settings, _DERIVATION_SETTING_KEYS)
        self.settings_digest = f"{_DERIVATION_VERSION}-{digest}"
        self.manifest = Manifest.load(directory)
        self.files = StoreFiles(directory, self.manifest)

    def connect(self) -> DuckDBPyConnection:
        return connect_duckdb(self.directory / "spill")

    def read_events(
        self, connection: DuckDBPyConnection, before: date = date.max, since: date = date.min
    ) -> DuckDBPyRelation:
        """Return the live events from the UTC day `since` until the local day `before` starts.

        A line of a cancelled or refunded order also gives a return event.
        """
        end = datetime.max if before == date.max else self._get_day_start_utc(before)
        partitions = {
            day: file for day, file in self.get_live_partitions().items() if day <= end.date()
        }
        if not partitions:
            raise _build_no_events_error(before)
        event_files = [file for day, file in partitions.items() if day >= since]
        events = self._read_live_rows(connection, event_files)
        reversal_files = [
            file
            for file in partitions.values()
            if file.last_reversed_at and file.last_reversed_at.date() >= since
        ]
        if reversal_files:
            returns = self._read_live_rows(connection, reversal_files)
            returns = returns.filter(f"{ORDER_REVERSED_AT} IS NOT NULL")
            events = events.union(returns.select(_RETURN_PROJECTION_SQL))
        events = events.filter(f"timestamp >= '{since}' AND timestamp < '{end}'")
        return events.select(_OUTPUT_COLUMNS_SQL)

    def read_all_rows(self, connection: DuckDBPyConnection) -> DuckDBPyRelation:
        """Return the parsed rows of every version, including replaced and withdrawn rows."""
        paths = [str(self.directory / file.name) for file in self.manifest.partitions.values()]
        if not paths:
            return connection.from_arrow(PARTITION_SCHEMA.empty_table()).select(_OUTPUT_COLUMNS_SQL)
        return connection.read_parquet(paths, hive_partitioning=False).select(_OUTPUT_COLUMNS_SQL)

    def get_live_partitions(self) -> dict[date, PartitionRecord]:
        return {day: file for day, file in self.manifest.partitions.items() if file.last_event_at}

    def find_newest_event_time(self) -> datetime | None:
        """Return the UTC time of the newest event, ignoring outlier dates, or None."""
        files = self.get_live_partitions().values()
        entries = [(file.last_event_at, file.visit_count) for file in files if file.last_event_at]
        entries += [(file.last_reversed_at, 1) for file in files if file.last_reversed_at]
        if not entries:
            return None
        ordinals = [last_time.toordinal() for last_time, _ in entries]
        days, day_indices = np.unique(ordinals, return_inverse=True)
        visit_counts = np.bincount(day_indices, [visit_count for _, visit_count in entries])
        _, last_day = compute_inlier_range(days, visit_counts)
        return max(last_time for last_time, _ in entries if last_time.toordinal() == last_day)

    def get_default_as_of(self) -> date:
        """Return the local day after the newest event, capped at tomorrow against clock skew."""
        if not (newest_time := self.find_newest_event_time()):
            raise _build_no_events_error(date.max)
        day = newest_time.replace(tzinfo=UTC).astimezone(self.time_zone).date()
        return min(day, self.settings.get_local_date()) + timedelta(days=1)

    def read_earliest_as_of(self) -> date:
        """Return the earliest as-of date with any history: the local day after the first event."""
        with self.connect() as connection:
            [(oldest_time,)] = self.read_events(connection).min("timestamp").fetchall()
        day: date = oldest_time.replace(tzinfo=UTC).astimezone(self.time_zone).date()
        return day + timedelta(days=1)

    def get_snapshots(
        self, table: AttributeTableName, until: date = date.max
    ) -> dict[date, attribute_snapshots.StoredSnapshot]:
        return attribute_snapshots.get_snapshots_by_date(self.files, table, until)

    def _read_live_rows(
        self, connection: DuckDBPyConnection, files: list[PartitionRecord]
    ) -> DuckDBPyRelation:
        paths = [str(self.directory / file.name) for file in files]
        return connection.read_parquet(paths, hive_partitioning=False).filter(IS_LIVE)

    def _get_day_start_utc(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.time_zone).astimezone(UTC).replace(tzinfo=None)


def _build_no_events_error(before: date) -> RecsysError:
    date_clause = "" if before == date.max else f" from before {before}"
    message = f"No events{date_clause} are stored. Name the shop's log files to ingest them."
    return RecsysError(message, code="no_events", before=None if before == date.max else before)
