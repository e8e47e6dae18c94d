"""Load a shop's tables as a History, for benchmarks that call the product's own modules."""

from datetime import date
from pathlib import Path

from tables import Tables, write_tables

from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.history import History, load_history
from recsys.data.ingest import pipeline


def build_history(tables: Tables, directory: Path, as_of: date) -> History:
    """Ingest `tables` into a new workspace in `directory`, and load the History before `as_of`."""
    workspace = Workspace(directory)
    settings = Settings()
    sources = {name: [str(file)] for name, file in write_tables(tables, directory).items()}
    # Ingest as of date.max, so that no cutoff sees the stock snapshot.
    pipeline.ingest_sources(workspace, settings, sources, date.max)
    return load_history(workspace, settings, RunDates.from_day(as_of))
