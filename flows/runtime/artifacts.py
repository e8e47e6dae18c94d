"""Create the artifacts of a run in the Prefect UI. They never contain customer ids."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import pandas as pd
from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from prefect.client.schemas.sorting import ArtifactSort

from recsys.core import columns as c
from recsys.core.logs import redact_email_addresses
from recsys.core.workspace.run_log import TrainingRecord
from recsys.data.history import History
from recsys.data.ingest.source_versions import VERSION_TABLE_CAPTION, VERSION_TABLE_HEADER
from recsys.data.ingest.summary import IngestSummary
from recsys.scoring.tables.recommendation_set import RecommendationSet

_SAMPLE_CUSTOMER_COUNT = 3
_SAMPLE_LIST_LENGTH = 5
_MLFLOW_LINK_ARTIFACT_KEYS = ["comparison", "gate-verdict", "mlflow"]
_PAGE_SIZE = 200  # the API's maximum


def create_ingest_artifact(summary: IngestSummary) -> None:
    rows = []
    for table, counts in summary.counts.items():
        row_counts = counts.read, counts.stored, counts.quarantined, counts.skipped
        rows.append(
            (table, *(f"{row_count:,}" for row_count in row_counts), counts.format_skip_reasons())
        )
    paragraphs = [
        *map(_escape_markdown, summary.notes),
        *(f"**Warning:** {_escape_markdown(str(warning))}" for warning in summary.warnings),
    ]
    header = ("Table", "Read", "Stored", "Quarantined", "Skipped", "Skip reasons")
    _create_artifact(
        "data-checks",
        "Ingested rows by table",
        _format_markdown_table(header, rows),
        *paragraphs,
    )


def create_failed_checks_artifact(error: Exception, quarantine_path: Path | None = None) -> None:
    """Show `error` and `quarantine_path`, but not the file itself, which holds customer data."""
    quarantine_note = ""
    if quarantine_path:
        quarantine_note = f"**Quarantine file:** {_escape_markdown(str(quarantine_path))}"
    message = _escape_markdown(str(error))
    _create_artifact("failed-checks", "Validation errors", message, quarantine_note)


def create_mlflow_links_artifact(links: dict[str, str]) -> None:
    link_list = "\n".join(f"- [{name}]({url})" for name, url in links.items())
    _create_artifact("mlflow", "In MLflow", link_list)


def create_report_link_artifact(url: str) -> None:
    _create_artifact(
        "report", "The report", f"[Open the report](<{url}>), which is at {_escape_markdown(url)}"
    )


def update_mlflow_links(address: str) -> None:
    """Point earlier runs' links to a local MLflow server at `address`."""
    artifact_filter = ArtifactFilter(key=ArtifactFilterKey(any_=_MLFLOW_LINK_ARTIFACT_KEYS))
    with get_client(sync_client=True) as client:
        for offset in count(0, _PAGE_SIZE):
            page = client.read_artifacts(
                artifact_filter=artifact_filter,
                sort=ArtifactSort.ID_DESC,
                limit=_PAGE_SIZE,
                offset=offset,
            )
            for artifact in page:
                text = re.sub(
                    r"(?<=\]\()http://127\.0\.0\.1:\d+(?=/#/)", address, str(artifact.data)
                )
                if text != artifact.data:
                    client.update_artifact(artifact.id, ArtifactUpdate(data=text))
            if len(page) < _PAGE_SIZE:
                return


def create_comparison_artifact(summary: str, leaderboard: pd.DataFrame, run_url: str) -> None:
    rows = [
        (row.method, f"{row.ndcg:.4f}", f"{row.hit_rate:.0%}", f"{row.seconds:.1f}")
        for row in leaderboard[leaderboard.group == "all"].itertuples()
    ]
    _create_artifact(
        "comparison",
        "Method comparison",
        _escape_markdown(summary),
        _format_markdown_table(("Method", "Accuracy (NDCG)", "Buyers with a hit", "Seconds"), rows),
        f"[Open this comparison in MLflow]({run_url})",
    )


def create_sources_artifact(rows: list[tuple[str, ...]]) -> None:
    _create_artifact(
        "sources",
        "Source versions",
        _format_markdown_table(VERSION_TABLE_HEADER, rows),
        VERSION_TABLE_CAPTION,
    )


def create_training_artifacts(training_record: TrainingRecord, run_url: str) -> None:
    scores = [
        (name, *(f"{metrics[key]:.3f}" for key in ("ndcg", "hit_rate", "coverage")))
        for name, metrics in training_record.metrics.items()
    ]
    _create_artifact(
        "gate-verdict",
        f"Promotion decision for version {training_record.model_version}",
        _escape_markdown(training_record.promotion_summary),
        _format_markdown_table(("Method", "NDCG", "Buyers with a hit", "Coverage"), scores),
        f"[Open this training in MLflow]({run_url})",
    )
    shares = [(name, f"{share:.0%}") for name, share in training_record.candidate_recall.items()]
    title = "Candidate recall: the share of purchases among the candidates"
    _create_artifact("candidate-recall", title, _format_markdown_table(("Source", "Share"), shares))


def create_sample_lists_artifact(recommendations: RecommendationSet, history: History) -> None:
    """Show the top of a few customers' main lists, with the customers numbered from 1."""
    lists = next(recommendations.iter_chunks(c.MAIN_LIST))
    starts = lists.index[lists[c.RANK] == 1]
    names = history.product_names.set_axis(history.products).dropna()
    rows = []
    stride = 1 + len(starts) // _SAMPLE_CUSTOMER_COUNT
    for customer_number, start in enumerate(starts[::stride], 1):
        top_rows = lists[start : start + _SAMPLE_LIST_LENGTH]
        customer_rows = top_rows[top_rows[c.CUSTOMER_ID] == top_rows[c.CUSTOMER_ID].iloc[0]]
        rows += [
            (
                str(customer_number),
                str(row.rank),
                names.get(row.product_id, row.product_id),
                row.reason,
            )
            for row in customer_rows.itertuples()
        ]
    header = ("Customer", "Rank", "Product", "Reason")
    _create_artifact(
        "sample-lists",
        f"Sample lists for {recommendations.as_of}",
        _format_markdown_table(header, rows),
    )


def _create_artifact(key: str, title: str, *paragraphs: str) -> None:
    create_markdown_artifact("\n\n".join([f"### {title}", *paragraphs]), key, title)


def _format_markdown_table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ["---"] * len(header), *(map(_escape_markdown, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape_markdown(text: str) -> str:
    """Redact e-mail addresses, and escape Markdown and HTML syntax as character references."""
    return re.sub(r"[^\w ,%']|_", lambda match: f"&#{ord(match[0])};", redact_email_addresses(text))
