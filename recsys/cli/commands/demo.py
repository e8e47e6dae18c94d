"""`recsys demo`: the whole pipeline on a simulated bakery."""

import shlex
from datetime import UTC, datetime
from pathlib import Path

import typer

from recsys.cli import options as o
from recsys.cli.bootstrap import start_flow_runtime
from recsys.core.errors import RecsysError
from recsys.core.workspace.paths import Workspace
from recsys.data.simulation import EXPORT_DIRECTORY_NAME

_SETTINGS_TOML = f"""\
demo = true  # before each nightly run, simulate the bakery's logs up to that day

[input]
events = ["{EXPORT_DIRECTORY_NAME}/logs"]
products = "{EXPORT_DIRECTORY_NAME}/products.csv"
customers = "{EXPORT_DIRECTORY_NAME}/customers.csv"
everyone_consents = true

[[rules.restrictions]]
customer = "diet"
value = "vegan"
needs = {{ vegan = "yes" }}
"""


def run_demo(
    workspace: o.WorkspaceDirectory = Path("demo-workspace"), verbose: o.Verbose = False
) -> None:
    """Simulate a bakery's logs, run the whole pipeline, and show some lists."""
    if not (workspace / EXPORT_DIRECTORY_NAME).exists() and any(workspace.glob("[!.]*")):
        raise RecsysError(
            f"{workspace} is not empty. Give the demo an empty directory with --workspace.",
            code="directory_not_empty",
            path=workspace,
        )
    typer.echo("Simulating an online bakery...", err=True)
    (workspace / EXPORT_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
    settings_file = Workspace(workspace).settings_file
    if not settings_file.exists():
        settings_file.write_text(_SETTINGS_TOML, encoding="utf-8")
    with start_flow_runtime(workspace, requires_data=False, verbose=verbose) as root:
        from recsys.cli.output import print_table, print_training_metrics
        from recsys.data.simulation.bakery import Bakery
        from recsys.flows.nightly import nightly
        from recsys.lookup import list_for

        bakery = Bakery(end_date=datetime.now(UTC).date())
        bakery.write_exports(workspace / EXPORT_DIRECTORY_NAME)
    training = nightly(root)
    customers = bakery.customers.drop_duplicates("household").head(3)
    products = bakery.products.set_index("product_id")
    product_names = products.name.mask(products.vegan == "yes", products.name + " (vegan)")
    for customer in customers.itertuples():
        top_rows = list_for(customer.customer_id, root)[:5]
        title = f"Top 5 for {customer.customer_id} ({customer.household}, diet: {customer.diet})"
        rows = [
            [str(row["rank"]), product_names[row["product_id"]], row["reason"]] for row in top_rows
        ]
        print_table(title, ["rank", "product", "reason"], rows)
    if verbose:
        print_training_metrics(training)
    quoted_workspace = shlex.quote(str(workspace))
    typer.echo(
        f"All of this data is simulated. The report is {workspace / 'report.html'}. Next:\n"
        f"  recsys explain {customers.customer_id.iloc[0]} --workspace {quoted_workspace}\n"
        f"  recsys up --workspace {quoted_workspace}\n"
        "  recsys run YOUR_LOGS --output lists.csv"
    )
