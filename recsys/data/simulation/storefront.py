"""Continue the bakery's simulation day by day, with customers who react to their lists."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy import special

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.data.simulation.bakery import DEFAULT_END_DATE, Bakery

_POSITION_BIAS_EXPONENT = 0.7  # rank r is examined with probability r ** -0.7
_CLICK_LOGIT_PENALTY = 3.5  # subtracted from the click logit of an examined product
_LIST_VIEWS_PER_VISIT = 3
_DAILY_FATIGUE_DECAY = 0.97  # the share of fatigue that remains after a day
_PREFERENCE_NOISE_STD = 1.5  # of the part of a preference that only clicks reveal


class Storefront:
    """A click simulator. Customers see their list when they visit, and on some other days.

    The share `conversion_rate` of clicks ends in an incremental purchase, whose order id starts
    with `list-`. Each examined impression without a click subtracts `fatigue` from the logit.
    """

    def __init__(
        self,
        bakery: Bakery,
        conversion_rate: float = 0.3,
        fatigue: float = 0.5,
        today: date = DEFAULT_END_DATE,
        seed: int = 0,
    ) -> None:
        self.bakery = bakery
        self.current_date = today
        self.events = bakery.events
        self.conversion_rate = conversion_rate
        self.fatigue = fatigue
        self._rng = np.random.default_rng(seed)
        self._preference_noise = self._rng.normal(
            0, _PREFERENCE_NOISE_STD, (len(bakery.customer_profiles), len(bakery.product_profiles))
        )
        self._accumulated_fatigue = np.zeros_like(self._preference_noise)

    def simulate_day(self, lists: pd.DataFrame) -> pd.DataFrame:
        """Simulate `current_date` with the personal `lists`, advance it, and return its events."""
        day = (self.current_date - self.bakery.start_date).days
        organic_events, visitor_indices = self.bakery.simulate_day(day)
        events = pd.concat(
            [organic_events, *self._generate_list_events(lists, visitor_indices, day)],
            ignore_index=True,
        )
        self.events = pd.concat([self.events, events], ignore_index=True)
        self.current_date += timedelta(1)
        return events

    def _generate_list_events(
        self, lists: pd.DataFrame, visitor_indices: IntArray, day: int
    ) -> list[pd.DataFrame]:
        customers = self.bakery.customer_profiles
        products = self.bakery.product_profiles
        has_list_view = (
            self._rng.random(len(customers))
            < _LIST_VIEWS_PER_VISIT * customers.visit_rate.to_numpy()
        )
        has_list_view[visitor_indices] = True
        rows = lists[lists[c.CUSTOMER_ID].isin(customers.customer_id[has_list_view])]
        impressions = (
            rows[[c.CUSTOMER_ID, c.PRODUCT_ID, c.TRACE_ID]].astype("str").reset_index(drop=True)
        )
        customer_indices = pd.Index(customers.customer_id).get_indexer(impressions[c.CUSTOMER_ID])
        product_indices = pd.Index(products.product_id).get_indexer(impressions[c.PRODUCT_ID])
        is_clicked = self._simulate_clicks(
            customer_indices, product_indices, rows[c.RANK].to_numpy(), day
        )
        is_bought = is_clicked & (self._rng.random(len(impressions)) < self.conversion_rate)
        noon = pd.Timestamp(self.current_date) + pd.Timedelta(hours=12)
        purchases = impressions[is_bought].drop(columns=c.TRACE_ID)
        return [
            impressions.assign(event=c.IMPRESSION, timestamp=noon),
            impressions[is_clicked].assign(event=c.CLICK, timestamp=noon + pd.Timedelta(minutes=1)),
            purchases.assign(
                event="purchase",
                timestamp=noon + pd.Timedelta(minutes=5),
                quantity=1,
                price=products.price.to_numpy()[product_indices[is_bought]],
                order_id=f"list-{day}-" + purchases[c.CUSTOMER_ID],
            ),
        ]

    def _simulate_clicks(
        self, customer_indices: IntArray, product_indices: IntArray, ranks: IntArray, day: int
    ) -> BoolArray:
        """Return a mask of the clicked impressions, and update the accumulated fatigue."""
        self._accumulated_fatigue *= _DAILY_FATIGUE_DECAY
        impression_count = len(customer_indices)
        pairs = (customer_indices, product_indices)
        logits = self.bakery.compute_logits(customer_indices, day)
        logits = logits[np.arange(impression_count), product_indices]
        logits += self._preference_noise[pairs] - self._accumulated_fatigue[pairs]
        is_examined = self._rng.random(impression_count) < ranks**-_POSITION_BIAS_EXPONENT
        click_probabilities = special.expit(logits - _CLICK_LOGIT_PENALTY)
        is_clicked = is_examined & (self._rng.random(impression_count) < click_probabilities)
        self._accumulated_fatigue[pairs] += self.fatigue * is_examined
        self._accumulated_fatigue[customer_indices[is_clicked], product_indices[is_clicked]] = 0
        return np.asarray(is_clicked)
