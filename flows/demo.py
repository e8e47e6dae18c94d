"""Extend the demo bakery's simulated logs to the current date, so that runs have fresh data."""

import logging

from recsys.data.simulation import EXPORT_DIRECTORY_NAME
from recsys.data.simulation.bakery import write_missing_exports
from recsys.flows.runtime.context import RunContext
from recsys.flows.runtime.decorators import define_task

logger = logging.getLogger(__name__)


@define_task("Simulate the bakery")
def simulate_bakery(context: RunContext) -> None:
    export_directory = context.workspace.root / EXPORT_DIRECTORY_NAME
    if write_missing_exports(export_directory, context.settings.get_local_date()):
        logger.info("Simulated the bakery's days since the last run")
