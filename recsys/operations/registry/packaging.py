"""Save and load models in MLflow, without pickle.

A model version has two files: the trained recommender, which each run refits on that day's events,
and the complete model as of its training day, for MLflow's own loaders.
"""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ParamSchema, ParamSpec

from recsys.core import serialization
from recsys.core.environment import use_environment_defaults
from recsys.core.errors import translate_decode_errors
from recsys.data.history import History
from recsys.recommenders.base import Recommender
from recsys.recommenders.plugins import compute_plugin_digests
from recsys.scoring.context import ScoringContext
from recsys.scoring.model import Model

_RECOMMENDER_FILE_NAME = "recommender.npz"
_MLFLOW_ENVIRONMENT_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOG_UV_FILES": "false",  # or MLflow copies the working directory's project files
}


def log_model(recommender: Recommender, selection_reason: str, history: History) -> str:
    """Log `recommender` to the active run, and return the model's URI."""
    k_parameter = ParamSpec("k", "long", history.settings.top_k)
    # Suppress MLflow's warning about a missing input example: validating one takes seconds.
    with (
        use_environment_defaults(_MLFLOW_ENVIRONMENT_DEFAULTS),
        TemporaryDirectory() as directory,
        warnings.catch_warnings(action="ignore", category=UserWarning, record=True),
    ):
        files = {
            "recommender": Path(directory, _RECOMMENDER_FILE_NAME),
            "model": Path(directory, "model.npz"),
        }
        serialization.save_object(recommender, files["recommender"])
        Model(ScoringContext.fit(recommender, history), selection_reason).save(files["model"])
        model_info = mlflow.pyfunc.log_model(
            name=recommender.name,
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={name: str(file) for name, file in files.items()},
            model_config={"plugins": compute_plugin_digests(history.settings)},
            signature=ModelSignature(params=ParamSchema([k_parameter])),
            # Omit this package: its name on a package index may belong to a third party.
            pip_requirements=[f"mlflow=={mlflow.__version__}"],
        )
    return str(model_info.model_uri)


def load_recommender(model_uri: str) -> Recommender:
    """Load the trained recommender from the model directory at `model_uri`."""
    uri = f"{model_uri}/artifacts/{_RECOMMENDER_FILE_NAME}"
    with use_environment_defaults(_MLFLOW_ENVIRONMENT_DEFAULTS), TemporaryDirectory() as directory:
        try:
            mlflow.artifacts.download_artifacts(uri, dst_path=directory)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        display_path = unquote(uri.removeprefix("file://"))
        hint = "`recsys train` or `recsys run` trains a new model."
        with translate_decode_errors(display_path, hint):
            recommender: Recommender = serialization.load_object(
                Path(directory, _RECOMMENDER_FILE_NAME)
            )
    return recommender


def delete_model_files(location: str) -> None:
    """Delete the files of the model at the URI `location`, through a private part of MLflow.

    The public alternative, `mlflow gc`, would also purge what other users have deleted.
    """
    get_artifact_repository(location).delete_artifacts()  # type: ignore[no-untyped-call]
