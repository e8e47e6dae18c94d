"""The end-to-end pipeline. Its stages are tasks, since each subflow would add seconds."""

import logging
from pathlib import Path

from recsys.core.io.object_storage import resolve_path
from recsys.core.settings.schema import build_overrides
from recsys.core.workspace.run_log import TrainingRecord
from recsys.data.history import History
from recsys.data.ingest.unread_sources import describe_unread_changes
from recsys.flows.demo import simulate_bakery
from recsys.flows.ingest import ingest_tables
from recsys.flows.monitor import measure_drift, monitor_lists
from recsys.flows.refresh import refresh_on_failure
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.context import RunContext, is_deployed, open_run
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.score import score_and_publish, write_ad_hoc_lists
from recsys.flows.shared_tasks import check_freshness, load_history, open_registry
from recsys.flows.train import train_and_promote
from recsys.operations.ad_hoc_runs import is_ad_hoc_run
from recsys.operations.alerts import send_heartbeat
from recsys.operations.freshness import check_event_age
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.retention import delete_expired_files, get_model_cutoff
from recsys.operations.run_outcome import check_customers_served
from recsys.outputs.files import check_output_path
from recsys.outputs.target_checks import check_output_targets

logger = logging.getLogger(__name__)


@define_flow
def nightly(
    workspace: Path,
    sources: p.EventSources = None,
    products: p.InputFile = None,
    customers: p.InputFile = None,
    stock: p.InputFile = None,
    as_of: p.AsOfDate = None,
    horizon_days: p.HorizonDays = None,
    top_k: p.TopK = None,
    repeats: p.Repeats = None,
    output: p.OutputFile = None,
    accept: p.SafetyChecks = None,
) -> TrainingRecord | None:
    """Ingest the sources, retrain if needed, and publish every customer's list."""
    outputs = [resolve_path(output)] if output else []
    options = {"horizon_days": horizon_days, "top_k": top_k, "repeats": repeats}
    with open_run(workspace, as_of, input=build_overrides(accept), **options) as context:
        settings = context.settings
        run_record = context.run_record
        for path in outputs:
            check_output_path(path)
        if settings.demo and not sources:
            simulate_bakery(context)
        table_sources = settings.input.resolve_sources(
            context.workspace.root, sources, products, customers, stock
        )
        with refresh_on_failure(context, table_sources):
            store = ingest_tables(context, table_sources)
        for warning in describe_unread_changes(store.manifest, table_sources):
            logger.warning(warning)
        check_output_targets(outputs, context.workspace, settings, store.manifest)
        history = load_history(context, store)
        registry = open_registry(context)
        if outputs and is_ad_hoc_run(history, registry.get_champion(), context.workspace):
            write_ad_hoc_lists(context, history, registry, outputs)
            return None
        with refresh_on_failure(context, {}):
            check_freshness(context, history)
        is_fresh = check_event_age(history, settings.get_local_date())
        _update_lists(context, history, registry, outputs)
        is_served = check_customers_served(
            run_record,
            has_customers=history.shape[0] > 0,
            is_file_request=bool(outputs and as_of),
            is_deployed=is_deployed(),
        )
    if is_served and is_fresh:
        send_heartbeat(settings.notify)
    return run_record.training


def _update_lists(
    context: RunContext, history: History, registry: ModelRegistry, outputs: list[Path]
) -> None:
    drift_metrics = measure_drift(context, history, registry)
    if reason := registry.get_training_reason(history, context.run_record.drift_score or 0):
        logger.info(f"Training, as {reason}")
        train_and_promote(context, history, registry)
    recommendations = score_and_publish(context, history, registry, outputs)
    if context.run_record.publication:
        monitor_lists(context, history, registry, recommendations, drift_metrics)
        apply_retention(context, history, registry)


@define_task("Apply retention")
def apply_retention(context: RunContext, history: History, registry: ModelRegistry) -> None:
    registry.delete_expired_versions(get_model_cutoff(history.as_of, context.settings))
    delete_expired_files(context.workspace, history.as_of, context.settings)
