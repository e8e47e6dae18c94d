"""Search for better hyperparameters."""

import logging
from itertools import count
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from recsys.core.settings.toml_editor import save_settings
from recsys.data.history import History
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.artifacts import create_mlflow_links_artifact
from recsys.flows.runtime.context import open_run
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.shared_tasks import load_history, open_registry, open_store
from recsys.operations.registry.nested_runs import start_parent_run
from recsys.operations.registry.registry import ModelRegistry
from recsys.ranking.tuning import Hyperparameters, HyperparameterTuner, TuningResult

logger = logging.getLogger(__name__)


@define_flow
def tune(
    workspace: Path,
    method: str = "ranker",
    minutes: PositiveFloat = 5,
    trials: PositiveInt | None = None,
    adopt: bool = False,
    as_of: p.AsOfDate = None,
    horizon_days: p.HorizonDays = None,
    repeats: p.Repeats = None,
) -> TuningResult:
    """Tune a method or the ranker's trees. With `adopt`, save an improvement to recsys.toml."""
    with open_run(workspace, as_of, horizon_days=horizon_days, repeats=repeats) as context:
        history = load_history(context, open_store(context))
        result = search_hyperparameters(
            history, open_registry(context), method, minutes * 60, trials
        )
        if adopt and result.should_adopt:
            save_settings(
                context.workspace.settings_file, result.settings_section, result.hyperparameters
            )
            logger.info(f"Adopted in {context.workspace.settings_file}")
        elif adopt:
            logger.info("Not adopted: the tuned settings did no better on the latest window")
    return result


@define_task("Search hyperparameters", "Tune {method}")
def search_hyperparameters(
    history: History,
    registry: ModelRegistry,
    method: str,
    time_limit_seconds: float,
    max_trials: int | None,
) -> TuningResult:
    tuner = HyperparameterTuner(method, history)
    trial_numbers = count()
    with start_parent_run(registry, f"tune {method}", history) as run:

        def record_trial(hyperparameters: Hyperparameters, ndcg: float) -> None:
            name = f"trial {next(trial_numbers)}"
            run.log_child_run(name, hyperparameters, {"ndcg": ndcg})
            logger.info(f"{name.capitalize()}: NDCG {ndcg:.4f}")

        result = tuner.search(time_limit_seconds, max_trials, record_trial)
        run.log_conclusion(result.summary, result.hyperparameters, result.metrics)
    logger.info(result.summary)
    create_mlflow_links_artifact({"This tuning": run.url})
    return result
