"""Recently launched products, ranked by attention per day."""

import numpy as np
from pydantic import PositiveFloat

from recsys.data.history import History
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.cold_start import (
    compute_cold_mask,
    compute_max_launch_age,
    estimate_attention,
)
from recsys.recommenders.scorers import ProductScorer

_AGE_SMOOTHING_DAYS = 3  # added to the age, so that one early view does not give a high rate


class NewProducts(Recommender):
    """Recently launched products, ranked by attention per day.

    Parameters
    ----------
    days : float, default 28
        The number of days after its first event for which a product is new.

    Examples
    --------
    >>> model = recsys.NewProducts(days=14).fit(history)
    """

    group = "product"

    days: PositiveFloat = 28

    def fit_scorer(self, history: History) -> Scorer:
        max_age_days = compute_max_launch_age(history, self.days)
        is_new = (history.first_seen <= max_age_days) | compute_cold_mask(history)
        # Cold products get the mean launch age.
        age_days = np.nan_to_num(history.first_seen, nan=max_age_days / 2)
        attention_rate = estimate_attention(history, self.days) / (age_days + _AGE_SMOOTHING_DAYS)
        return ProductScorer(np.where(is_new, attention_rate, -np.inf))
