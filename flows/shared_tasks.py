"""Tasks that several flows run. Later tasks take the store, History and registry as arguments."""

import logging

from recsys.core.logs import redact_email_addresses
from recsys.core.run_dates import RunDates
from recsys.core.workspace.run_log import ChampionRecord, RunLog
from recsys.data import history as history_loader
from recsys.data.history import History
from recsys.data.history.loader.join_checks import check_joins
from recsys.data.ingest import store_loader
from recsys.data.store.store import Store
from recsys.flows.runtime.context import RunContext
from recsys.flows.runtime.decorators import define_task
from recsys.operations.erasure.workflow import finish_pending_erasure
from recsys.operations.freshness import check_event_gap
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.report.data_summary import summarize_data

logger = logging.getLogger(__name__)


@define_task("Open the store")
def open_store(context: RunContext) -> Store:
    """Return the store, after any migration, rebuild or erasure. These need empty staging."""
    store = store_loader.open_store(context.workspace, context.settings)
    finish_pending_erasure(store, context.workspace)
    return store


@define_task("Load history")
def load_history(context: RunContext, store: Store) -> History:
    """Return the History as of the run's day, and record that day and a summary in the run log."""
    context.run_record.as_of = context.dates.data_cutoff or store.get_default_as_of()
    history = read_history(context, context.dates)
    record_data_summary(context, history)
    check_joins(history)
    return history


def record_data_summary(context: RunContext, history: History) -> None:
    """Log a summary of `history`, and add it to the run record for the report."""
    summary = summarize_data(history, context.settings)
    context.run_record.data_summary = list(map(redact_email_addresses, summary.format_for_report()))
    for line in summary.format_for_log():
        logger.info(redact_email_addresses(line))


@define_task("Open the registry")
def open_registry(context: RunContext) -> ModelRegistry:
    """Return the registry, after recovering from any interrupted run."""
    registry = ModelRegistry(context.workspace, context.settings)
    registry.recover_interrupted_runs()
    recorded = RunLog(context.workspace).champion
    current = registry.get_champion()
    if recorded and current and recorded.model_version != current.number:
        logger.info(
            f"The champion was changed in MLflow from version {recorded.model_version} "
            f"to {current.number}"
        )
    return registry


@define_task("Check freshness")
def check_freshness(context: RunContext, history: History) -> None:
    check_event_gap(history, has_live_lists=context.workspace.lists_file.exists())


def read_history(context: RunContext, dates: RunDates) -> History:
    """Return the History for `dates`, with its shards in the run's scratch directory."""
    return history_loader.load_history(
        context.workspace, context.settings, dates, scratch=context.scratch.create_child()
    )


def record_champion(context: RunContext, registry: ModelRegistry) -> None:
    """Save the run record, with the current champion of `registry`."""
    if champion := registry.get_champion():
        context.run_record.champion = ChampionRecord(
            model_version=champion.number,
            method=champion.method,
            as_of=champion.as_of,
            selection_reason=champion.selection_reason,
        )
    context.run_record.save(context.workspace)
