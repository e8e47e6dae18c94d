"""Tables for the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from recsys.core.text import format_count

if TYPE_CHECKING:
    import pandas as pd

    from recsys.core.workspace.run_log import TrainingRecord

_METRIC_HEADERS = {
    "ndcg": "NDCG",
    "repeat_ndcg": "repeat",
    "first_ndcg": "first",
    "recall": "recall",
    "map": "MAP",
    "hit_rate": "hit rate",
    "coverage": "coverage",
    "overlap": "overlap",
}
_COLUMN_DESCRIPTIONS = {
    "NDCG": "accuracy, which is 1 if a list starts with exactly the products then bought",
    "repeat": "NDCG on products bought before",
    "first": "NDCG on first purchases",
    "recall": "the share of a buyer's purchases that were in their list",
    "MAP": "mean average precision, another measure of accuracy",
    "hit rate": "the share of buyers who bought from their list",
    "coverage": "the share of products that appear in these buyers' lists",
    "overlap": "the share of a list that also appears in another customer's list",
    "95% from the best": "confidence interval of the NDCG gap; if it includes 0, it may be chance",
    "seconds": "time to fit and score, for one window",
}


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    # Values from the shop's data must not be interpreted as markup.
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def print_column_descriptions(header: Iterable[str]) -> None:
    described_columns = (name for name in header if name in _COLUMN_DESCRIPTIONS)
    print("\n".join(f"  {name}: {_COLUMN_DESCRIPTIONS[name]}" for name in described_columns))


def print_aligned_rows(rows: list[tuple[str, ...]]) -> None:
    """Print each row on one line whatever the terminal's width, so that paths are not wrapped."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def print_training_metrics(training: TrainingRecord | None) -> None:
    """Print each method's holdout metrics by descending NDCG, if `training` has any."""
    if not training or not training.metrics:
        return
    ranked_methods = sorted(training.metrics.items(), key=lambda item: -item[1]["ndcg"])
    rows = [
        [method, *(f"{metrics[name]:.3f}" if name in metrics else "" for name in _METRIC_HEADERS)]
        for method, metrics in ranked_methods
    ]
    title = (
        f"On {format_count(training.horizon_days, 'held-out day')} "
        f"from {training.evaluation_start} ({format_count(training.customer_count, 'buyer')})"
    )
    print_table(title, ["method", *_METRIC_HEADERS.values()], rows)
    print_column_descriptions(_METRIC_HEADERS.values())
    print("  The ranker is the full model; fm is its factorization machine alone.")


def print_leaderboard(leaderboard: pd.DataFrame) -> None:
    """Print a table of methods for each customer group. Each group's first row is its best."""
    titles = {
        "all": "All buyers",
        "cold": "Buyers with no earlier purchase",
        "returning": "Returning buyers",
    }
    header = ["method", "NDCG", "95% from the best", "recall", "hit rate", "seconds"]
    for group, table in leaderboard.groupby("group", sort=False):
        rows = [
            [
                row.method,
                f"{row.ndcg:.4f}",
                f"{row.gap_low:+.4f} to {row.gap_high:+.4f}" if row_index else "best",
                f"{row.recall:.3f}",
                f"{row.hit_rate:.3f}",
                f"{row.seconds:.1f}",
            ]
            for row_index, row in enumerate(table.itertuples())
        ]
        print_table(f"{titles[group]} ({table.customers.iloc[0]:,})", header, rows)
    print_column_descriptions(header)
