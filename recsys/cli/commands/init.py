"""`recsys init`: a dry run of ingest that reports its interpretation, and writes the settings."""

import os
import shlex
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import typer

from recsys.cli import options as o
from recsys.core.columns import TableName
from recsys.core.errors import InputError
from recsys.core.io.object_storage import is_bucket_url
from recsys.core.logs import redact_email_addresses

if TYPE_CHECKING:
    from recsys.core.settings.schema import Settings
    from recsys.core.workspace.paths import Workspace
    from recsys.data.history import History
    from recsys.data.ingest.column_mapping.matcher import MissingColumnsError
    from recsys.data.ingest.summary import IngestSummary
    from recsys.data.store.manifest import SourceVersion
    from recsys.data.store.store import Store

_SETTINGS_TEMPLATE = """\
# The shop's time zone. Times without an offset are read in it, and days begin at its midnight.
# time_zone = "Europe/London"

# horizon_days = 7   # how far ahead to predict purchases
# top_k = 10         # the number of products in a list
# repeats = "auto"   # or "allow" or "exclude" products already bought

# [rules]
# blocked_products = []
# max_per_category = 3

# [catalogue]
# partial = true   # the products file lists only some of what is for sale
# not_fees = ["an id that was wrongly classified as a fee"]

# Paths are relative to this directory.
[input]
"""


def init_workspace(
    sources: o.Sources = None,
    products: o.Products = None,
    customers: o.Customers = None,
    stock: o.Stock = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Show how the files are interpreted, and write recsys.toml. No rows are stored."""
    from recsys.cli.bootstrap import configure_logging
    from recsys.core.settings.schema import Settings
    from recsys.core.workspace.paths import Workspace
    from recsys.data.ingest.column_mapping.matcher import MissingColumnsError
    from recsys.data.store.merge.overlap import AmbiguousOverlapError

    configure_logging()
    paths = Workspace(workspace.resolve())
    settings = Settings.load(paths.settings_file)
    sources_by_table = settings.input.resolve_sources(
        paths.root, sources, products, customers, stock
    )
    paths.create()
    try:
        history, versions = _run_dry_ingest(paths, settings, sources_by_table)
    except MissingColumnsError as error:
        raise _suggest_column_mappings(error, paths, settings, sources_by_table) from None
    except AmbiguousOverlapError:
        # Create the settings file, because the error tells the user to add a setting to it.
        _save_source_paths(paths.settings_file, sources_by_table)
        raise
    _save_source_paths(paths.settings_file, sources_by_table)
    _save_merge_rules(paths, settings, sources_by_table["events"], versions)
    _check_history(history, settings)
    command = shlex.join(["recsys", "run", "--workspace", str(workspace)])
    typer.echo(f"\nWrote {paths.settings_file}. No rows are stored yet. Next: {command}")


def _run_dry_ingest(
    workspace: Workspace, settings: Settings, sources_by_table: dict[TableName, list[str]]
) -> tuple[History, list[SourceVersion]]:
    """Ingest into a temporary workspace and print the results.

    Return the History and the active source versions of the events.
    """
    from recsys.core.io.temporary_store import TemporaryStore
    from recsys.core.run_dates import RunDates
    from recsys.core.workspace.paths import Workspace
    from recsys.data.history import load_history
    from recsys.data.ingest.column_mapping.hints import (
        describe_missing_columns,
        describe_unused_mappings,
    )
    from recsys.data.ingest.stages import run_stages
    from recsys.data.store.store import Store
    from recsys.data.validation.input_rows import SuiteValidator
    from recsys.operations.report.data_summary import summarize_data

    with TemporaryDirectory(prefix=".init-", dir=workspace.root) as temporary_directory:
        temporary_workspace = Workspace(Path(temporary_directory))
        store = Store(temporary_workspace.store_directory, settings)
        validator = SuiteValidator(workspace)
        summary = run_stages(
            store,
            workspace,
            sources_by_table,
            validator,
            staging_directory=temporary_workspace.staging_directory,
        )
        if store.find_newest_event_time():
            _print_ingest_preview(summary, store)
        warning_lines = [f"Warning: {warning}" for warning in summary.warnings]
        typer.echo("A run would read:")
        typer.echo("\n".join([*summary.format_log_lines(), *warning_lines]))
        dates = RunDates.from_request(None, settings.get_local_date())
        history = load_history(
            temporary_workspace,
            settings,
            dates,
            scratch=TemporaryStore(temporary_workspace.scratch_directory),
        )
        typer.echo("\n".join(summarize_data(history, settings).format_for_log()))
        typer.echo("\n".join(describe_missing_columns(summary.column_mappings)))
        for line in describe_unused_mappings(summary.column_mappings, settings.input):
            typer.echo(f"Warning: {line}")
    return history, store.manifest.list_active_versions("events")


def _save_merge_rules(
    workspace: Workspace, settings: Settings, sources: list[str], versions: list[SourceVersion]
) -> None:
    """Print each source's merge mode and key, and save the rules that `settings` lacks."""
    from recsys.cli.output import print_table
    from recsys.core.settings.toml_editor import prepend_tables
    from recsys.data.ingest.merge_proposals import propose_merge_settings

    names = [_get_relative_path(source, workspace.root) for source in sources]
    proposals = propose_merge_settings(names, versions, settings.input)
    rows = [(entry.source, str(entry.mode), str(entry.key)) for entry in proposals]
    print_table("How newer files are merged", ["source", "mode", "key"], rows)
    # Skip a source that already has a rule, or whose files need different rules.
    source_counts = Counter(entry.source for entry in [*proposals, *settings.input.merge])
    new_entries = [entry for entry in proposals if source_counts[entry.source] == 1]
    tables = [entry.model_dump(exclude_none=True) for entry in new_entries]
    prepend_tables(workspace.settings_file, ("input",), "merge", tables)


def _check_history(history: History, settings: Settings) -> None:
    """Check that the tables join, and print whether there is enough data to train on."""
    from recsys.data.history.loader.join_checks import check_joins
    from recsys.operations.report.data_summary import describe_data_sufficiency

    check_joins(history)
    typer.echo(describe_data_sufficiency(history, settings))


def _suggest_column_mappings(
    first_error: MissingColumnsError,
    workspace: Workspace,
    settings: Settings,
    sources_by_table: dict[TableName, list[str]],
) -> InputError:
    """Suggest a setting for each table's missing columns, and return one combined error."""
    from recsys.core.settings.toml_editor import suggest_settings
    from recsys.data.ingest.pipeline import find_missing_columns

    other_errors = find_missing_columns(workspace, settings, sources_by_table)
    errors = {error.section: error for error in (first_error, *other_errors)}
    _save_source_paths(workspace.settings_file, sources_by_table)
    for section, error in errors.items():
        suggest_settings(workspace.settings_file, section, error.missing_columns, error.detail)
    message = "\n".join(f"{error} {error.detail}" for error in errors.values())
    return InputError(
        f"{message}\nFill in the lines in {workspace.settings_file}, and run `init` again.",
        code="missing_columns",
        path=workspace.settings_file,
    )


def _print_ingest_preview(summary: IngestSummary, store: Store) -> None:
    """Print each table's column mapping, and five events with e-mail addresses redacted."""
    from recsys.cli.output import print_table

    for table, columns in summary.column_mappings.items():
        print_table(
            f"Columns of the {table}",
            ["in the file", "read as"],
            [(name, native_name or "(not used)") for name, native_name in columns.items()],
        )
    with store.connect() as connection:
        sample = (
            store.read_events(connection)
            .filter("product_id IS NOT NULL")
            .limit(5)
            .select(
                "timestamp::TIMESTAMP_S AS time, customer_id, product_id, event, quantity, price"
            )
            .df()
            .dropna(axis=1, how="all")
        )
    redacted = sample.map(lambda value: redact_email_addresses(str(value)), "ignore")
    rows = redacted.astype(object).fillna("").to_numpy()
    print_table("Some events, with times in UTC", sample.columns, rows)


def _save_source_paths(settings_file: Path, sources_by_table: dict[TableName, list[str]]) -> None:
    """Save the sources to `[input]`, creating `settings_file` from the template if needed."""
    from recsys.core.settings.toml_editor import save_settings

    if not settings_file.exists():
        settings_file.write_text(_SETTINGS_TEMPLATE, encoding="utf-8")

    paths = {
        table: [_get_relative_path(source, settings_file.parent) for source in sources]
        for table, sources in sources_by_table.items()
        if sources
    }
    input_settings: dict[str, list[str] | str] = {
        table: table_paths if table == "events" else table_paths[0]
        for table, table_paths in paths.items()
    }
    save_settings(settings_file, ("input",), input_settings)


def _get_relative_path(source: str, directory: Path) -> str:
    if is_bucket_url(source):
        return source
    return os.path.relpath(Path(source).expanduser().resolve(), directory)
