"""A simulated shop for timing only: skewed popularity, preferences, repeats, 30 attributes.

The order of the random draws determines the data, so changing it changes every timing's input.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator
from tables import Tables

END_TIMESTAMP = pd.Timestamp("2026-07-01")
DAY_COUNT = 180
AISLE_COUNT = 50
EVENTS_PER_CUSTOMER = 50
EVENT_SHARES = {"view": 0.7, "cart": 0.1, "purchase": 0.2}


def simulate_shop(
    customer_count: int = 100_000,
    product_count: int = 10_000,
    events_per_customer: int = EVENTS_PER_CUSTOMER,
) -> Tables:
    rng = np.random.default_rng(0)
    customer_indices = draw_customers(rng, customer_count, events_per_customer)
    preferred_aisles = rng.integers(AISLE_COUNT, size=(customer_count, 3))
    product_indices = draw_products(rng, customer_indices, preferred_aisles, product_count)
    product_indices = add_repeats(rng, customer_indices, product_indices)
    catalogue = draw_catalogue(rng, product_count)
    customer_ids = pd.Index([f"c{index}" for index in range(customer_count)])
    seconds_ago = rng.integers(1, DAY_COUNT * 86_400, len(customer_indices))
    event_codes = rng.choice(
        len(EVENT_SHARES), len(customer_indices), p=list(EVENT_SHARES.values())
    )
    events = pd.DataFrame(
        {
            "timestamp": END_TIMESTAMP - pd.to_timedelta(seconds_ago, unit="s"),
            "customer_id": pd.Categorical.from_codes(customer_indices, customer_ids),
            "product_id": pd.Categorical.from_codes(product_indices, catalogue.product_id.tolist()),
            "event": pd.Categorical.from_codes(event_codes, list(EVENT_SHARES)),
            "price": catalogue.price.to_numpy()[product_indices],
        }
    )
    attributes = draw_attributes(rng, customer_ids, preferred_aisles)
    return Tables(events.sort_values("timestamp"), catalogue, attributes)


def draw_customers(rng: Generator, customer_count: int, events_per_customer: int) -> np.ndarray:
    """Draw the customer index of each event, sorted. Every customer has at least one event."""
    activity = rng.lognormal(0, 1, customer_count)
    event_counts = 1 + rng.poisson(activity / activity.mean() * (events_per_customer - 1))
    return np.repeat(np.arange(customer_count), event_counts)


def draw_products(
    rng: Generator, customer_indices: np.ndarray, preferred_aisles: np.ndarray, product_count: int
) -> np.ndarray:
    """Draw each event's product: mostly from a preferred aisle, and by Zipf's law within it."""
    event_count = len(customer_indices)
    is_preferred = rng.random(event_count) < 0.8
    preferred_aisle = preferred_aisles[customer_indices, rng.integers(3, size=event_count)]
    aisle = np.where(is_preferred, preferred_aisle, rng.integers(AISLE_COUNT, size=event_count))
    rank = ((product_count // AISLE_COUNT + 1) ** rng.random(event_count)).astype(int) - 1
    return rank * AISLE_COUNT + aisle


def add_repeats(
    rng: Generator, customer_indices: np.ndarray, product_indices: np.ndarray
) -> np.ndarray:
    """Replace a quarter of the products with one of the customer's first four."""
    event_count = len(customer_indices)
    is_repeat = rng.random(event_count) < 0.25
    first_event_indices = np.searchsorted(customer_indices, customer_indices)
    repeated_indices = first_event_indices + rng.integers(4, size=event_count)
    return np.where(
        is_repeat,
        product_indices[np.minimum(repeated_indices, event_count - 1)],
        product_indices,
    )


def draw_catalogue(rng: Generator, product_count: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "product_id": [f"p{index}" for index in range(product_count)],
            "category": [f"aisle {index % AISLE_COUNT}" for index in range(product_count)],
            "price": rng.lognormal(2, 0.8, product_count).round(2),
        }
    )


def draw_attributes(
    rng: Generator, customer_ids: pd.Index, preferred_aisles: np.ndarray
) -> pd.DataFrame:
    """Draw one attribute that follows `preferred_aisles`, and 29 that are noise."""
    columns = {
        "customer_id": customer_ids,
        "segment": [f"s{index}" for index in preferred_aisles[:, 0] // 5],
    }
    columns |= {
        f"group_{index}": rng.choice(list("abcdefgh"), len(customer_ids)) for index in range(14)
    }
    columns |= {
        f"measure_{index}": rng.normal(size=len(customer_ids)).round(3) for index in range(15)
    }
    return pd.DataFrame(columns)
