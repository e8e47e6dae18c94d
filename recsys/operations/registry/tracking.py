"""Log a training run in MLflow, and apply the promotion gate to its model."""

from dataclasses import replace
from datetime import date

import mlflow
import pandas as pd

from recsys.core.feature_descriptions import describe_feature
from recsys.core.memory import release_memory
from recsys.core.workspace.run_log import TrainingRecord
from recsys.data.history import History
from recsys.evaluation.windows import LabelWindow
from recsys.operations.registry import packaging, promotion_gate
from recsys.operations.registry.promotion_gate import PromotionDecision
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.registry.version_policy import is_superseded
from recsys.operations.registry.versions import LoggedModelInfo, ModelVersionInfo
from recsys.ranking.model_selection import TrainingEvaluation, evaluate_recommender
from recsys.ranking.trained_ranker import RANKER_NAME
from recsys.ranking.training import Holdout
from recsys.recommenders.base import Recommender
from recsys.scoring.list_definitions import resolve_list_definitions
from recsys.scoring.list_metrics import compute_ndcg_by_list

_LOGGED_SETTINGS = {"horizon_days", "top_k", "repeats", "seed", "catalogue", "training", "methods"}


def find_existing_version(history: History, registry: ModelRegistry) -> ModelVersionInfo | None:
    """Return the latest version, if training on `history` would only reproduce it."""
    latest = registry.find_latest_version(history.as_of)
    return latest if latest and latest.has_same_training_inputs(history, history.settings) else None


def evaluate_named_lists(
    evaluation: TrainingEvaluation, holdout: Holdout | None
) -> TrainingEvaluation:
    """Return `evaluation` with the challenger's NDCG on each personal named list."""
    if not holdout:
        return evaluation
    return replace(
        evaluation, list_ndcg=compute_ndcg_by_list(evaluation.challenger, holdout.window)
    )


def decide_promotion(
    evaluation: TrainingEvaluation,
    history: History,
    holdout: Holdout | None,
    registry: ModelRegistry,
    can_promote: bool = True,
) -> PromotionDecision:
    """Decide whether `evaluation.challenger` replaces the champion for `history.as_of`."""
    if not can_promote:
        return promotion_gate.AD_HOC_RUN_DECISION
    decision = _apply_gate(evaluation, history, holdout, registry)
    if decision.should_promote and is_superseded(registry.get_champion(), history, date.today()):
        return promotion_gate.PAST_DAY_DECISION
    return decision


def _apply_gate(
    evaluation: TrainingEvaluation,
    history: History,
    holdout: Holdout | None,
    registry: ModelRegistry,
) -> PromotionDecision:
    champion = registry.find_effective_version(history.as_of)
    if not champion:
        return PromotionDecision(True, "Promoted: there was no champion for this date.")
    if incompatibility := registry.get_incompatibility_reason(champion, history):
        return PromotionDecision(True, f"Promoted: the champion {incompatibility}.")
    if hold_end_date := registry.find_hold_end(history):
        return PromotionDecision(
            False,
            f"The champion stays: it was restored by hand, and is held until {hold_end_date}.",
        )
    if not champion.has_same_objective(history, history.settings):
        return PromotionDecision(
            True, "Promoted: the champion was trained for another horizon or repeat policy."
        )
    if not holdout:
        return PromotionDecision(
            False, "The champion stays: there are too few purchases to judge on."
        )
    age_days = (history.as_of - champion.as_of).days
    return _compare_with_champion(
        evaluation, registry.load_recommender(champion), holdout.window, age_days
    )


def _compare_with_champion(
    evaluation: TrainingEvaluation, champion: Recommender, window: LabelWindow, age_days: int
) -> PromotionDecision:
    decision = promotion_gate.apply_main_list_gate(
        evaluation.challenger.name,
        evaluation.results,
        evaluate_recommender(champion, window),
        age_days,
    )
    if not decision.should_promote or evaluation.challenger.name != RANKER_NAME:
        return decision
    ranked_names = [
        name
        for name, definition in resolve_list_definitions(window.history).items()
        if definition.is_model_ranked
    ]
    champion_ndcg = compute_ndcg_by_list(champion, window).items()
    ranked_ndcg = {name: ndcg for name, ndcg in champion_ndcg if name in ranked_names}
    return promotion_gate.apply_named_list_gate(decision, evaluation.list_ndcg, ranked_ndcg)


def log_training_run(
    evaluation: TrainingEvaluation, history: History, registry: ModelRegistry
) -> LoggedModelInfo:
    method = evaluation.challenger.name
    settings = history.settings.model_dump(mode="json", include=_LOGGED_SETTINGS)
    data_parameters = {"as_of": history.as_of, "data_fingerprint": history.fingerprint}
    with registry.start_run(f"train {history.as_of}", evaluation.selection_reason) as run:
        mlflow.log_params(pd.json_normalize(settings).iloc[0].to_dict() | data_parameters)
        if evaluation.ranker:
            importance = evaluation.ranker.learner.compute_feature_importance()
            descriptions = {name: describe_feature(name) for name in importance}
            mlflow.log_dict(importance, "feature_importance.json")
            mlflow.log_dict(descriptions, "feature_descriptions.json")
        # Release the training's memory first: packaging refits the candidate sources.
        release_memory(len(history.log))
        model_uri = packaging.log_model(evaluation.challenger, evaluation.selection_reason, history)
        mlflow.log_metrics(_collect_training_metrics(evaluation, history))
        for epoch, loss in enumerate(evaluation.fm_losses, 1):
            mlflow.log_metric("fm/training_loss", loss, epoch)
        if evaluation.results:
            mlflow.log_metrics(
                evaluation.results[method].metrics, model_id=model_uri.rpartition("/")[2]
            )
    return LoggedModelInfo(run.info.run_id, model_uri, method, evaluation.selection_reason)


def summarize_training(
    evaluation: TrainingEvaluation,
    version: ModelVersionInfo,
    decision: PromotionDecision,
    horizon_days: int,
) -> TrainingRecord:
    """Build the run log's record of the training that was registered as `version`."""
    ranker = evaluation.ranker
    return TrainingRecord(
        model_version=version.number,
        method=version.method,
        promotion_summary=f"{version.selection_reason} {decision.reason}",
        evaluation_start=evaluation.window_start,
        horizon_days=horizon_days,
        customer_count=evaluation.buyer_count,
        metrics={name: result.metrics for name, result in evaluation.results.items()},
        list_ndcg={name: float(ndcg.mean()) for name, ndcg in evaluation.list_ndcg.items()},
        candidate_recall=evaluation.coverage,
        importance_by_group=ranker.compute_group_importance() if ranker else {},
    )


def _collect_training_metrics(evaluation: TrainingEvaluation, history: History) -> dict[str, float]:
    return {
        "data/events": int(history.event_counts.sum()),
        "data/customers": history.customer_count,
        "data/products": history.shape[1],
        **{
            f"candidate_recall/{candidate_source}": recall
            for candidate_source, recall in evaluation.coverage.items()
        },
        **{
            f"{method}/{name}": value
            for method, result in evaluation.results.items()
            for name, value in result.metrics.items()
        },
    }
