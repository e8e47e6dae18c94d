"""Describe what a run has changed since the previous publication."""

from recsys.core.text import format_count
from recsys.core.workspace.run_log import PublicationRecord, RunLog, RunRecord


def describe_changes(run: RunRecord, run_log: RunLog, churn: float | None) -> str | None:
    """Return one line about the lists of `run`, or None if they are the first.

    `churn` is the share of listed products that the customer's list of an earlier day lacked.
    """
    earlier_runs = (earlier for earlier in run_log.runs if earlier.started_at < run.started_at)
    previous_run = next((earlier for earlier in earlier_runs if earlier.publication), None)
    if not (run.publication and previous_run and previous_run.publication):
        return None
    changes = _list_changes(previous_run.publication, run.publication)
    if churn is not None and previous_run.as_of != run.as_of:
        changes.append(f"{churn:.0%} of the recommendations are new")
    return f"Changes since the lists of {previous_run.as_of}: {'; '.join(changes)}"


def _list_changes(previous: PublicationRecord, current: PublicationRecord) -> list[str]:
    model_change = f"model version {previous.model_version} to {current.model_version}"
    changes = [model_change if previous.model_version != current.model_version else "same model"]
    if previous.eligibility_digest != current.eligibility_digest:
        changes.append("new data or rules")
    differences = {
        "customer": current.customer_count - previous.customer_count,
        "available product": current.available_product_count - previous.available_product_count,
    }
    for noun, difference in differences.items():
        if difference:
            direction = "more" if difference > 0 else "fewer"
            changes.append(format_count(abs(difference), f"{direction} {noun}"))
    return changes
