"""Random settings of a named list, and an oracle of its valid contents on each day."""

from collections import Counter
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from recsys.core.settings.schema import Settings
from recsys.outputs.files import write_rotation_history
from support.histories import FAST_SETTINGS, HEADER, build_history
from support.scoring import FAST_METHODS, score_customer_tables

_RNG = np.random.default_rng(3)
_PRODUCT_TABLE = pd.DataFrame(
    {
        "product_id": [f"p{n}" for n in range(30)],
        "category": _RNG.choice(["Bread", "Cake", "Drink"], 30),
        "brand": _RNG.choice(["Acme", "Bolt", "Cork", ""], 30),
        "price": _RNG.choice(["2", "5", "9.5", "20", ""], 30),
        "allergens": _RNG.choice(["none", "none", "nuts"], 30),
        "stock": _RNG.choice([0, 5, 5, 5, 5], 30),
        "parent_id": ["bun"] * 3 + [""] * 27,
    }
)
_PRODUCT_TABLE.loc[:2, "category"] = "Bread"
_PRODUCTS = {row.product_id: row for row in _PRODUCT_TABLE.itertuples()}
_ALLERGIES = {f"c{n}": "nuts" if n % 3 else "none" for n in range(8)}
_SALES = [
    (date(2024, 6, int(_RNG.integers(1, 21))), f"c{_RNG.integers(8)}", f"p{_RNG.integers(26)}")
    for _ in range(130)
]
_IDS = st.sampled_from(list(_PRODUCTS))
_DATES = st.dates(date(2024, 6, 20), date(2024, 6, 24))
_FILTERS = {
    "category": st.sampled_from(["cake", ["Bread", "Drink"], {"none_of": "cake"}]),
    "price": st.sampled_from([{"max": 9.5}, {"min": 5, "max": 20}]),
}
_BLOCKS = st.fixed_dictionaries({"products": st.lists(_IDS, max_size=5), "until": _DATES})
_PINS = st.fixed_dictionaries({"product": _IDS, "rank": st.just(2), "since": _DATES})
LIST_DEFINITIONS = st.fixed_dictionaries(
    {"k": st.sampled_from([2, 5, 40]), "where": st.fixed_dictionaries({}, optional=_FILTERS)},
    optional={
        "repeats": st.sampled_from(["allow", "exclude", "due"]),
        "max_repeats": st.integers(0, 2),
        "per": st.just("brand"),
        "not_again_for_days": st.sampled_from([2, 28]),
        "pause_after_purchase_days": st.sampled_from([3, 10]),
        "rules": st.fixed_dictionaries(
            {
                "blocks": st.lists(_BLOCKS, max_size=1),
                "pins": st.lists(_PINS, max_size=1),
                "max_per_category": st.sampled_from([None, 2]),
            }
        ),
    },
)


def check_named_list(recommender, definition, workspace):
    """Score the list `definition` on three consecutive days, and compare each with the oracle."""
    settings = Settings(
        methods=FAST_SETTINGS["methods"] | FAST_METHODS,
        repeats="allow",
        rules={"restrictions": [{"customer": "allergies", "avoids": "allergens"}]},
        lists={"custom": definition},
    )
    impressions = {}  # by customer and brand, the (date, product) pairs of earlier days
    for history in _build_daily_histories():
        rows = _score_list(recommender, replace(history, settings=settings), workspace)
        for brand in ["Acme", "Bolt", "Cork"] if "per" in definition else [None]:
            for customer in _ALLERGIES:
                list_rows = [
                    row
                    for row in rows
                    if row["customer_id"] == customer and row.get("for_value") == brand
                ]
                earlier = impressions.setdefault((customer, brand), [])
                _check_rows(list_rows, definition, customer, brand, history.as_of, earlier)
                earlier += [(history.as_of, row["product_id"]) for row in list_rows]


@cache
def _build_daily_histories():
    lines = (f"{day} 12:00,{buyer},{product},purchase,1,2,\n" for day, buyer, product in _SALES)
    log = HEADER + "".join(lines)
    customers = pd.DataFrame(_ALLERGIES.items(), columns=["id", "allergies"])
    return [
        build_history(log, _PRODUCT_TABLE, customers, as_of=date(2024, 6, day))
        for day in (21, 22, 23)
    ]


def _score_list(recommender, history, workspace):
    """Return the rows of the list, and record them for rotation."""
    result = score_customer_tables(recommender, history, workspace.get_rotation_file)
    write_rotation_history(result, workspace, result.as_of)
    return result.read_table("custom").to_dict("records")


def _check_rows(rows, definition, customer, brand, today, impressions):
    listed = [row["product_id"] for row in rows]
    pins = definition.get("rules", {}).get("pins", [])
    pinned = {pin["product"] for pin in pins if pin["since"] <= today}
    pinned_parents = set(map(_get_parent, pinned))
    rotated = [
        (day, product) for day, product in impressions if _get_parent(product) not in pinned_parents
    ]
    eligible = _find_eligible(definition, customer, brand, today, rotated)
    pinned &= eligible
    if definition.get("repeats") == "due":
        eligible = {product for product in eligible if _is_due(customer, product, today)} | pinned

    def is_within_limits(products):
        return _is_within_limits(products, definition, customer)

    assert set(listed) <= eligible
    assert is_within_limits(listed)
    assert len(listed) <= definition["k"]
    if len(listed) < definition["k"]:
        assert not any(is_within_limits([*listed, product]) for product in eligible)
    assert [row["rank"] for row in rows] == list(range(1, len(listed) + 1))
    for product in pinned:
        assert product in listed[1:2] + listed[-1:] or not is_within_limits([product])
    expected_repeats = [_get_parent(product) in _find_purchased(customer) for product in listed]
    assert [row["is_repeat"] for row in rows] == expected_repeats


def _find_eligible(definition, customer, brand, today, impressions):
    pause_start = today - timedelta(definition.get("pause_after_purchase_days", 0))
    rotation_days = definition.get("not_again_for_days", 0)
    excluded_parents = {
        *_find_purchased(customer, pause_start),
        *(_find_purchased(customer) if definition.get("repeats") == "exclude" else []),
        *(
            _get_parent(product)
            for day, product in impressions
            if (today - day).days < rotation_days
        ),
    }
    blocks = definition.get("rules", {}).get("blocks", [])
    blocked = {
        product for block in blocks if today <= block["until"] for product in block["products"]
    }
    return {
        product
        for product, row in _PRODUCTS.items()
        if row.stock
        and product not in blocked
        and _get_parent(product) not in excluded_parents
        and _matches_filter(row, definition["where"])
        and brand in (None, row.brand)
        and not row.allergens == _ALLERGIES[customer] == "nuts"
    }


def _matches_filter(row, where):
    if "category" in where and (row.category == "Cake") != (where["category"] == "cake"):
        return False
    if price := where.get("price"):
        return bool(row.price) and price.get("min", 0) <= float(row.price) <= price["max"]
    return True


def _is_within_limits(products, definition, customer):
    parents = list(map(_get_parent, products))
    category_counts = Counter(_PRODUCTS[product].category for product in products)
    max_per_category = definition.get("rules", {}).get("max_per_category") or 99
    repeat_count = sum(parent in _find_purchased(customer) for parent in parents)
    return (
        len(set(parents)) == len(products)
        and max(category_counts.values(), default=0) <= max_per_category
        and repeat_count <= definition.get("max_repeats", 99)
    )


def _is_due(customer, product, today):
    """Return True if `product` is due for repurchase. The 0.5 days account for noon purchases."""
    days = _find_purchase_days(customer, product)
    intervals = np.diff(days).tolist()
    if len(days) == 1:
        intervals = [
            interval
            for buyer in _ALLERGIES
            for interval in np.diff(_find_purchase_days(buyer, product))
        ]
        intervals = intervals if len(intervals) >= 2 else []
    return bool(intervals) and today.toordinal() - days[-1] - 0.5 >= max(1, np.mean(intervals) / 2)


@cache
def _find_purchase_days(customer, product):
    return sorted({day.toordinal() for day, *pair in _SALES if pair == [customer, product]})


@cache
def _find_purchased(customer, since=date.min):
    """Return the parents of what `customer` bought on or after `since`."""
    return {_get_parent(item) for day, buyer, item in _SALES if buyer == customer and day >= since}


def _get_parent(product):
    return _PRODUCTS[product].parent_id or product
