"""Delete expired workspace files. Events and snapshots are never deleted."""

from datetime import UTC, date, datetime, timedelta

from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace

_MAX_RUN_LOG_ENTRIES = 400


def get_model_cutoff(as_of: date, settings: Settings) -> date:
    """Return the day before which model versions expire."""
    return as_of - timedelta(settings.retention_days)


def delete_expired_files(workspace: Workspace, as_of: date, settings: Settings) -> None:
    """Delete files older than `retention_days`, unless the horizon or a rotation needs them."""
    retention_days = max(settings.retention_days, settings.horizon_days + 1)
    rotation_days = [definition.not_again_for_days or 0 for definition in settings.lists.values()]
    monitoring_cutoff = str(as_of - timedelta(retention_days))
    rotation_cutoff = str(as_of - timedelta(max([retention_days, *rotation_days])))
    quarantine_cutoff = f"{datetime.now(UTC) - timedelta(retention_days):%Y%m%d}"
    expired_paths = [
        *(
            path
            for path in workspace.monitoring_directory.glob("[!.]*")
            if path.stem < monitoring_cutoff
        ),
        *(
            path
            for path in workspace.rotation_directory.glob("*/[!.]*")
            if path.stem < rotation_cutoff
        ),
        *(
            path
            for path in workspace.quarantine_directory.glob("[0-9]*T*.csv")
            if path.name < quarantine_cutoff
        ),
        *sorted(workspace.run_log_directory.glob("[!.]*.json"))[:-_MAX_RUN_LOG_ENTRIES],
        # Temporary files that a killed run left behind.
        *workspace.run_log_directory.glob(".*.draft"),
        *workspace.monitoring_directory.glob(".*.draft"),
    ]
    for expired_path in expired_paths:
        expired_path.unlink()
