"""Subtract returns from purchases. A return takes effect on its own date."""

from dataclasses import replace

import numpy as np

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.columns import EventKind
from recsys.data.history.events import EventArrays
from recsys.kernels.jit import kernel

_MAX_LOOKBACK_EVENTS = 1000  # bounds the search among all the guests who bought a product


def apply_returns(log: EventArrays) -> EventArrays:
    """Return `log` with returned quantities subtracted, and without fully returned purchases."""
    return_indices = np.flatnonzero(log.kind == EventKind.RETURN)
    if not len(return_indices):
        return log
    quantity = np.array(log.quantity)
    subtract_returned_quantities(
        return_indices, log.customer, log.product, log.kind == EventKind.PURCHASE, quantity
    )
    return replace(log, quantity=quantity).select_rows(quantity > 0)


@kernel
def subtract_returned_quantities(
    return_indices: IntArray,
    customer: IntArray,
    product: IntArray,
    is_purchase: BoolArray,
    quantity: FloatArray,
) -> None:
    """Subtract each return from the latest earlier purchases, modifying `quantity` in place.

    All guests share one index, so a guest's return matches only a purchase of equal quantity.
    """
    for i in return_indices:
        remaining = quantity[i]
        for j in range(i - 1, max(i - _MAX_LOOKBACK_EVENTS, -1), -1):
            if remaining <= 0 or customer[j] != customer[i] or product[j] != product[i]:
                break
            if is_purchase[j] and (customer[j] >= 0 or quantity[j] == remaining):
                subtracted = min(remaining, quantity[j])
                quantity[j] -= subtracted
                remaining -= subtracted
