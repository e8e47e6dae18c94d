"""Generate the simulated bakery's products, customers and latent preferences."""

import numpy as np
import pandas as pd

from recsys.core.arrays import FloatArray

# By category: the median price, the product kinds and the flavours.
_CATEGORY_SPECS = {
    "bread": (3.8, "loaf, baguette, rolls", "Rye, Sourdough, Spelt, Seeded, Olive, Walnut"),
    "pastry": (2.4, "croissant, Danish, turnover", "Almond, Apple, Chocolate, Cherry, Cinnamon"),
    "cake": (14.0, "cake, tart, cheesecake", "Lemon, Carrot, Chocolate, Raspberry, Hazelnut"),
    "biscuit": (4.5, "cookies, shortbread, biscotti", "Oat, Ginger, Almond, Vanilla"),
    "savoury": (4.2, "quiche, pie, focaccia", "Spinach, Mushroom, Leek, Tomato"),
    "drink": (3.0, "coffee, tea", "Breakfast, Spiced, Iced, Vanilla"),
}
# The ground-truth feature interaction: each household type prefers one category.
PREFERRED_CATEGORIES = {
    "single": "pastry",
    "couple": "bread",
    "family": "cake",
    "office": "savoury",
}
MEAN_VISIT_HOURS = {"morning": 8, "afternoon": 14, "evening": 19}


def generate_products(day_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the catalogue, with the latent columns `appeal` and `launch` (a day index)."""
    products = pd.DataFrame(
        [
            (f"{flavour} {kind}", category, flavour, round(price * rng.lognormal(0, 0.2), 1))
            for category, (price, kinds, flavours) in _CATEGORY_SPECS.items()
            for kind in kinds.split(", ")
            for flavour in flavours.split(", ")
        ],
        columns=["name", "category", "flavour", "price"],
    )
    product_count = len(products)
    products.insert(0, "product_id", [f"P{index:03}" for index in range(product_count)])
    food_allergens = np.where(
        products.flavour.isin(["Almond", "Walnut", "Hazelnut"]), "gluten|nuts", "gluten"
    )
    return products.assign(
        allergens=np.where(products.category == "drink", "none", food_allergens),
        vegan=np.where(rng.random(product_count) < 0.35, "yes", "no"),
        appeal=rng.normal(0, 0.7, product_count),
        launch=np.where(
            rng.random(product_count) < 0.15, rng.integers(day_count, size=product_count), -100
        ),
    )


def generate_customers(customer_count: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "customer_id": [f"C{index:05}" for index in range(customer_count)],
            "age": rng.integers(18, 80, customer_count),
            "household": rng.choice(list(PREFERRED_CATEGORIES), customer_count),
            "diet": rng.choice(["any", "vegan"], customer_count, p=[0.85, 0.15]),
            "district": rng.choice(["north", "east", "south", "west"], customer_count),
            "visit_rate": rng.lognormal(-2.3, 0.7, customer_count).clip(max=0.6),
            "weekday": rng.integers(7, size=customer_count),
            "time_of_day": rng.choice(list(MEAN_VISIT_HOURS), customer_count),
            "wants_discount": rng.random(customer_count) < 0.25,
        }
    )


def generate_preferences(
    customers: pd.DataFrame, products: pd.DataFrame, rng: np.random.Generator
) -> FloatArray:
    """Return the base choice logits: float64, shape (customer_count, product_count)."""
    preferences = np.tile(products.appeal.to_numpy(), (len(customers), 1))
    for attribute in ("category", "flavour"):
        codes, values = pd.factorize(products[attribute])
        preferences += rng.normal(0, 0.8, (len(customers), len(values)))[:, codes]
    preferred_categories = customers.household.map(PREFERRED_CATEGORIES).to_numpy()
    preferences += 1.5 * (preferred_categories[:, None] == products.category.to_numpy())
    preferences -= 4 * np.outer(customers.diet == "vegan", products.vegan == "no")
    return preferences
