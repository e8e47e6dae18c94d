"""An event's context: its weekday, its time of day, and whether it had a discount."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history.events import EventArrays

CONTEXT_CARDINALITIES = {"weekday": 7, "time_of_day": 4, "discount": 2}
CONTEXT_COUNT = math.prod(CONTEXT_CARDINALITIES.values())


def encode_contexts(events: EventArrays) -> IntArray:
    """Return each event's context index, as int32 in `range(CONTEXT_COUNT)`."""
    return np.asarray((events.weekday * 4 + events.time_of_day) * 2 + events.discount, np.int32)


def build_context_features() -> Any:
    """Build a unit-length sparse row per context, with a one-hot feature per component."""
    grid = np.indices([*CONTEXT_CARDINALITIES.values()]).reshape(len(CONTEXT_CARDINALITIES), -1)
    one_hot_blocks = [
        np.eye(cardinality)[codes]
        for cardinality, codes in zip(CONTEXT_CARDINALITIES.values(), grid, strict=True)
    ]
    return sparse.csr_array(
        np.hstack(one_hot_blocks) / np.sqrt(len(one_hot_blocks)), dtype=np.float32
    )


def compute_context_shares(events: EventArrays, half_life: float) -> FloatArray:
    """Return each customer's share of decayed interest per context."""
    weights = events.compute_interest() * events.compute_decay(half_life)
    shape = (events.shape[0], CONTEXT_COUNT)
    csr_arrays = (weights, encode_contexts(events), events.customer_offsets)
    sums = sparse.csr_array(csr_arrays, shape).toarray()
    return np.asarray(sums / (sums.sum(axis=1, keepdims=True) + 1e-20))
