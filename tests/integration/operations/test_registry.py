"""Tracking and promotion, on a real MLflow store."""

import shutil
from dataclasses import replace
from datetime import timedelta

import mlflow
import numpy as np
import pandas as pd
import pytest

from recsys.core.errors import RecsysError
from recsys.core.workspace.paths import Workspace
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.operations.registry import promotion_gate
from recsys.operations.registry.registry import ModelRegistry
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.list_metrics import compute_ndcg_by_list
from recsys.scoring.model import fit_model
from support.histories import build_history, build_purchase_log
from support.mlflow_database import copy_mlflow_database
from support.shared_directory import build_shared_directory
from support.trained_ranker import register_evaluation, train_and_evaluate


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def registry(workspace, bakery_evaluation, tmp_path_factory):
    """A registry whose champion is the bakery's ranker. It was copied, so it has been relocated."""
    settings = bakery_evaluation.history.settings

    def register_champion(directory):
        copy_mlflow_database(tmp_path_factory, Workspace(directory).mlflow_directory)
        register_evaluation(bakery_evaluation, ModelRegistry(Workspace(directory), settings))

    template = build_shared_directory(tmp_path_factory, "champion-registry", register_champion)
    shutil.copytree(template, workspace.root)
    return ModelRegistry(workspace, settings)


def test_run_records_training(registry, bakery_evaluation):
    run = registry.client.get_run(registry.client.get_model_version(registry.model_name, 1).run_id)
    assert run.data.params["data_fingerprint"] == bakery_evaluation.history.fingerprint
    assert run.data.params["training.windows"] == "2"
    assert run.data.metrics["ranker/ndcg"] == bakery_evaluation.results["ranker"].ndcg.mean()
    expected_names = {
        "fm/map",
        "buy_again/first_recall",
        "best_sellers/overlap",
        "candidate_recall/union",
    }
    assert expected_names <= set(run.data.metrics)
    losses = registry.client.get_metric_history(run.info.run_id, "fm/training_loss")
    assert [point.step for point in losses] == [1, 2, 3] and losses[0].value > losses[-1].value
    importance = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/feature_importance.json")
    assert importance == bakery_evaluation.ranker.learner.compute_feature_importance()


def test_copied_registry_relocates_artifacts(registry, workspace):
    version = registry.client.get_model_version(registry.model_name, 1)
    locations = [
        registry.client.get_experiment(registry.experiment_id).artifact_location,
        registry.client.get_run(version.run_id).info.artifact_uri,
        registry.client.get_logged_model(version.source.rpartition("/")[2]).artifact_location,
        registry.client.get_model_version_download_uri(registry.model_name, 1),
    ]
    assert all(location.startswith(workspace.mlflow_directory.as_uri()) for location in locations)


def test_champion_loads_through_pyfunc(registry, trained_ranker, history, bakery):
    model = mlflow.pyfunc.load_model(f"models:/{registry.model_name}@champion")
    events = bakery.events[bakery.events.customer_id.isin(["C00001", "C00002"])]
    expected = fit_model(trained_ranker, history, {}).recommend_for(events, 3)
    pd.testing.assert_frame_equal(model.predict(events, {"k": 3}), expected)
    assert len(model.predict({"events": events, "customers": bakery.customers.head(3)})) == 30
    assert registry.load_recommender(registry.get_champion()).specs == trained_ranker.specs


def test_artifacts_omit_unsafe_content(registry, workspace):
    files = (workspace.mlflow_directory / "artifacts").rglob("*")
    contents = [file.read_bytes() for file in files if file.is_file()]
    assert contents
    assert not any(content.startswith(b"\x80") or b"C00001" in content for content in contents)


def test_training_reason_detects_changes(registry, workspace, history):
    assert not registry.get_training_reason(history)
    assert registry.find_reusable_version(history) == registry.get_champion()
    earlier_history = history.before(DEFAULT_END_DATE - timedelta(1))
    assert registry.get_training_reason(earlier_history)  # the champion was trained on later days
    for change in ({"repeats": "exclude"}, {"horizon_days": 3}, {"seed": 1}):
        changed_settings = history.settings.copy_with_changes(change)
        assert ModelRegistry(workspace, changed_settings).get_training_reason(history)


def test_gate_rejects_shuffled_label_model(registry, history):
    champion, rng = registry.get_champion(), np.random.default_rng(0)
    evaluation = train_and_evaluate(
        history,
        transform_examples=lambda examples: replace(
            examples, labels=rng.permutation(examples.labels)
        ),
    )
    version = register_evaluation(evaluation, registry)
    assert (version.method, version.is_accepted) == ("buy_again", False)
    assert registry.get_champion() == champion


def test_past_model_keeps_champion(registry, history):
    champion, day = registry.get_champion(), history.first_day + timedelta(3)
    with pytest.raises(RecsysError) as raised:
        registry.get_scoring_version(day)
    assert raised.value.code == "no_champion"
    version = register_evaluation(train_and_evaluate(history.before(day)), registry)
    assert registry.find_effective_version(day) == version
    record = registry.client.get_model_version(registry.model_name, version.number)
    assert record.description.startswith("The champion stays, as it is of a later day.")
    assert set(record.tags) == {"method", "as_of", "verdict", "details"}
    assert registry.get_champion() == registry.find_effective_version(DEFAULT_END_DATE) == champion


def test_gate_evaluates_named_lists(bakery_evaluation):
    window = bakery_evaluation.holdout.window
    ranker_ndcg = compute_ndcg_by_list(bakery_evaluation.ranker, window)
    baseline_ndcg = compute_ndcg_by_list(BestSellers(), window)
    assert list(ranker_ndcg) == ["discover", "buy_again"]
    decision = promotion_gate.PromotionDecision(True, "")
    assert promotion_gate.apply_named_list_gate(decision, ranker_ndcg, baseline_ndcg).should_promote


def test_baseline_is_champion_with_little_data(workspace, tmp_path_factory):
    copy_mlflow_database(tmp_path_factory, workspace.mlflow_directory)
    history = build_history(build_purchase_log(ann=["rye"]))
    registry, evaluation = ModelRegistry(workspace, history.settings), train_and_evaluate(history)
    version = register_evaluation(evaluation, registry)
    assert registry.get_champion() == version
    assert version.selection_reason and version.selection_reason == evaluation.selection_reason
    assert registry.load_recommender(version).name == "best_sellers"


def test_retention_keeps_required_versions(workspace, tmp_path_factory):
    copy_mlflow_database(tmp_path_factory, workspace.mlflow_directory)
    for day, horizon_days in enumerate([1, 2, 3, 3, 3], 2):  # the gate rejects the last two
        history = build_history(
            build_purchase_log(ann=["rye"]), as_of=f"2024-01-0{day}", horizon_days=horizon_days
        )
        registry = ModelRegistry(workspace, history.settings)
        register_evaluation(train_and_evaluate(history), registry)
    registry.delete_expired_versions(DEFAULT_END_DATE)
    assert [version.number for version in registry.list_versions()] == [2, 3, 5]
    assert len(list(workspace.mlflow_directory.rglob("MLmodel"))) == 3
    rollback = registry.roll_back(*registry.find_rollback_versions([]), DEFAULT_END_DATE)
    assert rollback.restored_version == 2
    assert registry.load_recommender(registry.get_champion()).name == "best_sellers"
