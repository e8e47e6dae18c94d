"""Open registries on a shared MLflow, and register a cheap champion in them."""

from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.operations.registry.registry import ModelRegistry
from support.histories import FAST_SETTINGS, build_history, build_purchase_log
from support.trained_ranker import register_evaluation, train_and_evaluate


def open_registry(directory, **tracking):
    """Return the recovered registry of the workspace in `directory`, with `tracking` settings."""
    directory.mkdir(exist_ok=True)
    registry = ModelRegistry(Workspace(directory), Settings(**FAST_SETTINGS, tracking=tracking))
    registry.recover_interrupted_runs()
    return registry


def register_baseline(registry):
    """Register a version from too little data to train a ranker, and return it."""
    return register_evaluation(
        train_and_evaluate(build_history(build_purchase_log(ann=["rye"]))), registry
    )
