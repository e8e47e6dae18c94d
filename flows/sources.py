"""List the store's source versions, and withdraw one."""

import logging
from pathlib import Path

from recsys.core.settings.schema import Settings
from recsys.data.ingest import withdrawal
from recsys.data.ingest.source_versions import format_version_rows
from recsys.data.ingest.store_loader import open_store
from recsys.flows.runtime.artifacts import create_sources_artifact
from recsys.flows.runtime.context import RunContext, find_workspace, open_run
from recsys.flows.runtime.decorators import define_flow, define_task

logger = logging.getLogger(__name__)


@define_flow
def sources(workspace: Path) -> None:
    """List each version of each source, on the run's Artifacts tab."""
    resolved_workspace = find_workspace(workspace)
    store = open_store(resolved_workspace, Settings.load(resolved_workspace.settings_file))
    create_sources_artifact(format_version_rows(store))


@define_flow
def withdraw(workspace: Path, source: str, undo: bool = False) -> None:
    """Withdraw a source version from the store, as if it had never been ingested."""
    with open_run(workspace, None) as context:
        withdraw_source(context, source, undo)


@define_task("Withdraw a source version")
def withdraw_source(context: RunContext, source: str, undo: bool) -> None:
    message = withdrawal.withdraw_version(context.workspace, context.settings, source, undo)
    context.run_record.ingest_summary = [message]
    logger.info(message)
    create_sources_artifact(format_version_rows(open_store(context.workspace, context.settings)))
