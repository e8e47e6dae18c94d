"""`recsys status`: the health and state of a workspace."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from recsys.cli import options as o
from recsys.cli.bootstrap import configure_logging
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace

if TYPE_CHECKING:
    from recsys.core.settings.schema import Settings
    from recsys.core.workspace.run_log import RunLog

_MAX_RUN_COUNT = 8
CheckOption = Annotated[
    bool, typer.Option("--check", help="Show only the health, and exit with code 1 if it is bad.")
]


def print_status(
    check: CheckOption = False, workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE
) -> None:
    """Show the health, the champion, the freshness of the data and lists, and the last runs."""
    from recsys.core.settings.schema import Settings
    from recsys.core.workspace.run_log import RunLog
    from recsys.operations.health import get_health_status

    configure_logging()
    paths = Workspace(workspace.resolve())
    paths.require_data()
    run_log = RunLog(paths, paths.is_locked())
    valid_settings = Settings.load_valid_keys(paths.settings_file)
    health = get_health_status(paths, run_log, valid_settings, is_full_check=check)
    check_time = f"{health.checked_at:%Y-%m-%d %H:%M} {health.checked_at.tzinfo}"
    _print_field("Health", f"{health.level}, at {check_time}: {health.headline}", *health.details)
    if check:
        raise typer.Exit(int(health.level == "bad"))
    settings = Settings.load(paths.settings_file)
    _print_workspace_state(paths, settings, run_log)
    _print_recent_runs(run_log, settings)


def _print_field(name: str, *lines: str) -> None:
    typer.echo(f"{name:10}" + f"\n{'':10}".join(lines))


def _print_workspace_state(workspace: Workspace, settings: Settings, run_log: RunLog) -> None:
    from recsys.data.ingest.store_loader import open_store

    lines = dict.fromkeys(["Champion", "Events", "Lists"], "none yet")
    if champion := run_log.champion:
        version = f"version {champion.model_version}, trained as of {champion.as_of}"
        lines["Champion"] = f"{version}. {champion.selection_reason}"
    store = open_store(workspace, settings)
    if partition_days := store.get_live_partitions():
        last_day = store.get_default_as_of() - timedelta(1)
        age_days = (settings.get_local_date() - last_day).days
        first_day = min(*partition_days, last_day)
        age = format_count(age_days, "day")
        lines["Events"] = f"from {first_day} to {last_day}, which is {age} ago"
    if (run := run_log.last_publishing_run) and (publication := run.publication):
        customers = format_count(publication.customer_count, "customer")
        version = f"version {publication.model_version}"
        lines["Lists"] = f"as of {run.as_of}, for {customers}, from {version}"
    for name, line in lines.items():
        _print_field(name, line)


def _print_recent_runs(run_log: RunLog, settings: Settings) -> None:
    from recsys.cli.output import print_table

    rows = [
        [
            f"{run.started_at.astimezone(settings.time_zone):%Y-%m-%d %H:%M}",
            run.command,
            str(run.as_of or ""),
            run.state,
            f"{run.duration_seconds:.0f}" if run.duration_seconds else "",
        ]
        for run in run_log.runs[:_MAX_RUN_COUNT]
    ]
    print_table("Last runs", ["started", "flow", "as of", "state", "seconds"], rows)
    typer.echo("  as of: the run used only the events before that day")
    if any(run.state != "finished" for run in run_log.runs[:_MAX_RUN_COUNT]):
        typer.echo("  crashed: it was killed; cancelled: a user stopped it; failed: an error")
    for run in run_log.runs[:1]:
        if run.command != "nightly":  # the health status already reports a nightly run's problems
            for line in filter(None, [run.error, *run.warnings]):
                typer.echo(f"The last {run.command}: {line}")
