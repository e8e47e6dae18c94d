"""Compute lists for past days, without changing the published lists or the champion."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from recsys.core.columns import MAIN_LIST
from recsys.core.run_dates import RunDates
from recsys.core.text import format_count
from recsys.data.history.loader.join_checks import check_joins
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.context import RunContext, open_run
from recsys.flows.runtime.dask import map_task, track_progress
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.shared_tasks import open_store, read_history
from recsys.operations.backfill import (
    BackfillPlan,
    get_backfill_path,
    list_backfill_days,
    plan_backfill,
)
from recsys.operations.registry.versions import UNREGISTERED_VERSION
from recsys.outputs.files import get_sidecar_path, write_list_files
from recsys.outputs.list_checks import check_personal_lists
from recsys.ranking.ranker import Ranker
from recsys.recommenders.base import Recommender
from recsys.scoring.batch_scorer import score_all_customers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BackfillDay:
    as_of: date
    recommender: Recommender


@define_flow
def backfill(
    workspace: Path,
    start: date,
    end: date,
    force: bool = False,
    horizon_days: p.HorizonDays = None,
    top_k: p.TopK = None,
    repeats: p.Repeats = None,
) -> None:
    """Write each past day's lists, from earlier data only, to the `backfill` directory."""
    with open_run(
        workspace, None, horizon_days=horizon_days, top_k=top_k, repeats=repeats
    ) as context:
        store = open_store(context)
        last_valid = store.get_default_as_of()
        first_valid = store.read_earliest_as_of()
        days = list_backfill_days(start, end, first_valid, last_valid)
        plan = plan_backfill(days, context.workspace, context.settings, force)
        context.run_record.as_of = start
        logger.info(f"Backfilling {plan.pending_count:,} of {format_count(len(days), 'day')}")
        if plan.skipped_count:
            logger.info(
                f"Skipping {format_count(plan.skipped_count, 'finished day')}. To recompute "
                "finished days, pass --force, or select `force` in the form"
            )
        if plan.is_sequential and context.settings.dask_scheduler:
            logger.info("A list uses rotation, so days run sequentially and workers only train")
        for line in track_progress(_run_plan(context, plan), plan.pending_count, "Days backfilled"):
            logger.info(line)
        logger.info(f"The lists are in {context.workspace.backfill_directory}")


def _run_plan(context: RunContext, plan: BackfillPlan) -> Iterator[str]:
    """Yield a summary of each day as it finishes."""
    recommenders = map_task(train_period_model, context, plan.pending_days_by_period)
    periods = zip(plan.pending_days_by_period.values(), recommenders, strict=True)
    days = (BackfillDay(as_of, recommender) for period, recommender in periods for as_of in period)
    if plan.is_sequential:
        return (backfill_day(context, day) for day in days)
    return map_task(backfill_day, context, days)


@define_task("Train a period's model", "Train a model as of {start}")
def train_period_model(context: RunContext, start: date) -> Recommender:
    return Ranker().select_recommender(read_history(context, RunDates.from_day(start)))[0]


@define_task("Backfill a day", "Backfill {day.as_of}")
def backfill_day(context: RunContext, day: BackfillDay) -> str:
    workspace = context.workspace
    history = read_history(context, RunDates.from_day(day.as_of))
    check_joins(history)
    recommendations = score_all_customers(
        day.recommender,
        UNREGISTERED_VERSION,
        history,
        lambda name, past_day: get_sidecar_path(get_backfill_path(workspace, past_day), name),
    )
    check_personal_lists(recommendations, workspace, is_live=False)
    write_list_files(recommendations, get_backfill_path(workspace, day.as_of))
    rows_text = format_count(recommendations.count_rows(MAIN_LIST), "recommendation")
    return f"{day.as_of}: {rows_text} from {day.recommender.name}"
