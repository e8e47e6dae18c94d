"""A batch recommender for online shops. The names of the API are loaded when one is first used."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys.api.public import *  # noqa: F403

# pip enforces `requires-python`, but uv ignores its upper bound.
if sys.version_info[:2] != (3, 14):
    sys.exit(
        f"shop-recsys needs Python 3.14, not {sys.version.split()[0]}. "
        "Install it in an environment from `uv venv --python 3.14`."
    )

# Libraries read these telemetry switches once, on import.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        if find_spec(f"recsys.{name}"):  # a module, as in `from recsys import lookup`
            return import_module(f"recsys.{name}")
        public = import_module("recsys.api.public")
        if name in (*public.__all__, "__all__"):
            return getattr(public, name)
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
