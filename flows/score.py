"""Score every customer with the champion, and publish the lists."""

import logging
from dataclasses import dataclass, replace
from itertools import pairwise
from math import expm1
from pathlib import Path

from recsys.core.columns import MAIN_LIST
from recsys.core.errors import RecsysError, add_error_context
from recsys.core.io.object_storage import resolve_path
from recsys.core.text import format_count
from recsys.core.workspace.experiment_log import ExperimentLog
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.core.workspace.run_log import RunLog
from recsys.data.history import History
from recsys.data.history.loader.shards import StoredShards
from recsys.data.store.store import Store
from recsys.flows.monitor import log_changes, monitor_lists
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.artifacts import (
    create_failed_checks_artifact,
    create_mlflow_links_artifact,
    create_sample_lists_artifact,
)
from recsys.flows.runtime.context import RunContext, open_run
from recsys.flows.runtime.dask import map_task, track_progress
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.runtime.shared_values import SharedValue, share_value
from recsys.flows.shared_tasks import load_history, open_registry, open_store, record_champion
from recsys.flows.train import train_and_promote, train_unregistered
from recsys.operations.ad_hoc_runs import is_ad_hoc_run
from recsys.operations.freshness import check_event_age
from recsys.operations.registry.metric_series import log_rollback
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.registry.versions import UNREGISTERED_VERSION, ModelVersionInfo
from recsys.operations.rollback import (
    check_restorable,
    get_rollback_dates,
    list_files_to_replace,
    restore_published_options,
)
from recsys.outputs import database, list_checks, publisher
from recsys.outputs.target_checks import check_output_targets
from recsys.ranking.trained_ranker import RANKER_NAME
from recsys.recommenders.base import Recommender
from recsys.scoring.batch_scorer import BatchScorer
from recsys.scoring.tables.recommendation_set import RecommendationSet, ShardTables

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardRequest:
    """The input of the task that scores one shard of customers."""

    scorer_and_shards: SharedValue[tuple[BatchScorer, StoredShards]]
    shard_index: int
    title: str


@define_flow
def score(
    workspace: Path,
    as_of: p.AsOfDate = None,
    top_k: p.TopK = None,
    repeats: p.Repeats = None,
    output: p.OutputFile = None,
    audiences: list[str] | None = None,
) -> None:
    """Publish every customer's list from the champion."""
    outputs = [resolve_path(output)] if output else []
    output_settings = {"audiences": audiences} if audiences else None
    with open_run(
        workspace, as_of, top_k=top_k, repeats=repeats, outputs=output_settings
    ) as context:
        store = open_store(context)
        check_output_targets(outputs, context.workspace, context.settings, store.manifest)
        history = load_history(context, store)
        check_event_age(history, context.settings.get_local_date())
        registry = open_registry(context)
        version = registry.get_scoring_version(history.as_of)
        if outputs and is_ad_hoc_run(history, registry.get_champion(), context.workspace):
            write_ad_hoc_lists(context, history, registry, outputs)
            return
        if not version.can_score(history, context.settings):
            reason = registry.get_incompatibility_reason(version, history)
            logger.info(f"Training, as the champion {reason}")
            train_and_promote(context, history, registry)
        score_and_publish(context, history, registry, outputs)
        log_changes(context)


@define_flow
def rollback(workspace: Path) -> None:
    """Restore the previous champion, and replace the published lists with its lists."""
    with open_run(workspace, None) as context:
        run_log = RunLog(context.workspace)
        registry = open_registry(context)
        withdrawn, restored = registry.find_rollback_versions(run_log.published_versions)
        settings = restore_published_options(run_log, restored.number, context.settings)
        context = replace(context, settings=settings, dates=get_rollback_dates(run_log, settings))
        store = open_store(context)
        history = load_history(context, store)
        check_restorable(restored, history)
        outputs = list_files_to_replace(context.workspace, run_log, withdrawn.number, settings)
        check_output_targets(outputs, context.workspace, settings, store.manifest)
        restore_champion(context, history, registry, withdrawn, restored)
        recommendations = score_and_publish(context, history, registry, outputs)
        monitor_lists(context, history, registry, recommendations, drift_metrics={})


def score_and_publish(
    context: RunContext, history: History, registry: ModelRegistry, outputs: list[Path]
) -> RecommendationSet:
    """Score with the champion, publish the lists, and also write them to `outputs`."""
    version = find_champion(context, history, registry)
    arm_models = registry.load_arm_recommenders(history)
    if version.number in arm_models:
        logger.warning(
            f"Version {version.number} is both the champion and an arm of the experiment."
        )
    recommender = registry.load_recommender(version)
    recommendations = _score_customers(context, history, recommender, version.number, arm_models)
    publish_lists(context, history, recommendations, outputs)
    if context.run_record.publication and context.settings.outputs.database:
        publish_to_database(context, recommendations)
    return recommendations


def write_ad_hoc_lists(
    context: RunContext, history: History, registry: ModelRegistry, outputs: list[Path]
) -> None:
    """Write lists to `outputs` only. Train a new model if no version is reusable."""
    logger.info(
        "These options differ from those of the published lists, so the published lists and the "
        "champion are unchanged. To change them, set the options in recsys.toml."
    )
    if version := registry.find_reusable_version(history):
        recommender = registry.load_recommender(version)
        version_number = version.number
    else:
        recommender = train_unregistered(context, history)
        version_number = UNREGISTERED_VERSION
    recommendations = _score_customers(context, history, recommender, version_number, {})
    workspace = context.workspace
    context.run_record.ad_hoc_files = list(map(OutputManifest(workspace).get_key, outputs))
    publisher.export_files(recommendations, history, workspace, outputs, is_live=False)


def _score_customers(
    context: RunContext,
    history: History,
    recommender: Recommender,
    model_version: int,
    arm_models: dict[int, Recommender],
) -> RecommendationSet:
    """Return validated lists. `arm_models` holds the models of experiment arms, by version."""
    scorer = fit_scorer(context, history, recommender, model_version, arm_models)
    shards = history.stored_shards
    assert shards is not None
    with share_value(context, (scorer, shards)) as scorer_and_shards:
        requests = [
            ShardRequest(scorer_and_shards, index, f"{start + 1:,} to {end:,}")
            for index, (start, end) in enumerate(pairwise(shards.shard_offsets))
        ]
        results = map_task(score_shard, context, requests)
        scored_shards = list(track_progress(results, len(requests), "Customers scored"))
    shard_tables = [tables for tables, _ in scored_shards]
    recommendations = scorer.assemble(history, shard_tables, is_latest=context.dates.is_latest)
    validated_shards = {tables.shard_index for tables, is_valid in scored_shards if is_valid}
    validate_lists(context, history, recommendations, validated_shards)
    return recommendations


@define_task("Restore the previous champion")
def restore_champion(
    context: RunContext,
    history: History,
    registry: ModelRegistry,
    withdrawn: ModelVersionInfo,
    restored: ModelVersionInfo,
) -> None:
    context.run_record.rollback = registry.roll_back(withdrawn, restored, history.as_of)
    record_champion(context, registry)
    log_rollback(registry, context.run_record.rollback)
    logger.info(str(context.run_record.rollback))


@define_task("Find the champion")
def find_champion(
    context: RunContext, history: History, registry: ModelRegistry
) -> ModelVersionInfo:
    version = registry.get_scoring_version(history.as_of)
    reason = "" if version.method == RANKER_NAME else f" {version.selection_reason}"
    logger.info(f"Scoring with version {version.number}, trained as of {version.as_of}.{reason}")
    record_champion(context, registry)
    create_mlflow_links_artifact(
        {
            f"Version {version.number}, which scores": registry.get_version_url(version.number),
            "Trainings and monitoring": registry.get_runs_url(),
        }
    )
    return version


@define_task("Fit the scorer")
def fit_scorer(
    context: RunContext,
    history: History,
    recommender: Recommender,
    model_version: int,
    arm_models: dict[int, Recommender],
) -> BatchScorer:
    scorer = BatchScorer.fit(
        recommender, model_version, history, arm_models, context.workspace.get_rotation_file
    )
    for warning in scorer.champion_context.list_warnings(history):
        logger.warning(warning)
    if weight := scorer.champion_context.impression_discount_weight:
        logger.info(
            "Each day with an ignored impression at rank 1 reduces a product's odds by "
            f"{-expm1(-weight):.0%}"
        )
    return scorer


@define_task("Score customers", "Score customers {request.title}")
def score_shard(context: RunContext, request: ShardRequest) -> tuple[ShardTables, bool]:
    """Return the shard's tables, and True if this task has validated them.

    The first shard is left to `validate_lists`, which writes the Data Docs from it.
    """
    scorer, shards = request.scorer_and_shards.get()
    tables = scorer.score(request.shard_index, shards.read(request.shard_index))
    is_valid = request.shard_index > 0 and list_checks.is_shard_valid(
        tables, scorer.list_definitions, context.workspace
    )
    return tables, is_valid


@define_task("Validate the lists")
def validate_lists(
    context: RunContext,
    history: History,
    recommendations: RecommendationSet,
    validated_shards: set[int],
) -> None:
    """Validate the lists as a whole, and each shard that is not in `validated_shards`."""
    try:
        warnings = list_checks.check_publishable(
            recommendations, history, context.workspace, validated_shards
        )
    except RecsysError as error:
        create_failed_checks_artifact(error)
        raise
    for warning in warnings:
        logger.warning(warning)


@define_task("Publish lists")
def publish_lists(
    context: RunContext, history: History, recommendations: RecommendationSet, outputs: list[Path]
) -> None:
    """Publish `recommendations` unless later lists are published, and export to `outputs`."""
    workspace = context.workspace
    run_record = context.run_record
    is_first_publish = not workspace.lists_file.exists()
    run_record.publication = publisher.publish_lists(recommendations, history, workspace, outputs)
    is_live = bool(run_record.publication)
    if is_live:
        run_record.save(workspace)
        experiment_log = ExperimentLog(workspace, context.settings)
        next_data_day = Store(workspace.store_directory, context.settings).get_default_as_of()
        warning = experiment_log.record_publication(history.as_of, is_first_publish, next_data_day)
        if warning:
            logger.warning(warning)
        rows_text = format_count(recommendations.count_rows(MAIN_LIST), "recommendation")
        logger.info(f"Published {rows_text} to {workspace.lists_file}")
        for name in recommendations.list_definitions:
            if name != MAIN_LIST:
                logger.info(f"  and {recommendations.count_rows(name):,} in the list {name!r}")
        create_sample_lists_artifact(recommendations, history)
    else:
        logger.info(f"{workspace.lists_file} holds a later day's lists, so it was not replaced")
    publisher.export_files(recommendations, history, workspace, outputs, is_live)


@define_task("Publish to the shop's database")
def publish_to_database(context: RunContext, recommendations: RecommendationSet) -> None:
    outputs = context.settings.outputs
    assert outputs.database
    with add_error_context(setting="outputs.database"):
        is_newest = database.publish_to_database(
            recommendations, outputs.database.get_secret_value(), outputs.table_prefix
        )
    if is_newest:
        logger.info("Published to the shop's database")
    else:
        logger.info("The shop's database holds later lists, so it was not updated")
