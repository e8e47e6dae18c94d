"""Log a comparison or tuning as an MLflow run with a nested run for each method or trial."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric

from recsys.data.history import History
from recsys.evaluation.comparison import MethodResult, select_best_method
from recsys.operations.registry.registry import ModelRegistry


class ParentRun:
    def __init__(self, registry: ModelRegistry, run_id: str) -> None:
        self._registry = registry
        self.url = registry.get_run_url(run_id)

    def log_child_run(
        self,
        name: str,
        parameters: dict[str, Any],
        metrics: dict[str, float],
        curves: dict[str, list[float]] | None = None,
    ) -> None:
        with self._registry.start_run(name) as run:
            points = [
                Metric(curve, value, run.info.start_time, step)
                for curve, values in (curves or {}).items()
                for step, value in enumerate(values, 1)
                if pd.notna(value)
            ]
            mlflow.log_params(parameters)
            mlflow.log_metrics(metrics)
            self._registry.client.log_batch(run.info.run_id, points)

    def log_conclusion(
        self, conclusion: str, parameters: dict[str, Any], metrics: dict[str, float]
    ) -> None:
        mlflow.set_tag("mlflow.note.content", conclusion)  # the run's description
        mlflow.log_params(parameters)
        mlflow.log_metrics(metrics)


@contextmanager
def start_parent_run(registry: ModelRegistry, name: str, history: History) -> Iterator[ParentRun]:
    with registry.start_run(f"{name} {history.as_of}") as run:
        settings = registry.settings.model_dump(
            include={"horizon_days", "top_k", "repeats", "seed"}
        )
        mlflow.log_params(
            settings | {"as_of": history.as_of, "data_fingerprint": history.fingerprint}
        )
        yield ParentRun(registry, run.info.run_id)


def log_comparison(
    registry: ModelRegistry,
    history: History,
    standings: pd.DataFrame,
    results: dict[str, MethodResult],
    output_directory: Path,
) -> str:
    """Log `standings` and the files in `output_directory`, and return the run's URL."""
    best_method, conclusion = select_best_method(standings)
    with start_parent_run(registry, "compare", history) as run:
        for spec, result in results.items():
            method_rows = (
                standings[standings.method == spec]
                .set_index("group")
                .drop(columns=["method", "seconds"])
            )
            metrics = {
                f"{group}/{name}": value for (group, name), value in method_rows.stack().items()
            }
            metrics |= result.diversity | {"seconds": result.seconds_per_window}
            curves = result.reports.get("curve", pd.DataFrame()).to_dict("list")
            curves["hit_rate_by_list_size"] = result.hit_rate_curve
            run.log_child_run(spec, {"method": spec} | result.hyperparameters, metrics, curves)
        run.log_conclusion(
            conclusion, {"winner": best_method}, {"winner_ndcg": standings.ndcg.iloc[0]}
        )
        for file in output_directory.iterdir():
            if ".members" not in file.name:  # customer ids must not be stored in MLflow
                mlflow.log_artifact(str(file))
    return run.url
