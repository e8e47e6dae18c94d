"""Schedule the deployments of prefect.yaml, and serve them without a work pool."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from prefect import serve
from prefect.deployments.runner import RunnerDeployment
from prefect.flows import load_flow_from_entrypoint
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace

# The weekly training starts after that day's nightly run.
_DEFAULT_CRONS = {"nightly": "0 3 * * *", "weekly-training": "0 5 * * 0"}


def build_schedules(settings: Settings) -> dict[str, Schedule]:
    """Return the schedules by deployment name, omitting those that `settings` disable."""
    schedules: dict[str, Schedule] = {}
    for name, cron in (_DEFAULT_CRONS | settings.schedule).items():
        if not cron:
            continue
        try:
            schedules[name] = Cron(cron, timezone=settings.time_zone.key)
        except ValueError as error:
            raise SettingsError(
                f"Bad setting. schedule.{name}: {error}",
                code="invalid_cron",
                setting=f"schedule.{name}",
            ) from None
    return schedules


def schedules_for_deploy(workspace: str) -> dict[str, Any]:
    """Return the time zone and schedules for the build step of prefect.yaml.

    That file cannot omit a schedule, so a disabled one is returned as inactive.
    """
    settings = Settings.load(Workspace(Path(workspace)).settings_file)
    schedules = build_schedules(settings)
    return {"zone": settings.time_zone.key} | {
        name: {
            "cron": schedules[name].cron if name in schedules else cron,
            "active": name in schedules,
        }
        for name, cron in _DEFAULT_CRONS.items()
    }


def build_deployments(workspace: Workspace, settings: Settings) -> list[RunnerDeployment]:
    """Build the deployments of prefect.yaml for `workspace`, scheduled by `settings`."""
    config = yaml.safe_load((files("recsys.deployments") / "prefect.yaml").read_bytes())
    schedules = build_schedules(settings)
    return [
        RunnerDeployment.from_flow(
            load_flow_from_entrypoint(deployment["entrypoint"]),
            deployment["name"],
            schedules=[schedules[deployment["name"]]] if deployment["name"] in schedules else [],
            paused=False,
            parameters={"workspace": str(workspace.root)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for deployment in config["deployments"]
    ]


def serve_until_stopped(deployments: list[RunnerDeployment]) -> None:
    """Serve `deployments`. Shutdown pauses no schedule, so a missed run starts on restart."""
    serve(*deployments, limit=1, pause_on_shutdown=False, print_starting_message=False)
