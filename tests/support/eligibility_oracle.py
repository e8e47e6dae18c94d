"""Random shops with rules, keys and dates, and an oracle of their ineligible products."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
from hypothesis import strategies as st

PRODUCT_COUNT = 14
CUSTOMER_COUNT = 6
SHARED_ADDRESS = "home@example.com"
SHARED_DEVICE = "kiosk"
# Each column value, with whether it means that the customer avoids nuts, or is vegan.
ALLERGY_VALUES = {"": False, "none": False, "Nuts": True, "milk/peanuts": True, "yes": True}
DIET_VALUES = {"": False, "any": False, "vegan/gluten-free": True, "Vegan (strict)": True}
RESTRICTIONS = [
    {"customer": "allergies", "avoids": "allergens"},
    {"customer": "diet", "value": "vegan", "needs": {"vegan": "yes"}},
]


@dataclass(frozen=True)
class RandomShop:
    products: pd.DataFrame
    customers: pd.DataFrame
    events: pd.DataFrame
    blocks: list[dict]
    repeats: str
    as_of: date | None
    today: date

    @property
    def settings(self):
        return {
            "repeats": self.repeats,
            "rules": {"blocks": self.blocks, "restrictions": RESTRICTIONS},
        }

    def list_keys(self):
        """Return the customer ids that each key or alias may refer to."""
        keys = {}
        for row in self.customers.itertuples():
            customer_id = row.customer_id
            devices = self.events.visitor_id[self.events.customer_id == customer_id]
            for key in {
                customer_id,
                f"{customer_id}.0",
                row.email.upper(),
                row.loyalty_card,
                *devices,
            }:
                keys.setdefault(key, []).append(customer_id)
        return keys

    def find_forbidden(self, customer_id=None):
        """Return the product ids that `customer_id` must not get; None means any customer."""
        day = self.as_of or self.today
        products = self.products
        is_forbidden = (products.status != "active") | (products.stock == 0)
        for block in self.blocks:
            if block["since"] <= day <= block["until"]:
                is_forbidden |= products.product_id.isin(block["products"])
        if customer_id:
            row = self.customers.set_index("customer_id").loc[customer_id]
            is_forbidden |= ALLERGY_VALUES[row.allergies] & (products.allergens != "none")
            is_forbidden |= DIET_VALUES[row.diet] & (products.vegan != "yes")
        return set(products.product_id[is_forbidden])

    def find_repeats(self, customer_id):
        """Return what `customer_id` has bought, if repeats are excluded."""
        events = self.events[self.events.timestamp < str(self.as_of or date.max)]
        bought = set(events.product_id[events.customer_id == customer_id])
        return bought if self.repeats == "exclude" else set()


def _build_products(rng):
    count = PRODUCT_COUNT
    products = pd.DataFrame(
        {
            "product_id": [f"p{number}" for number in range(count)],
            "id": range(100, 100 + count),
            "handle": [f"h{number}" for number in range(count)],
            "title": [f"Title {number}" for number in range(count)],
            "status": rng.choice(["active"] * 6 + ["draft", "gesperrt"], count),
            "stock": rng.choice([0, 5, 5, 5, 5], count),
            "allergens": rng.choice(["none", "none", "nuts/egg", ""], count),
            "vegan": rng.choice(["yes", "yes", "no", ""], count),
            "upsells": [f"id:{number}" for number in rng.integers(100, 100 + count, count)],
            "cross_sells": [f"id:{number}" for number in rng.integers(100, 100 + count, count)],
        }
    )
    products.loc[0, ["status", "stock", "allergens", "vegan"]] = ["active", 5, "none", "yes"]
    return products


def _build_customers(rng):
    numbers = range(1, CUSTOMER_COUNT + 1)
    return pd.DataFrame(
        {
            "customer_id": [str(1000 + number) for number in numbers],
            "email": [
                f"c{number}@example.com" if number > 2 else SHARED_ADDRESS for number in numbers
            ],
            "loyalty_card": [f"L-{number}" for number in numbers],
            "allergies": rng.choice(list(ALLERGY_VALUES), CUSTOMER_COUNT),
            "diet": rng.choice(list(DIET_VALUES), CUSTOMER_COUNT),
            "newsletter": "yes",
        }
    )


def _build_events(rng, customers, last_day):
    rows = []
    for order_id in range(3 * CUSTOMER_COUNT):
        customer_id = customers.customer_id[order_id % CUSTOMER_COUNT]
        day = last_day - timedelta(5 - order_id // 3)
        device = SHARED_DEVICE if order_id in (2, 3) else f"phone-{customer_id}"
        numbers = rng.choice(PRODUCT_COUNT, 2, replace=False)
        rows += [
            (f"{day} 00:00:01", customer_id, device, f"p{number}", order_id) for number in numbers
        ]
    return pd.DataFrame(
        rows, columns=["timestamp", "customer_id", "visitor_id", "product_id", "order_id"]
    )


@st.composite
def random_shops(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    today = datetime.now(UTC).date()
    last_day = today - timedelta(draw(st.sampled_from([0, 2, 40])))
    as_of = draw(st.sampled_from([None, last_day - timedelta(1)]))
    blocks = []
    for day in (today, last_day - timedelta(1), last_day + timedelta(1)):
        blocked = [f"p{number}" for number in rng.integers(1, PRODUCT_COUNT, 2)]
        blocks.append({"products": blocked, "since": day, "until": day})
    customers = _build_customers(rng)
    events = _build_events(rng, customers, last_day)
    repeats = draw(st.sampled_from(["allow", "exclude"]))
    return RandomShop(_build_products(rng), customers, events, blocks, repeats, as_of, today)
