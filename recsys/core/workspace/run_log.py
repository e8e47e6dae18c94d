"""A record of each run, stored as small files so that `status` and the report need no server."""

import json
import logging
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from recsys.core.errors import CorruptFileError, add_error_context
from recsys.core.io.atomic_write import write_atomically
from recsys.core.logs import warn_once
from recsys.core.migrations.workspace_logs import migrate_run_record
from recsys.core.stored_record import StoredRecord
from recsys.core.workspace.experiment_results import OnlineResults
from recsys.core.workspace.paths import Workspace

logger = logging.getLogger(__name__)


class ChampionRecord(StoredRecord):
    model_version: int
    method: str
    as_of: date
    selection_reason: str


class TrainingRecord(StoredRecord):
    """The result of a training, with each method's metrics on the held-out days."""

    model_version: int
    method: str
    promotion_summary: str
    evaluation_start: date | None = None
    horizon_days: int = 0
    customer_count: int = 0
    metrics: dict[str, dict[str, float]] = {}
    list_ndcg: dict[str, float] = {}  # of each personal named list
    candidate_recall: dict[str, float] = {}
    importance_by_group: dict[str, float] = {}


class PublicationRecord(StoredRecord):
    model_version: int
    options: dict[str, Any] = {}  # set by the command; a rollback reuses them
    output_keys: list[str] = []  # output manifest keys of the files that the command named
    workspace_path: str = ""  # at the time of publication
    has_database: bool = False  # whether the shop's database was also a destination
    effective_date: date | None = None
    eligibility_digest: str = ""
    customer_count: int
    best_seller_customer_count: int = 0  # customers in an arm that gets best-sellers
    listed_product_count: int  # products in at least one list
    available_product_count: int
    reason_shares: dict[str, float]  # by reason code


class RollbackRecord(StoredRecord):
    day: date  # of the lists that were replaced
    rolled_back_version: int
    restored_version: int
    promotion_paused_until: date  # no version is promoted before that day

    def __str__(self) -> str:
        return (
            f"Model version {self.rolled_back_version} was rolled back on {self.day}, "
            f"and version {self.restored_version} took its place."
        )


class RunRecord(StoredRecord):
    command: str
    run_id: str | None = None  # Prefect's
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    duration_seconds: float = 0
    state: Literal["running", "finished", "failed", "crashed", "cancelled"] = "running"
    error: str | None = None
    as_of: date | None = None
    ingest_summary: list[str] = []
    warnings: list[str] = []
    data_summary: list[str] = []
    champion: ChampionRecord | None = None
    training: TrainingRecord | None = None
    publication: PublicationRecord | None = None
    ad_hoc_files: list[str] = []  # written with options that differ from the live lists'
    rollback: RollbackRecord | None = None
    drift_score: float | None = None
    online_results: OnlineResults | None = None
    live_ndcg: dict[date, dict[str, float]] = {}  # by the day of the lists, each method's NDCG

    def save(self, workspace: Workspace) -> None:
        path = workspace.run_log_directory / f"{self.started_at:%Y%m%dT%H%M%S.%f}.json"
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.model_dump_json(), encoding="utf-8")


def _read_run_record(file: Path) -> RunRecord | None:
    try:
        fields = migrate_run_record(json.loads(file.read_bytes()))
        with add_error_context(path=file):
            return RunRecord.from_stored(fields)
    except ValueError, LookupError, AttributeError:
        warn_once(logger, str(CorruptFileError(file, "That run is skipped. Delete the file.")))
        return None


class RunLog:
    """The run records, newest first. `is_busy` means that a run is in progress."""

    def __init__(self, workspace: Workspace, is_busy: bool = False) -> None:
        files = sorted(workspace.run_log_directory.glob("[!.]*.json"), reverse=True)
        self.runs = list(filter(None, map(_read_run_record, files)))
        for run in self.runs[int(is_busy) :]:  # only the newest can still be running
            if run.state == "running":
                run.state = "crashed"

    @property
    def champion(self) -> ChampionRecord | None:
        return next((run.champion for run in self.runs if run.champion), None)

    @property
    def last_publishing_run(self) -> RunRecord | None:
        return next((run for run in self.runs if run.publication), None)

    @property
    def published_versions(self) -> list[int]:
        return [run.publication.model_version for run in self.runs if run.publication]

    @property
    def rollbacks(self) -> list[RollbackRecord]:
        return [run.rollback for run in self.runs if run.rollback]

    def find_training(self, model_version: int) -> TrainingRecord | None:
        trainings = (run.training for run in self.runs if run.training)
        return next(
            (training for training in trainings if training.model_version == model_version), None
        )
