"""Commands that inspect a workspace: `explain`, `report` and `uplift`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsys.cli import options as o
from recsys.cli.bootstrap import configure_logging
from recsys.core.columns import CHAMPION_ARM, MAIN_LIST
from recsys.core.errors import RecsysError
from recsys.core.feature_descriptions import describe_feature
from recsys.core.workspace.paths import Workspace

if TYPE_CHECKING:
    from recsys.core.settings.schema import Settings
    from recsys.operations.explain import CandidateExplanation, InteractionSummary

_MAX_HISTORY_ROWS = 12


def open_workspace(directory: Path) -> tuple[Workspace, Settings]:
    """Configure logging, and return the workspace and its settings. It must hold data."""
    from recsys.core.settings.schema import Settings

    configure_logging()
    workspace = Workspace(directory.resolve())
    workspace.require_data()
    return workspace, Settings.load(workspace.settings_file)


def explain_list(
    customer: Annotated[
        str, typer.Argument(help="The customer's id, e-mail address, card or device.")
    ],
    product: Annotated[str | None, typer.Argument(help="Explain only this product.")] = None,
    name: Annotated[str, typer.Option("--list", help="The name of a personal list.")] = MAIN_LIST,
    value: Annotated[
        str | None, typer.Option(help="The column's value, for a list with `per`.")
    ] = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Explain a customer's published list, or why a product is not in it."""
    from recsys.operations.explain import ExplanationReader

    reader = ExplanationReader(*open_workspace(workspace), (name, value), customer)
    customer_row = reader.read_customer_row(customer)
    customer = customer_row["customer_id"]
    interactions = reader.read_interactions([customer])[customer]
    candidates = list(reader.iter_candidates(customer_row))
    _print_interactions(interactions, product)
    metadata = reader.metadata
    method = metadata["method"] if metadata["is_personal"] else "best-sellers"
    if (arm := metadata["arm"]) != CHAMPION_ARM:
        method += f", in the arm {arm}"
    typer.echo(f"Lists as of {reader.as_of}, from version {metadata['version']} ({method})\n")
    candidates = [candidate for candidate in candidates if product in (None, candidate.product_id)]
    if candidates:
        typer.echo("\n".join(map(_describe_candidate, candidates)))
    elif product:
        cause = reader.explain_absence(customer_row, product, interactions)
        typer.echo(f"{product} is not listed: {cause}.")
    else:
        typer.echo("The list is empty, because no product is eligible.")


def _print_interactions(interactions: list[InteractionSummary], product_id: str | None) -> None:
    """Print the interactions with `product_id`, or the customer's own actions if it is None."""
    from recsys.cli.output import print_table

    if product_id:
        selected = [entry for entry in interactions if entry.product_id == product_id]
    else:
        selected = [entry for entry in interactions if entry.is_customer_action]
    rows = [
        [
            str(entry.last_date),
            entry.event,
            str(entry.event_count),
            entry.product_name,
            entry.product_id,
        ]
        for entry in selected[:_MAX_HISTORY_ROWS]
    ]
    if rows:
        is_complete = len(rows) == len(selected)
        title = (
            "History" if is_complete else f"History (the latest {len(rows)} of {len(selected):,})"
        )
        print_table(title, ["last", "event", "times", "product", "id"], rows)


def _describe_candidate(candidate: CandidateExplanation) -> str:
    """Describe a listed product's rank, reason and attributions, or why it is not listed."""
    name = candidate.product_name
    if name != candidate.product_id:
        name = f"{name} ({candidate.product_id})"
    score = "" if candidate.score is None else f", score {candidate.score:.3f}"
    status = f"{candidate.status_text}{score}"
    if not candidate.rank:
        return f" -  {name} is not listed: {status}"
    if candidate.candidate_sources:
        status += f"; proposed by {', '.join(candidate.candidate_sources)}"
    lines = [f"{candidate.rank:2}. {name}: {candidate.reason}", status]
    lines += [
        f"{attribution:+.2f} {describe_feature(feature)}"
        for feature, attribution in candidate.attributions.items()
    ]
    return "\n      ".join(lines)


def regenerate_report(workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE) -> None:
    """Regenerate the HTML report, and print its path."""
    from recsys.operations.report.html import write_report

    paths, settings = open_workspace(workspace)
    with paths.acquire_lock():
        write_report(paths, settings)
    typer.echo(paths.report_file)


def print_uplift(
    start: o.ExperimentStart = None,
    as_of: o.AsOf = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Show the uplift of an experiment's arms, and each list's impressions, clicks and sales."""
    from recsys.cli.output import print_table
    from recsys.core.io.temporary_store import TemporaryStore
    from recsys.data.history import load_history
    from recsys.data.history.loader.source import parse_run_dates
    from recsys.operations.monitoring.readout import compute_readout
    from recsys.operations.report.experiment_tables import build_readout_tables

    paths, settings = open_workspace(workspace)
    dates = parse_run_dates(o.to_date(as_of), settings)
    history = load_history(paths, settings, dates, scratch=TemporaryStore(paths.scratch_directory))
    data_cutoff = history.as_of
    tables = build_readout_tables(compute_readout(history, paths, o.to_date(start)))
    if not tables:
        raise RecsysError(
            f"No experiment ran before {data_cutoff}, and the log has no impressions or "
            "clicks. Set [experiment] or [holdout] in recsys.toml; it starts with the first run "
            "on or after `since`.",
            code="nothing_to_measure",
            as_of=data_cutoff,
        )
    for table in tables:
        print_table(table.title, table.header, table.rows)
        for note in table.notes:
            typer.echo(textwrap.fill(note, 80, initial_indent="  ", subsequent_indent="    "))
