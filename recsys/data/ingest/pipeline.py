"""Ingest a shop's sources in one call."""

from datetime import date
from itertools import islice

from recsys.core.columns import KEY_COLUMNS, TableName
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, MissingColumnsError
from recsys.data.ingest.discovery import find_sources
from recsys.data.ingest.errors import add_source_to_errors
from recsys.data.ingest.readers import dispatch
from recsys.data.ingest.stages import run_stages
from recsys.data.ingest.store_loader import open_store
from recsys.data.ingest.summary import IngestSummary
from recsys.data.store.schema import METADATA_COLUMNS, connect_duckdb
from recsys.data.validation.input_rows import SuiteValidator


def ingest_sources(
    workspace: Workspace,
    settings: Settings,
    sources: dict[TableName, list[str]],
    as_of: date | None = None,
    should_write_data_docs: bool = True,
) -> IngestSummary:
    """Read, validate and commit `sources`. Attribute tables take effect from `as_of`."""
    store = open_store(workspace, settings)
    return run_stages(
        store, workspace, sources, SuiteValidator(workspace, should_write_data_docs), as_of
    )


def find_missing_columns(
    workspace: Workspace, settings: Settings, sources: dict[TableName, list[str]]
) -> list[MissingColumnsError]:
    """Return an error for each of the products, customers and stock tables that lacks columns.

    An ingest would report only the first of these errors.
    """
    errors = []
    paths_by_table = find_sources(
        {table: sources[table] for table in KEY_COLUMNS}, workspace, set()
    )
    with connect_duckdb(workspace.staging_directory) as connection:
        for table, paths in paths_by_table.items():
            headers = HeaderMatcher(table, settings.input)
            try:
                for file in paths:
                    with add_source_to_errors(file):
                        for rows in islice(dispatch.read_file(file, headers, connection), 1):
                            headers.require_columns(
                                [name for name in rows.column_names if name not in METADATA_COLUMNS]
                            )
            except MissingColumnsError as error:
                errors.append(error)
    return errors
