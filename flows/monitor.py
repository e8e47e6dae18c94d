"""Tasks that monitor data drift and the published lists."""

import logging

from recsys.core.workspace.run_log import RunLog
from recsys.data.history import History
from recsys.flows.runtime.context import RunContext
from recsys.flows.runtime.decorators import define_task
from recsys.operations.monitoring import drift, live_metrics
from recsys.operations.monitoring.readout import compute_readout
from recsys.operations.registry.metric_series import log_daily_metrics
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.run_changes import describe_changes
from recsys.scoring.tables.recommendation_set import RecommendationSet

logger = logging.getLogger(__name__)


@define_task("Measure drift")
def measure_drift(
    context: RunContext, history: History, registry: ModelRegistry
) -> dict[str, float]:
    """Return the drift metrics since the last training, by metric name."""
    drift.save_feature_profile(history, context.workspace)
    latest_version = registry.find_latest_version(history.as_of)
    if not latest_version:
        return {}
    metrics = drift.summarize_drift(
        drift.compute_drift(context.workspace, latest_version.as_of, history.as_of)
    )
    context.run_record.drift_score = metrics.get(drift.OVERALL_DRIFT_METRIC)
    return metrics


@define_task("Monitor lists")
def monitor_lists(
    context: RunContext,
    history: History,
    registry: ModelRegistry,
    recommendations: RecommendationSet,
    drift_metrics: dict[str, float],
) -> None:
    """Log the day's metrics, and the accuracy of earlier lists whose horizon has passed."""
    settings = context.settings
    workspace = context.workspace
    run_record = context.run_record
    list_metrics = live_metrics.save_list_sample(recommendations, history, settings, workspace)
    log_changes(context, list_metrics.get("churn"))
    run_record.online_results = compute_readout(history, workspace)
    metrics = {
        **drift_metrics,
        **{f"lists/{name}": value for name, value in list_metrics.items()},
        **run_record.online_results.to_mlflow_metrics(),
        "model_version": recommendations.model_version,
    }
    log_daily_metrics(registry, history.as_of, metrics)
    for day, scores in live_metrics.evaluate_matured_samples(history, settings, workspace):
        ndcg_metrics = {f"live_ndcg/{name}": value for name, value in scores.items()}
        log_daily_metrics(registry, day, ndcg_metrics)
        run_record.live_ndcg[day] = scores
        summary = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        logger.info(f"NDCG of the lists of {day} against subsequent purchases: {summary}")


def log_changes(context: RunContext, churn: float | None = None) -> None:
    """Log how this run's lists differ from the previous publication, if there is one."""
    if changes := describe_changes(context.run_record, RunLog(context.workspace), churn):
        logger.info(changes)
