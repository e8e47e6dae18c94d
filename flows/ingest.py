"""Read, validate and store a shop's files."""

import logging
from pathlib import Path

from recsys.core.columns import TableName
from recsys.core.errors import InputError
from recsys.core.settings.schema import build_overrides
from recsys.data.ingest import stages
from recsys.data.ingest.stages import ParsedSources, ValidatedSources
from recsys.data.store.staging import Spool, open_spool
from recsys.data.store.store import Store
from recsys.data.validation.input_rows import SuiteValidator
from recsys.flows.runtime import parameters as p
from recsys.flows.runtime.artifacts import create_failed_checks_artifact, create_ingest_artifact
from recsys.flows.runtime.context import RunContext, open_run
from recsys.flows.runtime.decorators import define_flow, define_task
from recsys.flows.shared_tasks import open_store

logger = logging.getLogger(__name__)


@define_flow
def ingest(
    workspace: Path,
    sources: p.EventSources = None,
    products: p.InputFile = None,
    customers: p.InputFile = None,
    stock: p.InputFile = None,
    as_of: p.AsOfDate = None,
    accept: p.SafetyChecks = None,
) -> None:
    """Read, validate and store logs, products and customers."""
    with open_run(workspace, as_of, input=build_overrides(accept)) as context:
        root = context.workspace.root
        table_sources = context.settings.input.resolve_sources(
            root, sources, products, customers, stock
        )
        if not _has_sources(context, table_sources):
            logger.warning("No source to ingest. Pass one, or set it under [input] in recsys.toml.")
        ingest_tables(context, table_sources)


def ingest_tables(context: RunContext, table_sources: dict[TableName, list[str]]) -> Store:
    """Ingest `table_sources` and any SQL query, and return the store after the commit."""
    store = open_store(context)
    if _has_sources(context, table_sources):
        with open_spool(context.workspace.staging_directory) as spool:
            try:
                validated = validate_sources(
                    store, read_sources(context, store, table_sources, spool)
                )
            except InputError as error:
                create_failed_checks_artifact(error, error.values.get("quarantine_path"))
                raise
            commit_sources(context, store, validated)
    return store


def _has_sources(context: RunContext, table_sources: dict[TableName, list[str]]) -> bool:
    return any(table_sources.values()) or bool(context.settings.input.sql)


@define_task("Read sources")
def read_sources(
    context: RunContext, store: Store, table_sources: dict[TableName, list[str]], spool: Spool
) -> ParsedSources:
    validator = SuiteValidator(context.workspace)
    return stages.read_sources(store, context.workspace, table_sources, validator, spool)


@define_task("Validate sources")
def validate_sources(store: Store, parsed: ParsedSources) -> ValidatedSources:
    return stages.validate_sources(store, parsed)


@define_task("Store sources")
def commit_sources(context: RunContext, store: Store, validated: ValidatedSources) -> None:
    summary = stages.commit_sources(store, validated, context.dates.data_cutoff)
    context.run_record.ingest_summary = summary.format_report_lines()
    for line in summary.format_log_lines():
        logger.info(line)
    for warning in summary.warnings:
        logger.warning(str(warning))
    create_ingest_artifact(summary)
