"""The MLflow pyfunc model, which maps customers' events to their lists.

This file is copied into each stored model, and requires the package where it is loaded.
"""

from typing import Any

import mlflow
import pandas as pd
from mlflow.pyfunc.model import PythonModel

from recsys import RecsysError, load
from recsys.recommenders.plugins import plugin_digest


class ListModel(PythonModel):
    def load_context(self, context: Any) -> None:
        for name, digest in context.model_config["plugins"].items():
            if plugin_digest(name) != digest:
                raise RecsysError(
                    f"The plug-in {name} has changed since this model was trained.",
                    code="plugin_changed",
                    plugin=name,
                )
        self.model = load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        # `model_input` may also be a dict of frames, but MLflow warns about any other type hint.
        frames = model_input if isinstance(model_input, dict) else {"events": model_input}
        return self.model.recommend_for(**frames, **params or {})


mlflow.models.set_model(ListModel())
