"""A simulated shop in which most customers buy twice, and whose product names have themes."""

from functools import cache

import numpy as np
import pandas as pd

from recsys.recommenders import text_encoder

END = pd.Timestamp("2024-06-01")
TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"
_THEMES = ["camping", "baking", "painting", "fishing", "sewing", "cycling", "gardening", "climbing"]
_PRODUCTS_PER_THEME = 40


@cache
def simulate_tables(customer_count=4000):
    """Return the events and the products, which callers must not modify.

    Each customer buys from an even theme, and weeks later from that theme or the next.
    """
    rng = np.random.default_rng(0)
    rows = []
    for customer in range(customer_count):
        first_theme = 2 * rng.integers(len(_THEMES) // 2)
        first_age = rng.uniform(0, 150)
        second_purchase = first_theme + rng.integers(2), first_age - rng.uniform(5, 30)
        for theme, age_days in [(first_theme, first_age), second_purchase]:
            if age_days > 0:
                product_id = f"{_THEMES[theme]}-{rng.integers(_PRODUCTS_PER_THEME)}"
                rows.append((END - pd.Timedelta(days=age_days), f"c{customer}", product_id))
    events = pd.DataFrame(rows, columns=["timestamp", "customer_id", "product_id"])
    ids = pd.Series(
        f"{theme}-{number}" for theme in _THEMES for number in range(_PRODUCTS_PER_THEME)
    )
    products = pd.DataFrame({"product_id": ids, "name": ids.str.replace("-", " kit ")})
    return events.assign(event="purchase"), products


def fetch_text_model_files():
    """Return the path of each file of `TEXT_MODEL` by name, fetched as the product fetches it."""
    return {
        name: text_encoder._resolve_model_file(TEXT_MODEL, name)
        for name in text_encoder._MODEL_FILE_NAMES
    }


def add_unsold_products(products, count=1):
    rows = [(f"unsold-{number}", "baking kit deluxe") for number in range(count)]
    return pd.concat([products, pd.DataFrame(rows, columns=products.columns)], ignore_index=True)


def build_purchase(product_id, age_days=3, customer_id="x"):
    """Return a log with one purchase, `age_days` before `END`."""
    row = {"customer_id": customer_id, "product_id": product_id, "event": "purchase"}
    return pd.DataFrame([row | {"timestamp": END - pd.Timedelta(days=age_days)}])
