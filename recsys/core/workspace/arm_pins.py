"""Customers whom an experiment assigns by a fixed alias, so that their arms do not change."""

import pandas as pd

from recsys.core.columns import CUSTOMER_ID
from recsys.core.errors import translate_decode_errors
from recsys.core.io.atomic_write import write_atomically
from recsys.core.migrations.arm_pins import read_hashed_aliases
from recsys.core.settings.schema import Settings
from recsys.core.workspace.experiment_log import ExperimentLog
from recsys.core.workspace.paths import Workspace

type ArmPins = dict[str, list[str]]  # experiment salt -> the aliases to hash


def load_arm_pins(workspace: Workspace, settings: Settings) -> ArmPins:
    """Load the saved pins, or else derive them from lists that an earlier release published."""
    if workspace.arm_pins_file.exists():
        with translate_decode_errors(workspace.arm_pins_file, "Delete it, and change the salt."):
            rows = pd.read_parquet(workspace.arm_pins_file)
        return {str(salt): list(group[CUSTOMER_ID]) for salt, group in rows.groupby("salt")}
    salts = [period.experiment.hash_salt for period in ExperimentLog(workspace, settings).periods]
    aliases = read_hashed_aliases(workspace.lists_file) if salts else []
    return dict.fromkeys(salts, aliases) if aliases else {}


def save_arm_pins(workspace: Workspace, pins: ArmPins) -> None:
    """Save `pins` once. Call it before publishing, which replaces the lists they came from."""
    if pins and not workspace.arm_pins_file.exists():
        rows = [(salt, alias) for salt, aliases in pins.items() for alias in aliases]
        with write_atomically(workspace.arm_pins_file) as temporary_path:
            frame = pd.DataFrame(rows, columns=["salt", CUSTOMER_ID])
            frame.to_parquet(temporary_path, index=False)
