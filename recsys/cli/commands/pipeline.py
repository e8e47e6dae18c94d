"""Commands that run the whole pipeline or one of its stages."""

import typer

from recsys.cli import options as o
from recsys.cli.bootstrap import start_flow_runtime
from recsys.core.workspace.paths import Workspace


def run_pipeline(
    sources: o.Sources = None,
    products: o.Products = None,
    customers: o.Customers = None,
    stock: o.Stock = None,
    as_of: o.AsOf = None,
    horizon_days: o.HorizonDays = None,
    top_k: o.TopK = None,
    repeats: o.Repeats = None,
    output: o.OutputFile = None,
    accept: o.AcceptedChecks = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
    verbose: o.Verbose = False,
) -> None:
    """Ingest, train if that is due, and publish a list for every customer."""
    with start_flow_runtime(workspace, requires_data=False, verbose=verbose) as root:
        from recsys.cli.output import print_training_metrics
        from recsys.flows.nightly import nightly

    training = nightly(
        root,
        sources,
        products,
        customers,
        stock,
        o.to_date(as_of),
        horizon_days,
        top_k,
        repeats,
        output,
        o.get_check_names(accept),
    )
    if verbose:
        print_training_metrics(training)
    typer.echo(f"Report: {Workspace(root).report_file}", err=True)


def run_ingest(
    sources: o.Sources = None,
    products: o.Products = None,
    customers: o.Customers = None,
    stock: o.Stock = None,
    as_of: o.AsOf = None,
    accept: o.AcceptedChecks = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Read, validate and store logs, products and customers."""
    with start_flow_runtime(workspace, requires_data=False) as root:
        from recsys.flows.ingest import ingest

    ingest(root, sources, products, customers, stock, o.to_date(as_of), o.get_check_names(accept))


def run_training(
    as_of: o.AsOf = None,
    horizon_days: o.HorizonDays = None,
    top_k: o.TopK = None,
    repeats: o.Repeats = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
    verbose: o.Verbose = False,
) -> None:
    """Train on the stored events, and promote the model if it passes the promotion gate."""
    with start_flow_runtime(workspace, verbose=verbose) as root:
        from recsys.cli.output import print_training_metrics
        from recsys.flows.train import train

    training = train(root, o.to_date(as_of), horizon_days, top_k, repeats)
    if verbose:
        print_training_metrics(training)


def run_scoring(
    as_of: o.AsOf = None,
    top_k: o.TopK = None,
    repeats: o.Repeats = None,
    output: o.OutputFile = None,
    audiences: o.Audiences = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
    verbose: o.Verbose = False,
) -> None:
    """Publish every customer's list from the champion."""
    with start_flow_runtime(workspace, verbose=verbose) as root:
        from recsys.flows.score import score

    score(root, o.to_date(as_of), top_k, repeats, output, audiences)


def run_backfill(
    first: o.FirstDay,
    last: o.LastDay,
    force: o.Force = False,
    horizon_days: o.HorizonDays = None,
    top_k: o.TopK = None,
    repeats: o.Repeats = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
    verbose: o.Verbose = False,
) -> None:
    """Write the lists that past days would have had. The published lists do not change."""
    with start_flow_runtime(workspace, verbose=verbose) as root:
        from recsys.flows.backfill import backfill

    backfill(root, first.date(), last.date(), force, horizon_days, top_k, repeats)


def run_rollback(workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE) -> None:
    """Restore the previous champion and its lists."""
    with start_flow_runtime(workspace) as root:
        from recsys.flows.score import rollback

    rollback(root)
