"""Options that several commands share."""

from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

DEFAULT_WORKSPACE = Path("workspace")

WorkspaceDirectory = Annotated[
    Path,
    Option(
        "--workspace",
        envvar="RECSYS_WORKSPACE",
        file_okay=False,
        help="The directory for settings, data, models and lists.",
    ),
]
Sources = Annotated[
    list[str] | None,
    Argument(metavar="[SOURCE]...", help="Event files, directories or globs.", show_default=False),
]
Products = Annotated[str | None, Option(metavar="FILE", help="Products and their attributes.")]
Customers = Annotated[str | None, Option(metavar="FILE", help="Customers and their attributes.")]
Stock = Annotated[
    str | None, Option(metavar="FILE", help="Stock of each product, optionally by store.")
]
AsOf = Annotated[
    datetime | None,
    Option(
        formats=["%Y-%m-%d"],
        metavar="DATE",
        help="Use only the events before this day.",
        show_default="the day after the newest event",
    ),
]
_DATE_OPTION_ARGUMENTS: dict[str, Any] = {"formats": ["%Y-%m-%d"], "metavar": "DATE"}
FirstDay = Annotated[datetime, Option("--from", help="The first day.", **_DATE_OPTION_ARGUMENTS)]
LastDay = Annotated[datetime, Option("--to", help="The last day.", **_DATE_OPTION_ARGUMENTS)]
ExperimentStart = Annotated[
    datetime | None,
    Option(
        "--from",
        help="The first day.",
        show_default="the start of the latest experiment",
        **_DATE_OPTION_ARGUMENTS,
    ),
]
Port = Annotated[int, Option(min=1, max=65535, metavar="N", help="The port to listen on.")]
Force = Annotated[bool, Option("--force", help="Also recompute the days that are finished.")]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Also print each training step, and all the metrics.")
]
Audiences = Annotated[
    list[str] | None,
    Option("--audience", metavar="PRODUCT", help="Also list the best customers for a product."),
]
HorizonDays = Annotated[
    int | None,
    Option(
        min=1, max=365, metavar="N", help="The number of days ahead to predict.", show_default="7"
    ),
]
TopK = Annotated[
    int | None,
    Option(
        min=1, max=500, metavar="N", help="The number of products in a list.", show_default="10"
    ),
]
Repeats = Annotated[
    Literal["auto", "allow", "exclude"] | None,
    Option(
        metavar="auto|allow|exclude",
        help="Whether a list may include products already bought.",
        show_default="auto",
    ),
]
OutputFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also write the lists to a .csv, .parquet or .jsonl file."),
]


class SafetyCheck(StrEnum):
    """The checks of the `accept_*` settings. Typer needs an enum for a repeatable choice."""

    CHANGES = "changes"
    LOST_STATUS = "lost-status"
    LOST_CONSENT = "lost-consent"


AcceptedChecks = Annotated[
    list[SafetyCheck] | None,
    Option(
        metavar="changes|lost-status|lost-consent",
        help="Override a safety check, for this run only.",
    ),
]


def get_check_names(checks: list[SafetyCheck] | None) -> Any:
    return [check.value for check in checks] if checks else None


def to_date(timestamp: datetime | None) -> date | None:
    return timestamp.date() if timestamp else None
