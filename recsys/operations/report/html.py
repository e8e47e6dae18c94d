"""Render the report, a self-contained HTML page, from the run log and the lists."""

import logging
import re
import secrets
from collections.abc import Iterator
from datetime import date
from typing import Any

import jinja2

from recsys.core.columns import BASELINES
from recsys.core.errors import CorruptFileError, RecsysError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.logs import warn_once
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog, TrainingRecord
from recsys.operations.explain import ExplanationReader
from recsys.operations.health import get_health_status
from recsys.operations.report.display_names import (
    COMMAND_DISPLAY_NAMES,
    FEATURE_GROUP_DISPLAY_NAMES,
    METHOD_DISPLAY_NAMES,
    REASON_DISPLAY_NAMES,
)
from recsys.operations.report.experiment_tables import build_readout_tables

logger = logging.getLogger(__name__)

_SAMPLE_CUSTOMER_COUNT = 4
_SAMPLE_POOL_SIZE = 40
_SAMPLES_SECTION_PATTERN = re.compile(
    r'<section class="wide" id="samples">.*?</section>', re.DOTALL
)
# In SVG units. They must match the viewBox in page.html.
_PLOT_WIDTH = 100
_PLOT_HEIGHT = 40


def write_report(workspace: Workspace, settings: Settings) -> None:
    """Write the full report. The caller holds the workspace lock, so no run is in progress."""
    samples = _try_read_samples(workspace, settings)
    samples_html = _create_jinja_environment().get_template("samples.html").render(samples=samples)
    _write_page(workspace, settings, RunLog(workspace), samples_html)


def write_brief_report(workspace: Workspace, is_running: bool = False) -> None:
    """Write the report without opening the store or requiring valid settings.

    The existing page's customer samples are preserved only if `is_running`.
    """
    samples_html = _read_samples_html(workspace) if is_running else ""
    settings = Settings.load_valid_keys(workspace.settings_file)
    _write_page(workspace, settings, RunLog(workspace, is_running), samples_html)


def _read_samples_html(workspace: Workspace) -> str:
    if not workspace.report_file.exists():
        return ""
    page = workspace.report_file.read_text("utf-8", "replace")
    return "".join(_SAMPLES_SECTION_PATTERN.findall(page))


def _create_jinja_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("recsys.operations.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


def _write_page(
    workspace: Workspace, settings: Settings, run_log: RunLog, samples_html: str
) -> None:
    if not run_log.runs:
        raise RecsysError(
            "There has been no run to report on.", code="no_runs", path=workspace.run_log_directory
        )
    publishing_run = run_log.last_publishing_run
    publication = publishing_run.publication if publishing_run else None
    training = run_log.find_training(publication.model_version) if publication else None
    results = next((run.online_results for run in run_log.runs if run.online_results), None)
    template = _create_jinja_environment().get_template("page.html")
    page = template.render(
        health=get_health_status(workspace, run_log, settings),
        runs=run_log.runs[:7],
        publishing_run=publishing_run,
        ingest_run=next((run for run in run_log.runs if run.ingest_summary), None),
        champion=run_log.champion,
        training=training,
        trend=_build_trend_plot(run_log),
        readout_tables=build_readout_tables(results) if results else [],
        rollbacks=run_log.rollbacks,
        feature_group_names=FEATURE_GROUP_DISPLAY_NAMES,
        samples_html=samples_html,
        baseline=_find_best_baseline(training),
        personalized_count=_count_personalized_lists(run_log),
        settings=settings,
        method_names=METHOD_DISPLAY_NAMES,
        reason_names=REASON_DISPLAY_NAMES,
        command_names=COMMAND_DISPLAY_NAMES,
        nonce=secrets.token_hex(),
    )
    with write_atomically(workspace.report_file) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _find_best_baseline(training: TrainingRecord | None) -> str | None:
    metrics = training.metrics if training else {}
    scores = {name: metrics[name]["ndcg"] for name in BASELINES if name in metrics}
    return max(scores, key=scores.__getitem__, default=None)


def _count_personalized_lists(run_log: RunLog) -> int:
    """Return the number of customers whose live list does not come from best-sellers."""
    publishing_run = run_log.last_publishing_run
    publication = publishing_run.publication if publishing_run else None
    if not publication:
        return 0
    training = run_log.find_training(publication.model_version)
    champions = (run.champion for run in run_log.runs if run.champion)
    model = training or next(
        (champion for champion in champions if champion.model_version == publication.model_version),
        None,
    )
    if model and model.method == "best_sellers":
        return 0
    return publication.customer_count - publication.best_seller_customer_count


def _build_trend_plot(run_log: RunLog) -> dict[str, Any] | None:
    """Return the template's data for the plot of NDCG over time, or None with under two points.

    It shows live NDCG once that exists for two days, and each training's holdout NDCG before.
    """
    runs = run_log.runs[::-1]
    live_ndcg = {
        day: scores
        for run in runs
        for day, scores in run.live_ndcg.items()
        if "published" in scores
    }
    holdout_ndcg = {
        training.evaluation_start: {
            method: metrics["ndcg"] for method, metrics in training.metrics.items()
        }
        for training in (run.training for run in runs)
        if training and training.evaluation_start
    }
    is_live = len(live_ndcg) > 1
    points: dict[date, dict[str, float]] = live_ndcg if is_live else holdout_ndcg
    if len(points) < 2:
        return None
    days = sorted(points)
    y_max = 1.1 * max(max(scores.values()) for scores in points.values()) or 1
    rollback_days = [rollback.day for rollback in run_log.rollbacks if rollback.day >= days[0]]
    last_day = max(days + rollback_days)

    def format_x(day: date) -> str:
        return f"{(day - days[0]) / (last_day - days[0]) * _PLOT_WIDTH:.2f}"

    def format_polyline(method: str) -> str:
        return " ".join(
            f"{format_x(day)},{(1 - points[day][method] / y_max) * _PLOT_HEIGHT:.2f}"
            for day in days
            if method in points[day]
        )

    methods = ("published" if is_live else "ranker", "buy_again", "best_sellers")
    return {
        "is_live": is_live,
        "first": days[0],
        "last": last_day,
        "rollbacks": list(map(format_x, rollback_days)),
        "top": y_max,
        "lines": {method: format_polyline(method) for method in methods},
    }


def _try_read_samples(workspace: Workspace, settings: Settings) -> list[dict[str, Any]]:
    """Return the customer samples, or none if they are unreadable: the report must not fail."""
    try:
        return list(_iter_customer_samples(workspace, settings))
    except CorruptFileError as error:
        warn_once(logger, str(error))
    except RecsysError:
        pass
    return []


def _iter_customer_samples(workspace: Workspace, settings: Settings) -> Iterator[dict[str, Any]]:
    """Yield sample customers, without their ids, in descending order of history length."""
    reader = ExplanationReader(workspace, settings)
    customer_ids = reader.customer_ids
    pool_ids = customer_ids[:: max(1, len(customer_ids) // _SAMPLE_POOL_SIZE)].to_pylist()
    interactions = reader.read_interactions(pool_ids) if pool_ids else {}
    actions = {
        customer_id: [summary for summary in summaries if summary.is_customer_action]
        for customer_id, summaries in interactions.items()
    }
    active_ids = sorted(
        filter(actions.get, actions), key=lambda customer_id: -len(actions[customer_id])
    )
    step = max(1, len(active_ids) // _SAMPLE_CUSTOMER_COUNT)
    for customer_id in active_ids[::step][:_SAMPLE_CUSTOMER_COUNT]:
        purchases = [summary for summary in actions[customer_id] if summary.event == "purchase"]
        candidates = reader.iter_candidates(reader.read_customer_row(customer_id))
        recommendations = [candidate for candidate in candidates if candidate.rank]
        yield {
            "history": (purchases or actions[customer_id])[:5],
            "bought": len(purchases),
            "listed": recommendations[:5],
        }
