"""The `recsys` command. Commands import their dependencies lazily, so that `--help` is fast."""

import atexit
import os
import sys
from collections.abc import Callable

import typer

from recsys.cli.commands import demo, experiments, init, inspect, pipeline, serve, status, store, up
from recsys.core.environment import PASSIVE_OPENMP
from recsys.core.errors import RecsysError, is_disk_full, to_reportable_error
from recsys.core.memory import configure_allocators

app = typer.Typer(
    help="Recommend products to every customer of a shop, from its event logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which hold customer data
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "init": init.init_workspace,
    "run": pipeline.run_pipeline,
    "ingest": pipeline.run_ingest,
    "train": pipeline.run_training,
    "score": pipeline.run_scoring,
    "up": up.run_servers,
    "serve": serve.serve_lists,
    "status": status.print_status,
    "explain": inspect.explain_list,
    "report": inspect.regenerate_report,
    "uplift": inspect.print_uplift,
    "backfill": pipeline.run_backfill,
    "rollback": pipeline.run_rollback,
    "events": store.print_events,
    "sources": store.print_source_versions,
    "withdraw": store.run_withdrawal,
    "compare": experiments.compare_methods,
    "tune": experiments.tune_method,
    "forget": store.run_erasure,
    "prune-columns": store.prune_columns,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    """Run the command line, and report expected errors without a traceback."""
    atexit.register(_skip_teardown)  # registered first, so runs after the libraries' handlers
    configure_allocators()
    for name, value in PASSIVE_OPENMP.items():  # for scikit-learn and child processes too
        os.environ.setdefault(name, value)
    try:
        app()
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            atexit.unregister(_skip_teardown)
        if isinstance(error, Exception) and is_disk_full(error):
            sys.exit(f"Error: {to_reportable_error(error)}")
        if isinstance(error, RecsysError | OSError):
            sys.exit(f"Error: {error} {getattr(error, 'detail', '')}".rstrip())
        raise


def _skip_teardown() -> None:
    """Exit without interpreter teardown, which takes a second. After a success all is saved."""
    sys.stdout.flush()
    os._exit(0)
