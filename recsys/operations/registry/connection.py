"""Resolve the MLflow store and UI addresses of a workspace, and translate connection errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.exceptions import MlflowException

from recsys.core.errors import RecsysError, SettingsError, TransientError
from recsys.core.settings.schema import TrackingSettings
from recsys.core.workspace.paths import Workspace
from recsys.operations.registry import local_store

_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")  # supported by MLflow's registry
_DEFAULT_UI_URL = "http://127.0.0.1:5000"


def resolve_store_uris(workspace: Workspace, tracking: TrackingSettings) -> tuple[str, str | None]:
    """Return the store URI and the artifact URI, which is None if a server manages artifacts."""
    if not tracking.uri:
        return local_store.open_local_store(workspace.mlflow_directory)
    uri = tracking.uri.get_secret_value()
    if is_tracking_server(tracking):
        return uri, None
    if uri.startswith(_DATABASE_SCHEMES):  # artifacts would otherwise default to ./mlruns
        return uri, (workspace.mlflow_directory / "artifacts").as_uri()
    raise SettingsError(
        "Bad setting. tracking.uri: give an MLflow server's http(s) address, or the URL of a "
        f"database ({', '.join(_DATABASE_SCHEMES)}). Databricks and directories are unsupported.",
        code="unsupported_tracking_uri",
        setting="tracking.uri",
    )


def is_tracking_server(tracking: TrackingSettings) -> bool:
    return bool(tracking.uri and tracking.uri.get_secret_value().startswith(("http:", "https:")))


def get_ui_url(tracking: TrackingSettings) -> str:
    """Return the base URL of the MLflow UI, without the credentials in `tracking.uri`."""
    if tracking.uri and is_tracking_server(tracking) and not tracking.ui:
        return re.sub("(?<=//)[^/]*@", "", tracking.uri.get_secret_value()).rstrip("/")
    return (tracking.ui or _DEFAULT_UI_URL).rstrip("/")


@contextmanager
def translate_mlflow_errors() -> Iterator[None]:
    """Replace MLflow's connection errors, whose messages may contain a password.

    MLflow has no code or type for a schema mismatch or a failed request, so their text is matched.
    """
    try:
        yield
    except MlflowException as error:
        if error.error_code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
            raise RecsysError(
                "MLflow refused access. Check MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
                code="access_denied",
                setting="tracking.uri",
            ) from None
        if "out-of-date database schema" in error.message:
            raise RecsysError(
                "The database at tracking.uri has the schema of another version of MLflow. "
                "Back it up, and run `mlflow db upgrade` on it.",
                code="schema_mismatch",
                setting="tracking.uri",
            ) from None
        if error.message.startswith("API request to"):
            raise TransientError(
                "No MLflow server answers at tracking.uri.",
                code="server_unreachable",
                setting="tracking.uri",
            ) from None
        raise
