"""After a failed run, republish the lists with current rules, stock, consent and restrictions."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from recsys.core.columns import KEY_COLUMNS, TableName
from recsys.core.errors import CancelledError, RecsysError
from recsys.core.logs import redact_email_addresses
from recsys.core.run_dates import RunDates
from recsys.core.workspace.run_log import RunLog, RunRecord
from recsys.data.history.loader.join_checks import check_joins
from recsys.flows.ingest import ingest_tables
from recsys.flows.runtime.context import RunContext
from recsys.flows.score import score_and_publish
from recsys.flows.shared_tasks import open_registry, open_store, read_history, record_data_summary
from recsys.operations.rollback import list_files_to_replace
from recsys.outputs.target_checks import check_output_targets
from recsys.scoring.context import compute_eligibility_digest

logger = logging.getLogger(__name__)


@contextmanager
def refresh_on_failure(
    context: RunContext, pending_sources: dict[TableName, list[str]]
) -> Iterator[None]:
    """Refresh the published lists if the block raises a RecsysError, then re-raise it.

    `pending_sources` are the sources that the failure leaves uningested.
    """
    try:
        yield
    except CancelledError:
        raise
    except RecsysError:
        last_run = RunLog(context.workspace).last_publishing_run
        if last_run and last_run.as_of and not context.dates.is_before(last_run.as_of):
            with _warn_on_failure(
                "The published lists may not reflect the current rules, stock or consent"
            ):
                _ingest_attribute_tables(context, pending_sources)
                _refresh_live_lists(context, last_run)
        raise


def _ingest_attribute_tables(context: RunContext, sources: dict[TableName, list[str]]) -> None:
    """Ingest each table separately, so that an invalid one does not block the others."""
    input_settings = context.settings.input.model_copy(update={"sql": None})
    settings = context.settings.model_copy(update={"input": input_settings})
    for table in KEY_COLUMNS:
        if sources.get(table):
            with _warn_on_failure(f"The {table} file was not stored"):
                ingest_tables(replace(context, settings=settings), {table: sources[table]})


def _refresh_live_lists(context: RunContext, last_run: RunRecord) -> None:
    """Rescore as of `last_run` and republish, if the eligibility digest has changed."""
    assert last_run.as_of and last_run.publication
    workspace = context.workspace
    settings = context.settings.model_copy(update=last_run.publication.options)
    dates = RunDates.from_publication(last_run.as_of, context.dates.effective_date)
    context = replace(context, settings=settings, dates=dates)
    store = open_store(context)
    history = read_history(context, dates)
    check_joins(history)
    if compute_eligibility_digest(history) == last_run.publication.eligibility_digest:
        return
    logger.info("Republishing the lists with the current rules, stock and customers")
    context.run_record.as_of = last_run.as_of
    record_data_summary(context, history)
    outputs = list_files_to_replace(
        workspace, RunLog(workspace), last_run.publication.model_version, settings
    )
    check_output_targets(outputs, workspace, settings, store.manifest)
    score_and_publish(context, history, open_registry(context), outputs)


@contextmanager
def _warn_on_failure(consequence: str) -> Iterator[None]:
    try:
        yield
    except CancelledError:
        raise
    except RecsysError as error:
        logger.warning(redact_email_addresses(f"{consequence}: {error}"))
