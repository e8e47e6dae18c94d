import hashlib
import sqlite3
from contextlib import closing
from datetime import date

import pandas as pd

from recsys.core.settings.schema import Settings
from recsys.core.workspace.arm_pins import load_arm_pins, save_arm_pins
from recsys.core.workspace.paths import Workspace
from recsys.scoring.arm_assignment import assign_arms

SETTINGS = Settings(holdout={"share": 0.5, "since": date(2024, 1, 1)})
EXPERIMENT = SETTINGS.holdout.to_experiment()
MIXED_CASE_IDS = pd.Index([f"User{number}@Example.com" for number in range(40)])


def compute_released_arms(customer_ids):
    """Return the arms as the last release assigned them, by the raw id."""
    texts = [f"{EXPERIMENT.hash_salt}:{customer_id}" for customer_id in customer_ids]
    return [hashlib.sha256(text.encode()).digest()[0] // 128 for text in texts]


def test_arm_ignores_email_case():
    arms = assign_arms(MIXED_CASE_IDS, EXPERIMENT, {}).tolist()
    assert arms == assign_arms(MIXED_CASE_IDS.str.lower(), EXPERIMENT, {}).tolist()
    assert set(arms) == {0, 1}


def test_running_experiment_keeps_released_arms(tmp_path):
    workspace = Workspace(tmp_path)
    with closing(sqlite3.connect(workspace.lists_file)) as connection:
        pd.DataFrame({"customer_id": MIXED_CASE_IDS}).to_sql("spellings", connection)
    save_arm_pins(workspace, load_arm_pins(workspace, SETTINGS))
    workspace.lists_file.unlink()

    pins = load_arm_pins(workspace, SETTINGS)
    arms = assign_arms(MIXED_CASE_IDS.str.upper(), EXPERIMENT, pins).tolist()
    assert arms == compute_released_arms(MIXED_CASE_IDS)
    assert arms != compute_released_arms(MIXED_CASE_IDS.str.lower())
