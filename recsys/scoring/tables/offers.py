"""Predict when each customer is likeliest to buy their top product, and if a discount helps."""

import calendar
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.columns import EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import TIMES_OF_DAY
from recsys.kernels.threads import map_parallel, split_rows
from recsys.recommenders.context_features import CONTEXT_CARDINALITIES
from recsys.recommenders.methods.fm import FMScorer
from recsys.recommenders.registry import fit_configured_method

_BLOCK_CUSTOMER_COUNT = 2000
_MIN_HISTORY_DAYS = 14
_MIN_DISCOUNT_LIFT = 1.5  # relative to the shop-wide probability of a discount
_PRIOR_PURCHASE_COUNT = 5  # the weight of the FM's prediction, in purchases


@dataclass(frozen=True)
class OfferPredictor:
    """A predictor of occasions, which are combinations of weekday, time of day and discount."""

    fm_scorer: FMScorer
    has_times_of_day: bool  # customers' purchases have a time of day
    has_discounts: bool

    @classmethod
    def fit(cls, history: History) -> Self | None:
        """Return None if purchases have no times or discounts, or the log is too short.

        A log under `_MIN_HISTORY_DAYS` lacks two of each weekday, and would only reproduce its own
        days.
        """
        log = history.log
        is_purchase = (log.kind == EventKind.PURCHASE) & (log.customer >= 0)
        has_times_of_day = bool((log.time[is_purchase] % 1).any())
        has_discounts = bool(log.discount[is_purchase].any())
        history_days = (history.last_day - history.first_day).days + 1
        if history_days < _MIN_HISTORY_DAYS or not (has_times_of_day or has_discounts):
            return None
        return cls(fit_configured_method("fm", history), has_times_of_day, has_discounts)

    def predict_best_occasions(
        self, shard: CustomerHistory, customers: IntArray, products: IntArray
    ) -> pd.DataFrame:
        """Return a row for each of `customers`. A column is null if the log has no data for it."""

        def predict_block(rows: IntArray) -> IntArray:
            probabilities = _predict_occasion_probabilities(
                self.fm_scorer, shard.of(customers[rows]), products[rows]
            )
            return _select_best_occasions(probabilities, self.fm_scorer.global_context_shares)

        row_blocks = split_rows(np.arange(len(customers)), _BLOCK_CUSTOMER_COUNT)
        blocks = map_parallel(predict_block, row_blocks)
        weekdays, times, responsive = np.hstack(blocks)
        weekday_names = [name.lower() for name in calendar.day_name]
        columns = {
            "weekday": _decode_labels(weekdays, weekday_names, True),
            "time_of_day": _decode_labels(times, TIMES_OF_DAY, self.has_times_of_day),
            "responds_to_discounts": _decode_labels(responsive, ["no", "yes"], self.has_discounts),
        }
        return pd.DataFrame(columns)


def _predict_occasion_probabilities(
    fm: FMScorer, customers: CustomerHistory, products: IntArray
) -> FloatArray:
    """Return each occasion's probability, for each of `customers` and their product."""
    # The FM has learned odds relative to how common each occasion is.
    pair_vectors = fm.embed(customers) + fm.product_vectors.vectors[products, :-1]
    logits = pair_vectors @ fm.context_vectors.T
    logits += np.log(fm.global_context_shares + 1e-30)
    # The FM sees only a sample of events, so weight the customer's own shares by their count.
    purchase_counts = customers.purchases.sum_by_customer()[:, None].astype(np.float32)
    prior_counts = _PRIOR_PURCHASE_COUNT * special.softmax(logits, axis=1)
    smoothed_counts = prior_counts + purchase_counts * fm.compute_context_shares(customers)
    return np.asarray(smoothed_counts / (_PRIOR_PURCHASE_COUNT + purchase_counts))


def _select_best_occasions(probabilities: FloatArray, global_shares: FloatArray) -> IntArray:
    """Return three rows: the best weekday, the best time of day, and if a discount matters."""
    probabilities = probabilities.reshape(-1, *CONTEXT_CARDINALITIES.values())
    global_shares = global_shares.reshape(*CONTEXT_CARDINALITIES.values())
    responds = (
        probabilities[..., 1].sum(axis=(1, 2)) > _MIN_DISCOUNT_LIFT * global_shares[..., 1].sum()
    )
    best_weekdays = probabilities.sum(axis=(2, 3)).argmax(axis=1)
    best_times = probabilities.sum(axis=(1, 3)).argmax(axis=1)
    return np.array([best_weekdays, best_times, responds])


def _decode_labels(codes: IntArray, names: Sequence[str], is_known: bool) -> pd.Categorical:
    return pd.Categorical.from_codes(np.where(is_known, codes, -1), names)
