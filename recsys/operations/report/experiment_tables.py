"""Format uplift and attribution results as text tables, for the terminal and the report."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from recsys.core.workspace.experiment_results import (
    AttributionResult,
    FunnelCounts,
    OnlineResults,
    TreatmentEffect,
    UpliftResult,
)

_UNKNOWN_CURRENCY = "the log's currency"
_COLUMN_DESCRIPTIONS = [
    "conversion: the share of customers who bought; pp: percentage points of it.",
    "lift: what the arm adds to the control, and that in per cent of the control.",
    "Both are adjusted for each customer's earlier purchases, and the top 1% of spend is capped.",
    "interval: where the true lift lies. All hold together at 95%, however often you look.",
    "none yet: each arm needs 30 expected buyers for that measure, and a sound split.",
    "detectable: the smallest lift that would by now be found four times in five.",
    "verdict: up or down if the arm is clearly better or worse than the control.",
]


@dataclass(frozen=True)
class ReadoutTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def build_readout_tables(results: OnlineResults) -> list[ReadoutTable]:
    tables = _build_uplift_tables(results.uplift) if results.uplift else []
    return tables + ([_build_attribution_table(results.attribution)] if results.attribution else [])


def _build_uplift_tables(uplift: UpliftResult) -> list[ReadoutTable]:
    """Build one table for each metric. The last table's notes describe the columns."""
    title = f"Experiment {uplift.name}, {_format_date_range(uplift.start, uplift.end)}"
    control_arm = next(iter(uplift.arm_sizes))
    arm_sizes = ", ".join(f"{size:,} in {arm}" for arm, size in uplift.arm_sizes.items())
    split_status = (
        "as planned" if uplift.is_sample_ratio_valid else "too far from the shares to trust"
    )
    population_note = f"Customers known before the start: {arm_sizes}, which is {split_status}."
    if not uplift.effects:
        return [
            ReadoutTable(title, [], [], [population_note, "Each arm needs at least two customers."])
        ]
    header = ["arm", "lift", "interval", "detectable", "verdict"]
    tables = []
    for metric_name, group in groupby(uplift.effects, _format_metric_name):
        effects = list(group)
        control_mean = (
            f"{effects[0].control_mean:.2%}"
            if metric_name == "conversion"
            else f"{effects[0].control_mean:,.2f}"
        )
        control_note = (
            f"For each customer, against the control, {control_arm}, which has {control_mean}."
        )
        rows = list(map(_format_effect_row, effects))
        tables.append(ReadoutTable(f"{title}: {metric_name}", header, rows, [control_note]))
    tables[-1].notes.extend([population_note, *_COLUMN_DESCRIPTIONS])
    return tables


def _format_metric_name(effect: TreatmentEffect) -> str:
    is_revenue = effect.metric == "revenue"
    return f"revenue in {effect.currency or _UNKNOWN_CURRENCY}" if is_revenue else effect.metric


def _format_effect_row(effect: TreatmentEffect) -> list[str]:
    scale, unit = (100, " pp") if effect.metric == "conversion" else (1, "")
    relative_lift = (
        f" ({effect.lift / effect.control_mean:+.1%})" if effect.control_mean > 1e-9 else ""
    )
    lift = f"{scale * effect.lift:+,.2f}{unit}{relative_lift}"
    if effect.low is None or effect.high is None or effect.min_detectable_effect is None:
        return [effect.arm, lift, "none yet", "", effect.conclusion]
    interval = f"{scale * effect.low:+,.2f} to {scale * effect.high:+,.2f}{unit}"
    return [
        effect.arm,
        lift,
        interval,
        f"{scale * effect.min_detectable_effect:,.2f}{unit}",
        effect.conclusion,
    ]


def _build_attribution_table(attribution: AttributionResult) -> ReadoutTable:
    rows = []
    for name, list_counts in attribution.lists.items():
        rows.append([name, "all", *_format_counts(list_counts)])
        rows += [
            ["", str(rank), *_format_counts(rank_counts)]
            for rank, rank_counts in list_counts.ranks.items()
        ]
    notes = [
        "Attributed revenue is not caused revenue: many would have bought anyway. "
        "Only an experiment tells what lists add.",
        f"bought and revenue: purchases within {attribution.window_days} days of that person's "
        "last click on the product, after returns, "
        f"in {attribution.currency or _UNKNOWN_CURRENCY}.",
    ]
    if attribution.unconverted_currencies:
        currencies = ", ".join(attribution.unconverted_currencies)
        notes.append(f"Revenue leaves out {currencies}: set [currency.rates].")
    if any(list_counts.clicked > list_counts.shown for list_counts in attribution.lists.values()):
        notes.append("A list with more clicks than impressions has no rate: some were not logged.")
    header = ["list", "rank", "shown", "clicked", "rate", "bought", "revenue"]
    return ReadoutTable(
        f"Shown, clicked and bought, {_format_date_range(attribution.start, attribution.end)}",
        header,
        rows,
        notes,
    )


def _format_counts(counts: FunnelCounts) -> list[str]:
    click_rate = (
        f"{counts.clicked / counts.shown:.1%}"
        if counts.shown and counts.clicked <= counts.shown
        else ""
    )
    return [
        f"{counts.shown:,}",
        f"{counts.clicked:,}",
        click_rate,
        f"{counts.bought:,}",
        f"{counts.revenue:,.2f}",
    ]


def _format_date_range(start: date, end: date) -> str:
    return f"{start} to {end - timedelta(1)}"
