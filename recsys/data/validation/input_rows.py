"""Validate input rows with the Great Expectations suites."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.workspace.paths import Workspace
from recsys.data.store.schema import ROW_ERROR, set_column
from recsys.data.validation.suites import SuiteRunner


class SuiteValidator:
    """A RowValidator that runs the expectation suites of `workspace`."""

    def __init__(self, workspace: Workspace, write_data_docs: bool = True) -> None:
        self._workspace = workspace
        self._write_data_docs = write_data_docs
        # Load the events suite now, so that an invalid one is reported even if no event is new.
        self._suites = {"events": SuiteRunner("events", workspace, write_data_docs)}

    def __call__(self, table: c.TableName, rows: pa.Table) -> pa.Table:
        if table not in self._suites:
            self._suites[table] = SuiteRunner(table, self._workspace, self._write_data_docs)
        suite = self._suites[table]
        parsed_indices = np.flatnonzero(pc.is_null(rows[ROW_ERROR]))
        if not len(parsed_indices):
            return rows
        frame = _build_validation_frame(
            rows if len(parsed_indices) == len(rows) else rows.take(parsed_indices), suite, table
        )
        failures = suite.validate_rows(frame)
        if failures.empty:
            return rows
        reasons = np.full(len(rows), None, object)
        reasons[parsed_indices[failures.index]] = failures.to_numpy()
        row_errors = pc.coalesce(rows[ROW_ERROR], pa.array(reasons, pa.string()))
        return set_column(rows, ROW_ERROR, row_errors)


def _build_validation_frame(rows: pa.Table, suite: SuiteRunner, table: c.TableName) -> pd.DataFrame:
    columns = list(filter(suite.has_column_reference, rows.column_names))
    frame = rows.select(columns).to_pandas(strings_to_categorical=True)
    if table == "events":  # GX compares timestamps element by element, 100 times slower than floats
        now = np.datetime64(datetime.now(UTC).replace(tzinfo=None))
        frame["days_ago"] = (now - rows[c.TIMESTAMP].to_numpy()) / np.timedelta64(1, "D")
    if table == "products" and c.PRICE not in frame:
        frame[c.PRICE] = np.nan
    return frame
