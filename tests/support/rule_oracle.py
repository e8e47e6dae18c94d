"""Random shop-wide rules, and an oracle of each output's valid contents under them."""

from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from recsys.core.settings.schema import Settings
from support.histories import HEADER, build_history
from support.scoring import (
    FAST_METHODS,
    get_purchased_pairs,
    group_products,
    score_in_memory,
)

RNG = np.random.default_rng(0)
PRODUCT_TABLE = pd.DataFrame(
    {
        "product_id": [f"p{n}" for n in range(24)],
        "category": RNG.choice(["Bread", "Cake", "Drink", "Jam"], 24),
        "parent_id": RNG.choice(["shirt", "cap", "", "", ""], 24),
        "allergens": RNG.choice(["none", "none", "Nuts|milk", "milk", "", "unknown"], 24),
        "vegan": RNG.choice(["yes", "no", ""], 24),
        "stock": RNG.choice(["0", "5", "5", ""], 24),
        "margin": RNG.integers(-1, 9, 24),
    }
)
PRODUCT_TABLE.loc[PRODUCT_TABLE.parent_id != "", "category"] = "Cake"
CUSTOMER_TABLE = pd.DataFrame(
    {
        "customer_id": [f"c{n}" for n in range(16)],
        "allergies": RNG.choice(["", "none", "nuts", "milk;nuts"], 16),
        "diet": RNG.choice(["any", "Vegan"], 16),
    }
)
PRODUCTS = {row.product_id: row for row in PRODUCT_TABLE.itertuples()}
CUSTOMERS = {row.customer_id: row for row in CUSTOMER_TABLE.itertuples()}
INACTIVE = {product for product in ("p20", "p21", "p22", "p23") if not PRODUCTS[product].stock}
RESTRICTIONS = [
    {"customer": "allergies", "avoids": "allergens"},
    {"customer": "Diet", "value": "vegan", "needs": {"vegan": "true"}},
]
PRODUCT_LISTS = st.lists(st.sampled_from(list(PRODUCTS)), max_size=4)
CATEGORIES = st.sampled_from(["Bread", "Cake", "Drink"])
RULES = st.fixed_dictionaries(
    {
        "blocked_products": PRODUCT_LISTS,
        "blocked_categories": st.lists(CATEGORIES, max_size=1),
        "restrictions": st.sampled_from([[], RESTRICTIONS]),
        "one_variant": st.booleans(),
        "max_per_category": st.sampled_from([None, 1, 3]),
        "repeats": st.dictionaries(CATEGORIES, st.sampled_from(["allow", "exclude"])),
        "promoted": PRODUCT_LISTS,
        "promoted_ranks": st.lists(st.integers(1, 6), max_size=2),
        "new_ranks": st.lists(st.integers(1, 6), max_size=2),
        "weight_by": st.sampled_from([None, "margin"]),
    }
)


@cache
def build_random_history():
    rng = np.random.default_rng(1)
    lines = [
        f"2024-06-{rng.integers(1, 9):02} 09:30,c{rng.integers(15)},p{rng.integers(18)},purchase,1,2,\n"
        for _ in range(120)
    ]
    lines += [f"2024-01-01,c0,p{n},view,,,\n" for n in (*range(15), 20, 21, 22, 23)]
    return build_history(
        HEADER + "".join(lines), PRODUCT_TABLE, CUSTOMER_TABLE.assign(newsletter="yes")
    )


def get_parent(product):
    return PRODUCTS[product].parent_id or product


def find_eligible(customer, shop_settings, purchases):
    """Return the products that `customer` may get. None stands for an unknown customer."""
    rules = shop_settings.rules
    purchased_parents = {get_parent(product) for buyer, product in purchases if buyer == customer}
    return {
        product
        for product, row in PRODUCTS.items()
        if row.stock != "0"
        and product not in {*INACTIVE, *rules.blocked_products}
        and row.category not in rules.blocked_categories
        and (
            get_parent(product) not in purchased_parents
            or rules.repeats.get(row.category, shop_settings.repeats) == "allow"
        )
        and not (customer and rules.restrictions and is_restricted(row, CUSTOMERS[customer]))
    }


def is_restricted(product_row, customer_row):
    allergies = set(customer_row.allergies.split(";")) - {"", "none"}
    allergens = set(product_row.allergens.lower().split("|"))
    if allergies and allergens & {"", "unknown", *allergies}:
        return True
    return customer_row.diet == "Vegan" and product_row.vegan != "yes"


def is_within_limits(products, rules):
    category_counts = Counter(PRODUCTS[product].category for product in products)
    distinct = {get_parent(product) if rules.one_variant else product for product in products}
    max_count = max(category_counts.values(), default=0)
    return len(distinct) == len(products) and max_count <= (rules.max_per_category or 99)


def check_list(rows, eligible, shop_settings, has_parent_ids):
    rules = shop_settings.rules
    listed = rows.product_id.tolist()
    if has_parent_ids and rules.one_variant:
        variants = {get_parent(product): product for product in eligible}
        listed = [variants[parent] for parent in listed]
    assert set(listed) <= eligible
    assert is_within_limits(listed, rules)
    if len(listed) != shop_settings.top_k:
        assert not any(is_within_limits([*listed, product], rules) for product in eligible)
    assert rows["rank"].tolist() == list(range(1, len(listed) + 1))
    assert rows.score.is_monotonic_decreasing


def check_rules(recommender, rules, top_k, repeats):
    """Check that no output breaks a rule, or is short while an eligible product remains."""
    history = build_random_history()
    shop_settings = Settings(
        rules=rules,
        top_k=top_k,
        repeats=repeats,
        methods=FAST_METHODS,
        holdout={"share": 0.3, "since": "2024-01-01"},
        outputs={"audiences": ["p1", "p2"]},
    )
    tables = score_in_memory(recommender, history, shop_settings).shop_tables
    purchases = get_purchased_pairs(history)
    eligible = {key: find_eligible(key, shop_settings, purchases) for key in [None, *CUSTOMERS]}

    check_list(tables["fallback"], eligible[None], shop_settings, has_parent_ids=True)
    personal = tables["recommendations"][["customer_id", "rank", "product_id", "score"]]
    for customer in CUSTOMERS:
        rows = personal[personal.customer_id == customer]
        check_list(rows, eligible[customer], shop_settings, has_parent_ids=False)
        assert len(rows) or customer in set(tables["no_list"].customer_id)
    similar = tables["similar_products"]
    for anchor_id in ("p0", "p7"):
        variants = {product for product in PRODUCTS if get_parent(product) == get_parent(anchor_id)}
        others = eligible[None] - (variants if shop_settings.rules.one_variant else {anchor_id})
        rows = similar[similar.with_product_id == anchor_id]
        check_list(rows, others, shop_settings, has_parent_ids=True)
    parents = set(map(get_parent, eligible[None]))
    assert set(tables["bought_together"].product_id) <= eligible[None] | parents
    for name in tables.keys() & {"offers", "audiences"}:
        for customer, products in group_products(tables[name], "customer_id").items():
            assert set(products) <= eligible[customer]
