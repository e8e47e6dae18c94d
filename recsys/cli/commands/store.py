"""Commands that read or change the store."""

import sys
from typing import Annotated

import typer

from recsys.cli import options as o
from recsys.cli.bootstrap import start_flow_runtime
from recsys.cli.commands.inspect import open_workspace


def print_events(workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE) -> None:
    """Print the stored events as CSV, in a fixed order, with times in UTC."""
    import pyarrow as pa
    from pyarrow import csv

    from recsys.core.io.csv_escaping import escape_formulas
    from recsys.data.ingest.store_loader import open_store
    from recsys.data.store.schema import DETAIL_COLUMNS_SQL

    store = open_store(*open_workspace(workspace))
    with store.connect() as connection:
        events = store.read_events(connection).select(f"* EXCLUDE ({DETAIL_COLUMNS_SQL})")
        has_currency = events.filter("currency IS NOT NULL").limit(1).fetchall()
        columns_sql = "*" if has_currency else "* EXCLUDE (currency)"
        sorted_events = events.order("ALL").select(
            f"{columns_sql} REPLACE (timestamp::TEXT || 'Z' AS timestamp)"
        )
        batches = sorted_events.to_arrow_reader()
        with csv.CSVWriter(sys.stdout.buffer, batches.schema) as writer:
            for batch in batches:
                writer.write(escape_formulas(pa.table(batch)))


def print_source_versions(workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE) -> None:
    """List each ingested version of each source, with its row counts and dates."""
    from recsys.cli.output import print_aligned_rows
    from recsys.data.ingest.source_versions import (
        VERSION_TABLE_CAPTION,
        VERSION_TABLE_HEADER,
        format_version_rows,
    )
    from recsys.data.ingest.store_loader import open_store

    store = open_store(*open_workspace(workspace))
    print_aligned_rows([VERSION_TABLE_HEADER, *format_version_rows(store)])
    typer.echo(VERSION_TABLE_CAPTION, err=True)


def run_withdrawal(
    source: Annotated[
        str,
        typer.Argument(help="A number from `recsys sources`, or a file for its latest version."),
    ],
    undo: Annotated[bool, typer.Option("--undo", help="Restore a withdrawn version.")] = False,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Remove a source version from the store, as if it had never been ingested."""
    with start_flow_runtime(workspace) as root:
        from recsys.flows.sources import withdraw

    withdraw(root, source, undo)


def run_erasure(
    customer: Annotated[
        str, typer.Argument(help="The customer's id, e-mail address, card or device.")
    ],
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Erase a customer from the store, the quarantine and the lists, and from later ingests."""
    # This is not a flow, because Prefect would record the id as a parameter.
    from recsys.operations.erasure.workflow import erase_customer

    erased_counts = erase_customer(customer, *open_workspace(workspace))
    if not any(erased_counts.values()):
        typer.echo("Warning: No row has that id. Check its spelling.", err=True)
    counts = ", ".join(f"{count:,} in the {location}" for location, count in erased_counts.items())
    typer.echo(f"Rows erased: {counts}. Later ingests will skip this customer.")


def prune_columns(workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE) -> None:
    """Drop the stored columns that are not used, and not in input.keep_columns."""
    from recsys.data.ingest import store_rewrites
    from recsys.data.ingest.store_loader import open_store

    paths, settings = open_workspace(workspace)
    with paths.acquire_lock():
        dropped_columns = store_rewrites.prune_columns(open_store(paths, settings))
    if dropped_columns:
        typer.echo(f"Dropped: {', '.join(dropped_columns)}.")
    else:
        typer.echo("The store holds no unused column.")
