"""Decide whether a nightly run has succeeded."""

from recsys.core.errors import RecsysError
from recsys.core.workspace.run_log import RunRecord


def check_customers_served(
    run_record: RunRecord, *, has_customers: bool, is_file_request: bool, is_deployed: bool
) -> bool:
    """Return True if `run_record` published lists for customers, or the shop has no customers.

    Raise if nothing was published, unless `is_file_request` (the run names a day and an output
    file). If `is_deployed`, also raise if no customer received a list.
    """
    publication = run_record.publication
    if not publication:
        if is_file_request:
            return False
        raise RecsysError(
            f"Nothing was published: there are lists of a day after {run_record.as_of}. "
            "To replace them, start a run with no as-of date; for an earlier day, backfill or "
            "name an output.",
            code="later_lists_exist",
            as_of=run_record.as_of,
        )
    is_served = bool(publication.customer_count) or not has_customers
    if is_deployed and not is_served:
        raise RecsysError("No customer was given a list.", code="no_customer_served")
    return is_served
