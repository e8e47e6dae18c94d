"""Compare recommendation methods by backtesting them on the same windows."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recsys.core.progress import iter_with_progress
from recsys.core.text import format_count
from recsys.data.history import History
from recsys.evaluation.comparison import (
    MethodResult,
    build_comparison_windows,
    build_leaderboard,
    filter_applicable_methods,
    select_best_method,
)
from recsys.evaluation.windows import LabelWindow
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.artifacts import create_comparison_artifact
from recsys.flows.runtime.context import RunContext, open_run
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.shared_tasks import load_history, open_registry, open_store
from recsys.operations.registry.nested_runs import log_comparison
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.report.comparison import write_comparison
from recsys.ranking.ranker import list_default_method_specs, parse_method_or_ranker_spec
from recsys.recommenders.base import Recommender
from recsys.scoring.backtest_lists import backtest_with_rules

logger = logging.getLogger(__name__)


@define_flow
def compare(
    workspace: Path,
    methods: p.MethodSpecs = None,
    windows: p.PositiveCount = 3,
    as_of: p.AsOfDate = None,
    horizon_days: p.HorizonDays = None,
    top_k: p.TopK = None,
    repeats: p.Repeats = None,
) -> pd.DataFrame:
    """Backtest methods on the same windows, without changing the champion or the lists."""
    with open_run(
        workspace, as_of, horizon_days=horizon_days, top_k=top_k, repeats=repeats
    ) as context:
        history = load_history(context, open_store(context))
        settings = context.settings
        test_windows = build_comparison_windows(history, windows)
        logger.info(
            f"Comparing on {format_count(len(test_windows), 'window')} of "
            f"{format_count(settings.horizon_days, 'day')}, from {test_windows[-1].start}"
        )
        specs = methods or list_default_method_specs(settings)
        requested = {spec: parse_method_or_ranker_spec(spec, settings) for spec in specs}
        applicable = filter_applicable_methods(requested, test_windows, logger.info)
        pending_methods = iter_with_progress(
            applicable.items(), len(applicable), "Methods compared"
        )
        results = {
            spec: backtest_method(spec, recommender, history, test_windows)
            for spec, recommender in pending_methods
        }
        return record_comparison(context, history, open_registry(context), results)


@define_task("Backtest a method", "Backtest {spec}")
def backtest_method(
    spec: str, recommender: Recommender, history: History, windows: list[LabelWindow]
) -> MethodResult:
    logger.info(f"Backtesting {spec}")
    return replace(
        backtest_with_rules(recommender, history, windows), reports=recommender.report(history)
    )


@define_task("Log the comparison to MLflow")
def record_comparison(
    context: RunContext, history: History, registry: ModelRegistry, results: dict[str, MethodResult]
) -> pd.DataFrame:
    """Write and log the leaderboard of `results`, and return it."""
    leaderboard = build_leaderboard(results)
    output_directory = context.workspace.comparison_directory
    write_comparison(output_directory, leaderboard, results)
    _, summary = select_best_method(leaderboard)
    run_url = log_comparison(registry, history, leaderboard, results, output_directory)
    create_comparison_artifact(summary, leaderboard, run_url)
    logger.info(summary)
    logger.info(f"Tables and plots are in {output_directory}, and in MLflow")
    return leaderboard
