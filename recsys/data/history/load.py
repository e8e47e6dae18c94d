"""Load a History from a workspace's store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.arm_pins import load_arm_pins
from recsys.core.workspace.paths import Workspace
from recsys.data.history.history import History
from recsys.data.history.loader.event_resolution import EventRelations, resolve_events
from recsys.data.history.loader.join_checks import check_joins
from recsys.data.history.loader.load import read_history_data
from recsys.data.history.loader.resolved_ids import read_stored_events
from recsys.data.history.loader.revenue import apply_net_prices, has_discounts
from recsys.data.history.loader.source import HistorySource, open_history_source, parse_run_dates
from recsys.data.ingest.store_loader import open_store


def load_history(
    workspace: Workspace,
    settings: Settings,
    dates: RunDates,
    scratch: TemporaryStore | None = None,
) -> History:
    """Load the data that `workspace` had at the cutoff of `dates`.

    With `scratch`, the customers are stored there in shards, and the History of a large shop holds
    only a sample of them.
    """
    source, cutoff = open_history_source(workspace, settings, dates)
    data = read_history_data(source, settings, cutoff, None, scratch, dates.effective_date)
    return History.from_data(replace(data, arm_pins=load_arm_pins(workspace, settings)))


def load_net_price_history(workspace: Workspace, history: History, currency: str | None) -> History:
    """Return `history` with prices after discounts. With `currency`, other prices are unknown."""
    source, cutoff = open_history_source(
        workspace, history.settings, RunDates.from_day(history.as_of)
    )
    if not currency and not has_discounts(source):
        return history
    source = apply_net_prices(source)
    data = read_history_data(
        source, history.settings, cutoff, currency, history.create_temporary_store()
    )
    return History.from_data(replace(data, arm_pins=history.arm_pins))


def load_checked_history(
    workspace: Workspace,
    settings: Settings,
    as_of: date | str | None,
    scratch: TemporaryStore | None = None,
) -> History:
    """Load a History and check its joins. Without `as_of`, it includes all stored data."""
    history = load_history(workspace, settings, parse_run_dates(as_of, settings), scratch=scratch)
    check_joins(history)
    return history


@contextmanager
def open_event_relations(workspace: Workspace, history: History) -> Iterator[EventRelations]:
    """Yield the relations that `history` was read from, with prices after discounts."""
    settings = history.settings
    products = history.attribute_tables.products
    customers = history.attribute_tables.customers
    store_source = HistorySource.from_store(open_store(workspace, settings))
    source = replace(
        apply_net_prices(store_source),
        snapshots={"products": products.snapshots, "customers": customers.snapshots},
    )
    with source.connect() as connection:
        stored_events = read_stored_events(
            connection,
            source,
            settings,
            history.as_of,
            history.has_renamed_ids,
            products.id_resolver,
        )
        yield resolve_events(connection, stored_events)
