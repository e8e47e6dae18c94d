"""Identify this workspace's registered model on an MLflow server that may be shared."""

import logging
import secrets
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel

from recsys.core.errors import SettingsError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.logs import warn_once
from recsys.core.migrations.model_version_tags import has_recipe_tag, migrate_tags
from recsys.core.settings.schema import TrackingSettings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog

logger = logging.getLogger(__name__)

# Tags of a registered model.
_WORKSPACE_ID_TAG = "workspace_id"
_WORKSPACE_PATH_TAG = "workspace_path"


def claim_model_name(client: MlflowClient, workspace: Workspace, tracking: TrackingSettings) -> str:
    """Return the name of the workspace's experiment and registered model, creating the model.

    If another workspace owns the default name, the workspace id is appended to it.
    """
    name = tracking.name
    if not tracking.uri:  # the store is inside the workspace, so it is not shared
        if _find_registered_model(client, name):
            return name
        return str(client.create_registered_model(name).name)
    is_default = "name" not in tracking.model_fields_set
    if is_default and _find_registered_model(client, _add_workspace_suffix(name, workspace)):
        name = _add_workspace_suffix(name, workspace)
    if _try_claim_model(client, name, workspace):
        return name
    if is_default:
        name = _add_workspace_suffix(tracking.name, workspace)
        if _try_claim_model(client, name, workspace):
            return name
    workspace_id = _get_or_create_workspace_id(workspace)
    raise SettingsError(
        f"The MLflow model {name} belongs to another workspace. Choose another tracking.name; or "
        f"to take it over, set that model's tag {_WORKSPACE_ID_TAG} to {workspace_id}.",
        code="model_name_taken",
        setting="tracking.name",
        model_name=name,
    )


def _get_or_create_workspace_id(workspace: Workspace) -> str:
    """Return the workspace's random id, which is preserved when the workspace is moved."""
    file = _get_workspace_id_path(workspace)
    if not file.exists():
        with write_atomically(file) as temporary_path:
            temporary_path.write_text(secrets.token_hex(4), encoding="utf-8")
    return file.read_text("utf-8").strip()


def _try_claim_model(client: MlflowClient, name: str, workspace: Workspace) -> bool:
    """Tag the model `name` as owned by `workspace`. Return False if another workspace owns it."""
    tags = {
        _WORKSPACE_ID_TAG: _get_or_create_workspace_id(workspace),
        _WORKSPACE_PATH_TAG: str(workspace.root),
    }
    if not (model := _find_registered_model(client, name)):
        client.create_registered_model(name, tags)
        return True
    has_owner = _WORKSPACE_ID_TAG in model.tags
    if not has_owner and not _is_unused_or_trained_here(client, model, workspace):
        return False
    if model.tags.get(_WORKSPACE_ID_TAG, tags[_WORKSPACE_ID_TAG]) != tags[_WORKSPACE_ID_TAG]:
        return False
    owner = Workspace(Path(model.tags.get(_WORKSPACE_PATH_TAG, workspace.root)))
    if _is_workspace_copy(workspace, owner):
        _get_workspace_id_path(workspace).unlink()
        warn_once(
            logger,
            f"This is a copy of the workspace at {model.tags[_WORKSPACE_PATH_TAG]}, which keeps "
            f"the model {name} in MLflow. The copy registers a separate model.",
        )
        return False
    for key, value in tags.items():
        if model.tags.get(key) != value:
            client.set_registered_model_tag(name, key, value)
    return True


def _is_unused_or_trained_here(
    client: MlflowClient, model: RegisteredModel, workspace: Workspace
) -> bool:
    """Return True if `model` has no versions, or its champion is in this workspace's run log."""
    if not (champion_number := model.aliases.get("champion")):
        return not model.latest_versions
    tags = client.get_model_version(model.name, champion_number).tags
    selection_reason = migrate_tags(tags)["why"] if has_recipe_tag(tags) else None
    training = RunLog(workspace).find_training(int(champion_number))
    return bool(
        selection_reason and training and training.promotion_summary.startswith(selection_reason)
    )


def _is_workspace_copy(workspace: Workspace, original: Workspace) -> bool:
    """Return True if `original` still exists at another path with the same workspace id."""
    id_path = _get_workspace_id_path(workspace)
    original_id_path = _get_workspace_id_path(original)
    try:
        return (
            not id_path.samefile(original_id_path)
            and id_path.read_bytes() == original_id_path.read_bytes()
        )
    except OSError:
        return False


def _find_registered_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    matches = client.search_registered_models(f"name = '{name}'")
    return client.get_registered_model(name) if matches else None


def _add_workspace_suffix(name: str, workspace: Workspace) -> str:
    return f"{name}-{_get_or_create_workspace_id(workspace)}"


def _get_workspace_id_path(workspace: Workspace) -> Path:
    return workspace.mlflow_directory / "workspace-id"
