"""Simulate the bakery's visits, day by day."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.io.atomic_write import write_atomically
from recsys.data.simulation import population

DEFAULT_END_DATE = date(2026, 6, 1)
_VIEWS_PER_VISIT = 4


class Visits(NamedTuple):
    """Simulated visits. Each array has one row for each visit."""

    day_indices: IntArray
    customer_indices: IntArray
    has_discount_code: BoolArray
    product_indices: IntArray  # shape (visit_count, _VIEWS_PER_VISIT), as are the next two
    is_carted: BoolArray
    is_bought: BoolArray


class Bakery:
    """A simulated shop with `day_count` days of events before `end_date`.

    `customer_profiles` and `product_profiles` include the latent parameters of the simulation.
    `customers` and `products` have only the columns that a shop would export.
    """

    def __init__(
        self,
        customer_count: int = 1000,
        day_count: int = 84,
        seed: int = 0,
        end_date: date = DEFAULT_END_DATE,
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self.start_date = end_date - timedelta(day_count)
        self.product_profiles = population.generate_products(day_count, self._rng)
        self.customer_profiles = population.generate_customers(customer_count, self._rng)
        self._preferences = population.generate_preferences(
            self.customer_profiles, self.product_profiles, self._rng
        )
        self._last_purchase_days = np.full(self._preferences.shape, -np.inf)
        self._purchase_intent = np.zeros(self._preferences.shape)  # from views and abandoned carts
        self._is_in_stock = np.ones(len(self.product_profiles), bool)
        daily_fields = zip(*(self._simulate_visits(day) for day in range(day_count)), strict=True)
        events = pd.concat(self._generate_events(Visits(*map(np.concatenate, daily_fields))))
        self.events = events.sort_values("timestamp", kind="stable", ignore_index=True)
        self.products = self.product_profiles.drop(columns=["appeal", "launch"]).assign(
            stock=40 * self._is_in_stock
        )
        exported_columns = ["customer_id", "age", "household", "diet", "district"]
        self.customers = self.customer_profiles[exported_columns]

    def simulate_day(self, day: int) -> tuple[pd.DataFrame, IntArray]:
        """Simulate the day with index `day`. Return its events and the visitors' indices."""
        visits = self._simulate_visits(day)
        return pd.concat(self._generate_events(visits)), visits.customer_indices

    def write_exports(self, directory: Path) -> None:
        """Write the products and customers files, and each missing daily file under `logs`."""
        files = {"products.csv": self.products, "customers.csv": self.customers}
        for day, events in self.events.groupby(self.events.timestamp.dt.date):
            if not (directory / f"logs/{day}.csv").exists():
                files[f"logs/{day}.csv"] = events
        for name, table in files.items():
            with write_atomically(directory / name) as temporary_path:
                table.to_csv(temporary_path, index=False)

    def _simulate_visits(self, day: int) -> Visits:
        rng = self._rng
        customers = self.customer_profiles
        in_stock_probabilities = np.where(self._is_in_stock, 0.99, 0.2)
        self._is_in_stock = rng.random(len(self.product_profiles)) < in_stock_probabilities
        self._purchase_intent *= 0.9

        is_preferred_day = customers.weekday == (self.start_date + timedelta(day)).weekday()
        visit_probabilities = customers.visit_rate * np.where(is_preferred_day, 3, 0.7)
        customer_indices = np.flatnonzero(rng.random(len(customers)) < visit_probabilities)
        visit_count = len(customer_indices)
        wants_discount = customers.wants_discount.to_numpy()[customer_indices]
        has_code = rng.random(visit_count) < np.where(wants_discount, 0.6, 0.08)

        # Gumbel top-k sampling draws distinct products from the softmax of the logits.
        logits = self.compute_logits(customer_indices, day)
        product_indices = np.argsort(-logits - rng.gumbel(size=logits.shape))[:, :_VIEWS_PER_VISIT]
        is_carted = rng.random(product_indices.shape) < [0.9, 0.6, 0.35, 0.15]
        has_checkout = rng.random(visit_count) < np.where(wants_discount & ~has_code, 0.25, 0.85)
        is_bought = is_carted & has_checkout[:, None]

        row_indices = np.broadcast_to(customer_indices[:, None], product_indices.shape)
        intents = np.where(is_bought, 0, 0.7 + is_carted)
        self._purchase_intent[row_indices, product_indices] = intents
        self._last_purchase_days[row_indices[is_bought], product_indices[is_bought]] = day
        day_indices = np.full(visit_count, day)
        return Visits(
            day_indices, customer_indices, has_code, product_indices, is_carted, is_bought
        )

    def compute_logits(self, customer_indices: IntArray, day: int) -> FloatArray:
        """Return the choice logits on `day`, with shape (len(customer_indices), product_count).

        A purchase lowers a product's logit for five days, and then raises it by a decaying amount.
        """
        days_since_purchase = day - self._last_purchase_days[customer_indices]
        age_days = day - self.product_profiles.launch.to_numpy()
        habit = np.where(days_since_purchase < 5, -1, 1.2 * np.exp(-days_since_purchase / 40))
        is_available = (age_days >= 0) & self._is_in_stock
        novelty = np.where(is_available, 1.2 * np.exp(-np.abs(age_days) / 10), -np.inf)
        logits = self._preferences[customer_indices] + self._purchase_intent[customer_indices]
        return np.asarray(logits + habit + novelty)

    def _generate_events(self, visits: Visits) -> Iterator[pd.DataFrame]:
        rng = self._rng
        customers = self.customer_profiles.iloc[visits.customer_indices].reset_index(drop=True)
        mean_hours = customers.time_of_day.map(population.MEAN_VISIT_HOURS).to_numpy(float)
        hours = rng.normal(mean_hours, 1.2).clip(0, 23)
        offsets = pd.to_timedelta(visits.day_indices * 86_400 + (hours * 3600).round(), "s")
        arrivals = pd.DataFrame(
            {
                "timestamp": pd.Timestamp(self.start_date) + offsets,
                "customer_id": customers.customer_id.where(rng.random(len(customers)) > 0.05),
            }
        )
        yield from self._generate_browsing_events(
            arrivals, visits.product_indices, visits.is_carted
        )
        # Order ids include the date, so the new days of a later `end_date` reuse no earlier id.
        first_day = self.start_date.toordinal()
        orders = arrivals.assign(
            order_id=[f"{first_day + day}-{index}" for index, day in enumerate(visits.day_indices)],
            discount=pd.Series("FRESH10", arrivals.index).where(visits.has_discount_code),
        )
        yield from self._generate_order_events(orders, visits.product_indices, visits.is_bought)
        yield self._generate_rating_events(arrivals, visits)

    def _generate_browsing_events(
        self, visits: pd.DataFrame, product_indices: IntArray, is_carted: BoolArray
    ) -> Iterator[pd.DataFrame]:
        yield visits[visits.customer_id.notna()].assign(event="login")
        has_search = self._rng.random(len(visits)) < 0.3
        yield _add_minutes(visits[has_search], 1).assign(event="search")
        sections = self.product_profiles.category.to_numpy()[product_indices[:, 0]]
        yield _add_minutes(visits, 2).assign(event="browse", section=sections)
        for slot in range(_VIEWS_PER_VISIT):
            product_ids = self.product_profiles.product_id.to_numpy()[product_indices[:, slot]]
            views = _add_minutes(visits, 3 + 2 * slot).assign(product_id=product_ids)
            yield views.assign(event="view")
            yield _add_minutes(views[is_carted[:, slot]], 1).assign(event="cart")

    def _generate_order_events(
        self, visits: pd.DataFrame, product_indices: IntArray, is_bought: BoolArray
    ) -> Iterator[pd.DataFrame]:
        delay_minutes = 12 + self._rng.integers(20, size=len(visits))
        checkouts = _add_minutes(visits, delay_minutes).assign(event="purchase")
        products = self.product_profiles.iloc[product_indices[is_bought]]
        lines = checkouts.iloc[np.nonzero(is_bought)[0]]
        yield lines.assign(
            product_id=products.product_id.to_numpy(),
            quantity=1 + self._rng.poisson(0.4, len(lines)),
            price=(products.price.to_numpy() * np.where(lines.discount.notna(), 0.9, 1)).round(2),
        )
        yield checkouts[is_bought.sum(axis=1) == 1].assign(
            product_id="DELIVERY", quantity=1, price=2.5
        )

    def _generate_rating_events(self, arrivals: pd.DataFrame, visits: Visits) -> pd.DataFrame:
        is_rated = visits.is_bought & (self._rng.random(visits.is_bought.shape) < 0.1)
        visit_indices = np.nonzero(is_rated)[0]
        product_indices = visits.product_indices[is_rated]
        preferences = self._preferences[visits.customer_indices[visit_indices], product_indices]
        stars = self._rng.normal(2.4 + 0.5 * preferences, 0.6)
        return _add_minutes(arrivals.iloc[visit_indices], 45).assign(
            product_id=self.product_profiles.product_id.to_numpy()[product_indices],
            event="rating",
            rating=stars.round().clip(1, 5),
        )


def write_missing_exports(directory: Path, end: date) -> bool:
    """Export the days before `end` that `directory` lacks. Return True if there were any."""
    has_missing_days = not (directory / f"logs/{end - timedelta(1)}.csv").exists()
    if has_missing_days:
        Bakery(end_date=end).write_exports(directory)
    return has_missing_days


def _add_minutes(events: pd.DataFrame, minutes: int | IntArray) -> pd.DataFrame:
    return events.assign(timestamp=events.timestamp + pd.to_timedelta(minutes, "min"))
