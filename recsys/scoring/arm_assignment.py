"""Assign customers to the arms of an experiment."""

import hashlib

import numpy as np
import pandas as pd

from recsys.core.arrays import IntArray
from recsys.core.settings.experiment import Experiment
from recsys.core.workspace.arm_pins import ArmPins
from recsys.data.history.id_lookup import canonicalize_ids


def assign_arms(customers: pd.Index, experiment: Experiment, pins: ArmPins) -> IntArray:
    """Return the int8 index of each customer's arm, which is the same for all aliases of an id."""
    salt = experiment.hash_salt
    keys = canonicalize_ids(pd.Series(customers))
    if salt in pins:
        pinned_ids = pd.Series(pins[salt], dtype="str")
        pinned_by_key = dict(zip(canonicalize_ids(pinned_ids), pinned_ids, strict=True))
        keys = keys.map(pinned_by_key).fillna(keys)
    digests = (hashlib.sha256(f"{salt}:{key}".encode()).digest()[:8] for key in keys)
    quantiles = np.frombuffer(b"".join(digests), ">u8") / 2**64
    arm_boundaries = np.cumsum(experiment.shares)[:-1]
    return np.asarray(np.searchsorted(arm_boundaries, quantiles, "right"), np.int8)
