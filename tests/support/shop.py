"""A workspace driven through the library, without Prefect."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from textwrap import dedent

import pandas as pd

from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.history import load_history
from recsys.data.ingest.stages import run_stages
from recsys.data.ingest.store_loader import open_store
from recsys.data.ingest.withdrawal import withdraw_version
from recsys.data.store.schema import EVENT_COLUMNS_SQL
from support.histories import FAST_SETTINGS, HEADER
from support.validators import LazySuiteValidator

# The default learner's network takes a minimum of steps, which is most of a small training's time.
MINIMAL_TRAINING_TOML = (
    'training = { windows = 1, max_trees = 10, learner = "xgboost" }\nmethods.fm.epochs = 1\n'
)


class Shop:
    """Unless `run_suites` is set, Great Expectations runs only on rows that may fail a suite."""

    def __init__(self, directory, run_suites=False):
        self.run_suites = run_suites
        self.directory = directory
        self.workspace = Workspace(directory / "workspace")
        self.workspace.root.mkdir(parents=True, exist_ok=True)
        self.settings = Settings(**FAST_SETTINGS)
        self._file_count = 0

    def configure(self, **changes):
        self.settings = Settings(**FAST_SETTINGS | changes)
        return self

    def write_file(self, content, name=None):
        if isinstance(content, Path):
            return content
        self._file_count += 1
        path = self.directory / (name or f"file-{self._file_count}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False)
        else:
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    def ingest(self, *events, products=None, customers=None, stock=None, as_of=None, docs=False):
        contents_by_table = {
            "events": events,
            "products": [products],
            "customers": [customers],
            "stock": [stock],
        }
        sources = {
            table: [str(self.write_file(content)) for content in contents if content is not None]
            for table, contents in contents_by_table.items()
        }
        if self.run_suites or docs:
            from recsys.data.ingest.pipeline import ingest_sources  # slow to import

            return ingest_sources(self.workspace, self.settings, sources, as_of, docs)
        validator = LazySuiteValidator(self.workspace)
        return run_stages(self.store, self.workspace, sources, validator, as_of)

    def withdraw(self, source, undo=False):
        return withdraw_version(self.workspace, self.settings, str(source), undo)

    @property
    def store(self):
        return open_store(self.workspace, self.settings)

    def read_events(self):
        store = self.store
        with store.connect() as connection:
            return store.read_events(connection).select(EVENT_COLUMNS_SQL).order("ALL").df()

    def load_history(self, as_of=None):
        day = date.fromisoformat(as_of) if isinstance(as_of, str) else as_of
        dates = RunDates.from_day(day or self.store.get_default_as_of())
        return load_history(self.workspace, self.settings, dates)


def build_recent_log():
    """Return a CSV log of two purchases that are dated yesterday in UTC."""
    day = datetime.now(UTC).date() - timedelta(1)
    return HEADER + f"{day},ann,rye,purchase,1,3,\n{day},bob,pie,purchase,1,3,\n"


def select_event_rows(shop, *columns):
    """Return `columns` of the stored events as tuples, with "" for a null."""
    return [
        tuple(row) for row in shop.read_events()[list(columns)].astype(object).fillna("").to_numpy()
    ]
