"""Run a Great Expectations suite, and report the rows that fail it and the reasons."""

import json
import math
from copy import copy
from importlib.resources import files
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.render.renderer.page_renderer import ValidationResultsPageRenderer
from great_expectations.render.view.view import DefaultJinjaPageView

from recsys.core.errors import SettingsError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.workspace.paths import Workspace
from recsys.data.validation.errors import CriticalExpectationError

_RESULT_FORMAT = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
}


class SuiteRunner:
    """A runner of the suite `name`: the workspace's override, or else the packaged suite."""

    def __init__(self, name: str, workspace: Workspace, write_data_docs: bool = True) -> None:
        override_path = workspace.expectations_directory / f"{name}.json"
        file = (
            override_path
            if override_path.exists()
            else files("recsys.expectations") / override_path.name
        )
        self._data_docs_path = workspace.data_docs_directory / f"{name}.html"
        self._min_success_count = math.inf if write_data_docs else 0
        self._batch_definition = _create_batch_definition(_create_gx_context(), name)
        try:
            suite_document = json.loads(file.read_bytes())
            self._suite = gx.ExpectationSuite(**suite_document)
        except Exception as error:  # GX raises many unrelated types
            message = f"{file} is not a valid expectation suite: {error}"
            raise SettingsError(message, code="invalid_suite", path=str(file)) from None
        self._kwargs_json = json.dumps(
            [expectation["kwargs"] for expectation in suite_document["expectations"]]
        )

    def has_column_reference(self, column: str) -> bool:
        """Return True if an expectation refers to `column`. Others need not be converted."""
        return json.dumps(column) in self._kwargs_json

    def validate_rows(self, rows: pd.DataFrame, **parameters: Any) -> pd.Series:
        """Return the first failure reason of each row that fails a warning-level expectation.

        Raise CriticalExpectationError if a critical or a table-level expectation fails.
        """
        results = self._batch_definition.get_batch({"dataframe": rows}).validate(
            self._suite, result_format=_RESULT_FORMAT, expectation_parameters=parameters
        )
        self._write_data_docs(results)
        reason_series = [pd.Series([], np.array([], int), str)]
        for result in results.results:
            config = result.expectation_config
            if result.success or config is None or config.severity.value == "info":
                continue
            reason = config.description or f"{config.type} on {config.kwargs.get('column')}"
            if not result.result:
                errors = [info for info in result.exception_info.values() if isinstance(info, dict)]
                cause = (errors or [result.exception_info])[0].get("exception_message")
                raise SettingsError(
                    f"The expectation {reason!r} could not run.",
                    str(cause),
                    code="expectation_not_run",
                    expectation=reason,
                )
            failing_indices = result.result.get("unexpected_index_list")
            if config.severity.value == "critical" or not failing_indices:
                raise CriticalExpectationError(
                    f"{reason} (suite {self._suite.name!r})",
                    code="critical_expectation",
                    expectation=reason,
                )
            reason_series.append(pd.Series(reason, failing_indices, str))
        row_reasons = pd.concat(reason_series)
        return row_reasons[~row_reasons.index.duplicated()]

    def _write_data_docs(self, results: Any) -> None:
        """Write the Data Docs page, without row values, if `results` are the worst so far."""
        if results.statistics["successful_expectations"] >= self._min_success_count:
            return
        self._min_success_count = results.statistics["successful_expectations"]
        page = _render_results_page(results, self._suite.name)
        with write_atomically(self._data_docs_path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")


def _create_gx_context() -> Any:
    """Create an in-memory GX context without progress bars."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        progress_bars=ProgressBarsConfig(globally=False),
    )
    return gx.get_context(config, mode="ephemeral")


def _create_batch_definition(context: Any, name: str) -> Any:
    asset = context.data_sources.add_pandas("shop").add_dataframe_asset(name)
    return asset.add_batch_definition_whole_dataframe("rows")


def _render_results_page(results: Any, name: str) -> str:
    """Render `results` without row values. The renderer is the only private GX API in use."""
    redacted_results = copy(results)
    redacted_results.results = [copy(result) for result in results.results]
    for result in redacted_results.results:
        result.result = {
            key: value for key, value in result.result.items() if not isinstance(value, list)
        }
    redacted_results.meta = {
        "run_id": gx.RunIdentifier(name),
        "batch_kwargs": {},
        "great_expectations_version": gx.__version__,
    }
    document = ValidationResultsPageRenderer().render(redacted_results)
    return str(DefaultJinjaPageView().render(document))  # type: ignore[no-untyped-call]
