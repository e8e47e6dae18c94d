"""Log daily metrics as series in one long-lived MLflow run."""

from datetime import UTC, date, datetime, time

from mlflow.entities import Metric, Run

from recsys.core.workspace.run_log import RollbackRecord
from recsys.operations.registry.registry import ModelRegistry

_RUN_NAME = "monitoring"
_DESCRIPTION_TAG = "mlflow.note.content"


def get_or_create_monitoring_run(registry: ModelRegistry, day: date) -> Run:
    """Return the monitoring run, creating it with `day` as its first day if necessary."""
    client = registry.client
    runs = client.search_runs([registry.experiment_id], f"tags.kind = '{_RUN_NAME}'", max_results=1)
    if runs:
        return runs[0]
    tags = {"kind": _RUN_NAME, "first_day": str(day)}
    return client.create_run(registry.experiment_id, tags=tags, run_name=_RUN_NAME)


def log_daily_metrics(registry: ModelRegistry, day: date, values: dict[str, float]) -> None:
    """Log `values` at noon UTC on `day`. The step is the day count since the run's `first_day`."""
    client = registry.client
    run = get_or_create_monitoring_run(registry, day)
    step = (day - date.fromisoformat(run.data.tags["first_day"])).days
    # MLflow breaks ties in step and timestamp by the highest value, so make timestamps unique.
    batch_count = int(run.data.tags.get("batches", 0)) + 1
    timestamp_ms = int(datetime.combine(day, time(12), UTC).timestamp() * 1000) + batch_count
    client.set_tag(run.info.run_id, "batches", batch_count)
    client.log_batch(
        run.info.run_id, [Metric(name, value, timestamp_ms, step) for name, value in values.items()]
    )
    client.set_terminated(run.info.run_id)


def log_rollback(registry: ModelRegistry, rollback: RollbackRecord) -> None:
    run = get_or_create_monitoring_run(registry, rollback.day)
    description = f"{rollback}\n\n{run.data.tags.get(_DESCRIPTION_TAG, '')}"[:5000]
    registry.client.set_tag(run.info.run_id, _DESCRIPTION_TAG, description.strip())
    log_daily_metrics(registry, rollback.day, {"rolled_back_version": rollback.rolled_back_version})
