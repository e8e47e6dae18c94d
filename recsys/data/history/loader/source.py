"""The loader's input: merged events and dated attribute snapshots, independent of their storage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Protocol, Self

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys.core import columns as c
from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.store_loader import open_store
from recsys.data.store.attribute_snapshots import find_snapshot_date
from recsys.data.store.store import Store


class AttributeSnapshot(Protocol):
    """One snapshot of the products, customers or stock table, with UNREADABLE_COLUMNS."""

    def read(self) -> pa.Table:
        """Return all rows, sorted by id."""

    def iter_batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield at least one batch of rows, in stored order."""


type DatedSnapshots = dict[date, AttributeSnapshot]  # keyed by the first day in effect


@dataclass(frozen=True)
class HistorySource:
    """The inputs that a History is loaded from."""

    connect: Callable[[], DuckDBPyConnection]
    read_events: Callable[[DuckDBPyConnection, date], DuckDBPyRelation]  # those before the date
    # Includes rows that are not events, and rows that are replaced or withdrawn.
    read_all_rows: Callable[[DuckDBPyConnection], DuckDBPyRelation]
    snapshots: dict[c.AttributeTableName, DatedSnapshots]
    is_withdrawn: dict[int, bool]  # by the number of each source version of the events
    active_source_versions: tuple[int, ...] = ()  # of all tables, except withdrawn versions

    @classmethod
    def from_store(cls, store: Store, latest_date: date = date.max) -> Self:
        """Build from `store`. Snapshots dated after `latest_date` take effect on that date."""
        versions = [version for version in store.manifest.versions if version.table == "events"]
        return cls(
            store.connect,
            store.read_events,
            store.read_all_rows,
            {table: {**store.get_snapshots(table, latest_date)} for table in c.KEY_COLUMNS},
            {version.number: version.is_withdrawn for version in versions},
            tuple(
                version.number for version in store.manifest.versions if not version.is_withdrawn
            ),
        )


def open_history_source(
    workspace: Workspace, settings: Settings, dates: RunDates
) -> tuple[HistorySource, date]:
    """Return the source of `workspace` for a run with `dates`, and the cutoff of its events."""
    store = open_store(workspace, settings)
    cutoff = dates.data_cutoff or store.get_default_as_of()
    return HistorySource.from_store(store, cutoff if dates.is_latest else date.max), cutoff


def parse_run_dates(as_of: date | str | None, settings: Settings) -> RunDates:
    """Convert the API's `as_of` argument, and check it against `settings`."""
    day: date | None = pd.Timestamp(as_of).date() if as_of else None
    settings.check_as_of(day)
    return RunDates.from_request(day, settings.get_local_date())


def find_snapshot(snapshots: DatedSnapshots, day: date) -> AttributeSnapshot | None:
    """Return the snapshot in effect on `day`, or else the first; None if there are none."""
    if not snapshots:
        return None
    return snapshots[find_snapshot_date(snapshots, day) or min(snapshots)]
