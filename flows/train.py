"""Train a challenger, evaluate it and apply the promotion gate."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from recsys.core.logs import VERBOSE
from recsys.core.progress import iter_with_progress
from recsys.core.text import format_count
from recsys.core.workspace.run_log import TrainingRecord
from recsys.data.history import History
from recsys.evaluation.windows import LabelWindow
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.artifacts import create_training_artifacts
from recsys.flows.runtime.context import RunContext, is_deployed, open_run
from recsys.flows.runtime.dask import map_task
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.runtime.shared_values import SharedValue, share_value
from recsys.flows.shared_tasks import (
    check_freshness,
    load_history,
    open_registry,
    open_store,
    record_champion,
)
from recsys.operations import ad_hoc_runs
from recsys.operations.registry import tracking
from recsys.operations.registry.promotion_gate import PromotionDecision
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.registry.versions import LoggedModelInfo
from recsys.ranking import examples as stages
from recsys.ranking.examples import SampledPairs, WindowCandidates
from recsys.ranking.learners.trainer import NetworkFit
from recsys.ranking.model_selection import TrainingEvaluation, evaluate_ranker
from recsys.ranking.trained_ranker import TrainedRanker
from recsys.ranking.training import (
    Holdout,
    RankerTrainer,
    process_window_start,
    process_window_starts,
)
from recsys.ranking.training_set import TrainingSet, WindowExamples
from recsys.recommenders.base import Recommender
from recsys.recommenders.registry import fit_configured_method

logger = logging.getLogger(__name__)


@define_flow
def train(
    workspace: Path,
    as_of: p.AsOfDate = None,
    horizon_days: p.HorizonDays = None,
    top_k: p.TopK = None,
    repeats: p.Repeats = None,
) -> TrainingRecord | None:
    """Train on the stored events, and promote the model if it passes the promotion gate."""
    with open_run(
        workspace, as_of, horizon_days=horizon_days, top_k=top_k, repeats=repeats
    ) as context:
        history = load_history(context, open_store(context))
        if is_deployed():
            check_freshness(context, history)
        registry = open_registry(context)
        if is_deployed() and (version := tracking.find_existing_version(history, registry)):
            logger.info(f"Version {version.number} was already trained on this day's data")
        else:
            can_promote = ad_hoc_runs.can_promote(
                history, registry.get_champion(), context.workspace
            )
            train_and_promote(context, history, registry, can_promote)
    return context.run_record.training


def train_and_promote(
    context: RunContext, history: History, registry: ModelRegistry, can_promote: bool = True
) -> None:
    """Train and register a challenger. Promote it if `can_promote` and the gate allow."""
    evaluation, holdout = _train_and_evaluate(context, history)
    evaluation = evaluate_named_lists(evaluation, holdout)
    decision = decide_promotion(evaluation, history, holdout, registry, can_promote)
    del holdout  # packaging the model needs its memory
    logged_model = log_training_run(evaluation, history, registry)
    register_model_version(context, history, registry, evaluation, decision, logged_model)


def train_unregistered(context: RunContext, history: History) -> Recommender:
    """Train a challenger and return it, without registering it."""
    evaluation, _ = _train_and_evaluate(context, history)
    logger.info(evaluation.selection_reason)
    return evaluation.challenger


def _train_and_evaluate(
    context: RunContext, history: History
) -> tuple[TrainingEvaluation, Holdout | None]:
    trainer = RankerTrainer(history)
    examples, holdout = _collect_examples(context, trainer)
    ranker = _fit_examples(trainer, examples, holdout) if holdout else None
    return evaluate_challenger(trainer, ranker, holdout), holdout


def _collect_examples(
    context: RunContext, trainer: RankerTrainer
) -> tuple[list[WindowExamples], Holdout | None]:
    if not context.settings.dask_scheduler:
        return trainer.collect_examples(_process_test_window, _process_windows_locally)
    with ExitStack() as stack:
        process_remotely = partial(_submit_windows, context, stack)
        return trainer.collect_examples(_process_test_window, process_remotely)


def _process_windows_locally(
    trainer: RankerTrainer, starts: list[date]
) -> Iterable[WindowExamples | None]:
    """Process the windows lazily. The trainer stops early once it has enough rows."""
    max_count = min(len(starts), trainer.settings.training.windows)
    starts_with_progress = iter_with_progress(starts, max_count, "Training windows")
    return process_window_starts(trainer, starts_with_progress, _process_window)


def _submit_windows(
    context: RunContext, stack: ExitStack, trainer: RankerTrainer, starts: list[date]
) -> Iterator[WindowExamples]:
    """Process the windows on the Dask cluster. `stack` closes the connection."""
    history = replace(trainer.history, settings=trainer.settings.copy_without_secrets())
    shared_history = stack.enter_context(share_value(context, history))
    items = [(shared_history, start) for start in starts]
    results = map_task(process_window_on_worker, context, items, tasks_per_worker=1)
    for examples in filter(None, stack.enter_context(closing(results))):
        rows_text = format_count(len(examples.labels), "row")
        logger.info(
            f"Window from {examples.window_start}: {rows_text}, from a worker", extra=VERBOSE
        )
        yield examples


def _process_test_window(trainer: RankerTrainer, window: LabelWindow) -> WindowExamples:
    fit_fm(window)
    return _process_window(trainer, window)


def _process_window(trainer: RankerTrainer, window: LabelWindow) -> WindowExamples:
    candidates = propose_candidates(trainer, window)
    return build_examples(candidates, sample_pairs(candidates))


def _fit_examples(
    trainer: RankerTrainer, examples: list[WindowExamples], holdout: Holdout
) -> TrainedRanker | None:
    if not (training_set := trainer.build_training_set(examples, holdout)):
        return None
    return fit_ranker(trainer, fit_networks(trainer, training_set, holdout))


@define_task("Process a training window", "Process the window from {item[1]}")
def process_window_on_worker(
    context: RunContext, item: tuple[SharedValue[History], date]
) -> WindowExamples | None:
    shared_history, start = item
    return process_window_start(RankerTrainer(shared_history.get()), start, _process_window)


@define_task("Train the factorization machine")
def fit_fm(window: LabelWindow) -> None:
    if losses := fit_configured_method("fm", window.history).epoch_losses:
        logger.info(
            f"The factorization machine's loss went from {losses[0]:.3f} to {losses[-1]:.3f}",
            extra=VERBOSE,
        )


@define_task("Propose candidates", "Propose candidates for {window.start}")
def propose_candidates(trainer: RankerTrainer, window: LabelWindow) -> WindowCandidates:
    candidates = stages.propose_candidates(
        window, trainer.candidate_sources, trainer.custom_features
    )
    logger.info(
        f"Window from {window.start}: {format_count(len(window.sampled_buyers), 'buyer')}; "
        f"candidates cover {candidates.coverage['union']:.0%} of their purchases",
        extra=VERBOSE,
    )
    return candidates


@define_task("Sample negatives", "Sample negatives for {candidates.window.start}")
def sample_pairs(candidates: WindowCandidates) -> SampledPairs:
    return stages.sample_pairs(candidates)


@define_task("Build features", "Build features for {candidates.window.start}")
def build_examples(candidates: WindowCandidates, sampled_pairs: SampledPairs) -> WindowExamples:
    return stages.build_examples(candidates, sampled_pairs)


@define_task("Train the network")
def fit_networks(trainer: RankerTrainer, training_set: TrainingSet, holdout: Holdout) -> NetworkFit:
    return trainer.fit_networks(training_set, holdout)


@define_task("Train the ranker")
def fit_ranker(trainer: RankerTrainer, network_fit: NetworkFit) -> TrainedRanker:
    ranker = trainer.fit_ranker(network_fit)
    features_text = format_count(len(ranker.specs), "feature")
    logger.info(f"Trained {ranker.learner} on {features_text}", extra=VERBOSE)
    return ranker


@define_task("Evaluate the challenger")
def evaluate_challenger(
    trainer: RankerTrainer, ranker: TrainedRanker | None, holdout: Holdout | None
) -> TrainingEvaluation:
    evaluation = evaluate_ranker(trainer, ranker, holdout)
    shares = [f"{name} {share:.0%}" for name, share in evaluation.coverage.items() if share]
    if shares:
        logger.info(
            f"Candidate recall (share of purchases covered): {', '.join(shares)}", extra=VERBOSE
        )
    return evaluation


evaluate_named_lists = define_task("Evaluate the named lists")(tracking.evaluate_named_lists)
decide_promotion = define_task("Compare with the champion")(tracking.decide_promotion)
log_training_run = define_task("Log the training to MLflow")(tracking.log_training_run)


@define_task("Register the model version")
def register_model_version(
    context: RunContext,
    history: History,
    registry: ModelRegistry,
    evaluation: TrainingEvaluation,
    decision: PromotionDecision,
    logged_model: LoggedModelInfo,
) -> None:
    version = registry.register_version(logged_model, history, decision)
    training_record = tracking.summarize_training(
        evaluation, version, decision, history.settings.horizon_days
    )
    logger.info(f"Version {version.number}. {training_record.promotion_summary}")
    context.run_record.training = training_record
    record_champion(context, registry)
    create_training_artifacts(training_record, registry.get_run_url(logged_model.run_id))
