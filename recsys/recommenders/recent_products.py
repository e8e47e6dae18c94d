"""Recency weights of a customer's products, as input to the FM.

An event's weight is 1 / (1 + later_event_count / half_life_events). It decays by position and not
by date, so the history of a customer who last visited a year ago weighs as much as a recent one.
Weights are divided by the square root of their sum, so their total grows sublinearly with the
history's length.
"""

from typing import Any

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history.events import EventArrays
from recsys.kernels.jit import kernel

_HALF_LIFE_VISITS = 2  # average-sized visits after which an event's weight halves
_HISTORY_SAMPLE_SIZE = 16  # earlier events sampled per training example
_JITTER_DAYS = 1e-4  # randomizes the order of events with equal times


def compute_half_life_events(events: EventArrays) -> float:
    """Return the number of later events after which an event's weight halves, for this shop."""
    visit_count = int(np.count_nonzero(np.bincount(events.basket)))
    return _HALF_LIFE_VISITS * max(1, len(events)) / max(1, visit_count)


def build_recency_matrix(events: EventArrays, half_life_events: float) -> Any:
    """Build a customer-by-product matrix of recency weight times interest, summed over events."""
    time_order = np.argsort(events.time)
    event_counts = np.diff(events.customer_offsets)
    weights = _compute_recency_weights(
        time_order, events.customer, events.time, event_counts, half_life_events
    )
    return events.to_matrix(weights * events.compute_interest())


def sample_previous_products(
    events: EventArrays, event_indices: IntArray, half_life_events: float, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Sample the customer's earlier products for each of the sorted `event_indices`.

    Return product indices and weights, both of shape (len(event_indices), _HISTORY_SAMPLE_SIZE).
    Their weighted sum approximates the `build_recency_matrix` row at the time of the event.
    """
    columns = events.time, events.product, events.compute_interest()
    return _sample_previous_products(
        events.customer_offsets,
        columns,
        events.customer[event_indices],
        event_indices,
        half_life_events,
        rng,
    )


@kernel
def _compute_recency_weights(
    time_order: IntArray,
    customer_indices: IntArray,
    times: FloatArray,
    event_counts: IntArray,
    half_life_events: float,
) -> FloatArray:
    """Return each event's weight. A customer's simultaneous events share their mean position."""
    later_counts = np.zeros(len(times), np.float32)
    scale = 1 / np.sqrt(half_life_events * np.log1p(event_counts / half_life_events))
    for is_forward in (True, False):
        visited_counts, preceding_counts = np.zeros((2, len(event_counts)), np.int32)
        last_times = np.full(len(event_counts), np.nan)
        for event in time_order if is_forward else time_order[::-1]:
            row = customer_indices[event]
            if times[event] != last_times[row]:
                preceding_counts[row] = visited_counts[row]
                last_times[row] = times[event]
            visited_counts[row] += 1
            preceding_count = preceding_counts[row]
            later_count = event_counts[row] - preceding_count if is_forward else preceding_count
            later_counts[event] += later_count / 2
    weights: FloatArray = scale[customer_indices] / (1 + later_counts / half_life_events)
    return weights.astype(np.float32)


@kernel
def _sample_previous_products(
    customer_offsets: IntArray,
    event_columns: tuple[FloatArray, IntArray, FloatArray],
    customer_indices: IntArray,
    event_indices: IntArray,
    half_life_events: float,
    rng: np.random.Generator,
) -> tuple[IntArray, FloatArray]:
    event_times, event_products, interest = event_columns
    products = np.zeros((len(event_indices), _HISTORY_SAMPLE_SIZE), np.int32)
    weights = np.zeros((len(event_indices), _HISTORY_SAMPLE_SIZE), np.float32)
    order = positions = np.zeros(0, np.int64)
    for row, customer in enumerate(customer_indices):
        start = customer_offsets[customer]
        end = customer_offsets[customer + 1]
        if row == 0 or customer != customer_indices[row - 1]:
            jittered_times = event_times[start:end] + _JITTER_DAYS * rng.random(end - start)
            order = start + np.argsort(jittered_times)
            positions = np.empty_like(order)
            positions[order - start] = np.arange(len(order))
        earlier_count = positions[event_indices[row] - start]
        total_weight = half_life_events * np.log1p(earlier_count / half_life_events)
        # Systematic sampling by weight, from a random start. Cumulative weight is logarithmic.
        growth = np.exp(total_weight / half_life_events / _HISTORY_SAMPLE_SIZE)
        point = growth ** rng.random()
        for slot in range(min(earlier_count, _HISTORY_SAMPLE_SIZE)):
            later_count = slot
            weight = 1 / (1 + (slot + 0.5) / half_life_events)
            if earlier_count > _HISTORY_SAMPLE_SIZE:
                later_count = min(earlier_count - 1, int(half_life_events * (point - 1)))
                weight = total_weight / _HISTORY_SAMPLE_SIZE
                point *= growth
            event = order[earlier_count - 1 - later_count]
            products[row, slot] = event_products[event]
            weights[row, slot] = interest[event] * weight / np.sqrt(total_weight)
    return products, weights
