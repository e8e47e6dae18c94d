"""Impression discounting: the feature `pair.passed_over` counts a pair's ignored impressions.

Its weight is learned from the response to each impression, not from later purchases like the other
features'. Displayed products are displayed again and so sell, which would mask the effect.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.columns import EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import EventArrays, mark_run_starts
from recsys.data.history.pairs import Pairs, gather_values
from recsys.kernels.jit import kernel

_FEATURE_NAME = "pair.passed_over"
_HALF_LIFE_DAYS = 28
_SAMPLE_IMPRESSION_COUNT = 500_000  # approximate limit for fitting the weight; sampled by customer
_MIN_IMPRESSIONS_PER_CLASS = 50  # with a click or view on the same day, and without


@cached
def fit_impression_discount_weight(history: History) -> float:
    """Return the log-odds decrease (>= 0) per unit of the feature, controlling for rank."""
    if not history.impressions or _FEATURE_NAME.startswith(tuple(history.settings.training.ignore)):
        return 0.0
    stride = 1 + len(history.impressions) // _SAMPLE_IMPRESSION_COUNT
    sample = history.of(np.arange(0, history.shape[0], stride))
    assert sample.impressions is not None
    impressions = sample.impressions
    events = sample.events.interactions
    counts = _count_earlier_impressions(sample, impressions)[0]
    # Purchases are not used as responses, as most of them do not originate from the list.
    browse_events = events.select_rows(events.kind < EventKind.PURCHASE)
    has_response = np.isin(
        _encode_event_keys(sample, impressions), _encode_event_keys(sample, browse_events)
    )
    if min(has_response.sum(), (~has_response).sum()) < _MIN_IMPRESSIONS_PER_CLASS:
        return 0.0
    # An interaction resets the count and also predicts further ones, so it is a confounder.
    controls = [
        _has_no_earlier_event(sample, impressions, control_events)
        for control_events in (events, sample.purchases)
    ]
    rows = np.column_stack([counts, np.log(impressions.quantity), *controls])
    return max(0.0, -float(LogisticRegression().fit(rows, has_response).coef_[0, 0]))


def compute_ignored_impressions(block: CustomerHistory, pairs: Pairs) -> FloatArray:
    """Count each pair's impression days since the last interaction with its variant group.

    A day's weight decays with its age, and is smaller for a lower rank.
    """
    if not (impressions := block.impressions):
        return np.zeros(len(pairs), np.float32)
    counts, next_interaction_day = _count_earlier_impressions(block, impressions)
    totals = (
        (counts + impressions.quantity)
        * impressions.compute_decay(_HALF_LIFE_DAYS)
        * np.isinf(next_interaction_day)
    )
    impression_groups, requested_groups = (
        Pairs(
            product_pairs.row_offsets,
            block.variant_groups.group_indices[product_pairs.products],
            product_pairs.product_count,
        )
        for product_pairs in (impressions.pairs, pairs)
    )
    return gather_values(
        totals[impressions.pair_last_indices],
        requested_groups.find_indices_in(impression_groups),
        0,
    )


def _count_earlier_impressions(
    customers: CustomerHistory, impressions: EventArrays
) -> tuple[FloatArray, FloatArray]:
    """Return, for each impression, the feature's value then and the next interaction's day."""
    impression_keys = _encode_event_keys(customers, impressions)
    interaction_keys = _encode_event_keys(customers, customers.events.interactions)
    interaction_keys = np.append(np.unique(interaction_keys), -1)
    next_keys = interaction_keys[interaction_keys[:-1].searchsorted(impression_keys)]
    next_interaction_day = np.where(
        next_keys >> 16 == impression_keys >> 16, next_keys & 0xFFFF, np.inf
    )
    is_run_start = impressions.is_pair_start | mark_run_starts(next_interaction_day)
    decayed_counts = _compute_decayed_prefix_sums(
        is_run_start, impressions.time, impressions.quantity
    )
    return decayed_counts, next_interaction_day


def _has_no_earlier_event(
    customers: CustomerHistory, impressions: EventArrays, events: EventArrays
) -> BoolArray:
    """Return a mask of the `impressions` whose pair has none of `events` on an earlier day."""
    impression_keys = _encode_event_keys(customers, impressions)
    event_keys = np.append(np.unique(_encode_event_keys(customers, events)), -1)
    return np.asarray(
        event_keys[event_keys[:-1].searchsorted(impression_keys) - 1] >> 16 != impression_keys >> 16
    )


def _encode_event_keys(customers: CustomerHistory, events: EventArrays) -> IntArray:
    """Pack each event's customer, variant group and day (the low 16 bits) into an int64."""
    group_indices = customers.variant_groups.group_indices[events.product]
    pair_keys = events.customer.astype(np.int64) * events.shape[1] + group_indices
    return np.asarray(pair_keys << 16 | events.time.astype(np.int64))


@kernel
def _compute_decayed_prefix_sums(
    is_run_start: BoolArray, time: FloatArray, weights: FloatArray
) -> FloatArray:
    sums = np.zeros(len(time), np.float32)
    for i in range(1, len(time)):
        if not is_run_start[i]:
            decay = 2 ** ((time[i - 1] - time[i]) / _HALF_LIFE_DAYS)
            sums[i] = (sums[i - 1] + weights[i - 1]) * decay
    return sums
