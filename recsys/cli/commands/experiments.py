"""Commands that compare and tune methods."""

from typing import Annotated

import typer
from typer import Argument, Option

from recsys.cli import options as o
from recsys.cli.bootstrap import start_flow_runtime


def compare_methods(
    methods: Annotated[
        list[str] | None,
        Argument(
            metavar="[METHOD]...",
            help="Such as als, als:factors=32, als+hybrid or ranker.",
            show_default="all",
        ),
    ] = None,
    windows: Annotated[int, Option(min=1, metavar="N", help="The number of backtest windows.")] = 3,
    as_of: o.AsOf = None,
    horizon_days: o.HorizonDays = None,
    top_k: o.TopK = None,
    repeats: o.Repeats = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Backtest methods side by side, and record them in MLflow."""
    with start_flow_runtime(workspace) as root:
        from recsys.cli.output import print_leaderboard
        from recsys.flows.compare import compare

    leaderboard = compare(root, methods, windows, o.to_date(as_of), horizon_days, top_k, repeats)
    print_leaderboard(leaderboard)


def tune_method(
    method: Annotated[str, Argument(help="A method, or ranker to tune its trees.")] = "ranker",
    minutes: Annotated[float, Option(min=0.01, help="Start no trial after this many minutes.")] = 5,
    trials: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop after this many trials.")
    ] = None,
    adopt: Annotated[
        bool, Option("--adopt", help="Save the settings to recsys.toml if they are better.")
    ] = False,
    as_of: o.AsOf = None,
    horizon_days: o.HorizonDays = None,
    repeats: o.Repeats = None,
    workspace: o.WorkspaceDirectory = o.DEFAULT_WORKSPACE,
) -> None:
    """Search for better settings with Optuna, and print them as TOML."""
    with start_flow_runtime(workspace) as root:
        import tomlkit

        from recsys.flows.tune import tune

    result = tune(root, method, minutes, trials, adopt, o.to_date(as_of), horizon_days, repeats)
    section = tomlkit.key(result.settings_section).as_string()
    typer.echo(f"[{section}]\n{tomlkit.dumps(result.hyperparameters)}", nl=False)
