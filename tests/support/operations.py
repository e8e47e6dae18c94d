"""Model versions, run records and the health oracle. Imports no MLflow or Prefect."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from recsys.core.workspace.run_log import PublicationRecord, RunLog, RunRecord
from recsys.operations.registry.promotion_gate import PromotionDecision
from recsys.operations.registry.versions import (
    LoggedModelInfo,
    ModelVersionInfo,
    build_version_tags,
)

# The health level after a run of each kind. Runs of other kinds leave it unchanged.
_NIGHTLY_LEVELS = {"good": "good", "failed": "bad", "mistyped": "bad", "killed": "bad"}


def build_tags(history, method="ranker"):
    """Return the tags of a version that was trained on `history` and accepted."""
    logged_model = LoggedModelInfo("run-id", "models:/model-id", method, "A reason.")
    return build_version_tags(
        logged_model, history, history.settings, PromotionDecision(True, "Promoted.")
    )


def build_version(history, number=1, **changes):
    """Return a ranker's version that was trained on `history`, with `changes` to its fields."""
    return replace(
        ModelVersionInfo.from_tags(number, "models:/model-id", build_tags(history)), **changes
    )


def build_publication_record(version=1, customers=2, **fields):
    return PublicationRecord(
        model_version=version,
        customer_count=customers,
        listed_product_count=2,
        available_product_count=2,
        reason_shares={},
        **fields,
    )


def build_run_record(command="nightly", state="finished", **fields):
    return RunRecord(command=command, state=state, **fields)


def save_run_records(workspace, *entries):
    """Save `entries`, oldest first, and return the workspace's RunLog."""
    start = datetime.now(UTC)
    for index, run_record in enumerate(entries):
        started_at = start + timedelta(seconds=index)
        run_record.model_copy(update={"started_at": started_at}).save(workspace)
    return RunLog(workspace)


def get_expected_health(run_kinds):
    """Return the health level after `run_kinds`, oldest first, the first of which is "good"."""
    nightly_kinds = [kind for kind in run_kinds if kind in (*_NIGHTLY_LEVELS, "cancelled")]
    level = next(_NIGHTLY_LEVELS[kind] for kind in reversed(nightly_kinds) if kind != "cancelled")
    return "warning" if level == "good" and nightly_kinds[-1] == "cancelled" else level
