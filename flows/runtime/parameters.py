"""Flow parameter types and descriptions, which Prefect's forms display and validate."""

from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import Field

from recsys.core.settings import schema
from recsys.recommenders.registry import METHODS_BY_NAME

# A form shows each member of a union as a tab with its title, so titles say what None means.
_DefaultFromSettings = Annotated[None, Field(title="as in recsys.toml")]
AsOfDate = (
    Annotated[None, Field(title="the day of the run")] | Annotated[date, Field(title="a date")]
)
InputFile = _DefaultFromSettings | Annotated[str, Field(title="a file")]
EventSources = _DefaultFromSettings | Annotated[list[str], Field(title="files")]
MethodSpecs = Annotated[None, Field(title="all")] | Annotated[list[str], Field(title="some")]
OutputFile = Annotated[None, Field(title="no file")] | Annotated[Path, Field(title="a file")]
HorizonDays = _DefaultFromSettings | Annotated[schema.HorizonDays, Field(title="1 to 365")]
TopK = _DefaultFromSettings | Annotated[schema.TopK, Field(title="1 to 500")]
Repeats = (
    _DefaultFromSettings | Annotated[schema.RepeatPolicy, Field(title="auto, allow or exclude")]
)
SafetyChecks = (
    Annotated[None, Field(title="none")] | Annotated[list[schema.SafetyCheck], Field(title="some")]
)
PositiveCount = Annotated[int, Field(ge=1)]

PARAMETER_DESCRIPTIONS = {
    "workspace": "The absolute path of the directory for settings, data, models and lists.",
    "sources": "Event log files, directories or globs.",
    "products": "A file of products and their attributes.",
    "customers": "A file of customers and their attributes.",
    "stock": "A file of each product's stock.",
    "as_of": "Use only data from before this day.",
    "horizon_days": "How many days ahead to predict. Unless recsys.toml sets it, 7.",
    "top_k": "The length of a list. Unless recsys.toml sets it, 10.",
    "repeats": "Whether lists may include purchased products. Unless recsys.toml sets it, auto.",
    "output": "Also write the lists to this .csv, .parquet or .jsonl file.",
    "accept": "The safety checks to override, for this run only.",
    "audiences": "Products to find the best customers for.",
    "start": "The first day to make lists for.",
    "end": "The last day to make lists for.",
    "force": "Also recompute the days that are finished.",
    "source": "A source version's number, or a file for its latest version.",
    "undo": "Restore a withdrawn source version.",
    "methods": f"Any of ranker, {', '.join(METHODS_BY_NAME)}. Add settings as in als:factors=32.",
    "windows": "How many windows to backtest on.",
    "method": "A method, or the ranker's trees.",
    "minutes": "The time limit in minutes. No trial starts after it.",
    "trials": "Stop after this many trials.",
    "adopt": "Save the tuned settings to recsys.toml if they are better.",
}
