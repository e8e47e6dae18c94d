"""Restrictions, and unreadable values, never make an ineligible product eligible."""

import pandas as pd
import pytest

import recsys
from recsys.core.errors import SettingsError
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.rules.restrictions import compute_restriction_bits
from support.corrupt_tables import SETTINGS, CorruptShop
from support.histories import build_history, build_purchase_log
from support.scoring import (
    build_history_from_files,
    group_products,
    score_customer_tables,
    score_in_memory,
)

ALLERGY_RULE = {"customer": "allergies", "avoids": "allergens"}
CONFLICTS = [
    ("nuts", "Tree nuts"),
    ("Tree nuts", "nuts"),
    ("peanuts", "may contain peanut"),
    ("egg", "milk, eggs"),
    ("soy", "N/A"),
    ("so", "so"),
    ("milk/nuts.", "walnuts"),
    ("nuts", "see packaging"),
    ("peanut", "nuts/milk"),
    ("sésame", "Sesame seeds"),
    ("ei/milch", "ei/soja"),
]


@pytest.fixture(scope="module")
def allergy_lists():
    """Return lists where `c{n}` bought the promoted `p{n}`, with the values of `CONFLICTS[n]`."""
    allergies = {f"c{index}": allergy for index, (allergy, _) in enumerate(CONFLICTS)}
    allergens = {f"p{index}": allergen for index, (_, allergen) in enumerate(CONFLICTS)}
    products = allergens | {"safe": "none", "other": "fish"}
    history = build_history(
        build_purchase_log(**{f"c{index}": [f"p{index}"] for index in range(len(CONFLICTS))}),
        products=pd.DataFrame(products.items(), columns=["id", "allergens"]),
        customers=pd.DataFrame(allergies.items(), columns=["id", "allergies"]),
        repeats="allow",
        rules={"restrictions": [ALLERGY_RULE], "promoted": [*allergens], "promoted_ranks": [1]},
    )
    return group_products(
        score_customer_tables(BestSellers(), history).main_list_table, "customer_id"
    )


@pytest.mark.parametrize("index", range(len(CONFLICTS)))
def test_allergy_excludes_inexact_matches(allergy_lists, index):
    assert f"p{index}" not in allergy_lists[f"c{index}"]
    assert {"safe", "other"} <= set(allergy_lists[f"c{index}"])


@pytest.mark.parametrize(
    ("value", "customer_value", "applies"),
    [
        ("vegan", "vegan/gluten-free", True),
        ("vegan", "Vegan (strict)", True),
        ("gluten-free", "Gluten free", True),
        ("vegan", "vegetarian", False),
        ("yes", "Yes, strictly", True),
        ("yes", "No", False),
        ("male", "female", False),  # which has a rule of its own
        ("1a", "1a+2b", True),
        ("12", "12 months", True),
        ("12", "120", False),
    ],
)
def test_needs_rule_matches_customer_value(value, customer_value, applies):
    rules = [
        {"customer": "diet", "value": value, "needs": {"suitable": "yes"}},
        {"customer": "diet", "value": "female", "needs": {"food": "yes"}},
    ]
    history = build_history(
        build_purchase_log(ann=["ham"]),
        "id,suitable,food\nham,no,yes\nrye,yes,yes\n",
        pd.DataFrame({"id": ["ann"], "diet": [customer_value]}),
        rules={"restrictions": rules},
    )
    customer_bits, product_bits = compute_restriction_bits(history, history.settings.rules)
    assert (customer_bits[0] & product_bits).any(axis=1).tolist() == [applies, False]


def test_restriction_accepts_original_column_names():
    rule = {"customer": "store_id", "value": "kids", "needs": {"Kategorie": "Tee"}}
    history = build_history(
        build_purchase_log(ann=["b"]), "id,Kategorie\na,Tee\nb,Wein\n", "id,store_id\nann,kids\n"
    )
    model = recsys.BuyAgain().fit(history, repeats="allow", rules={"restrictions": [rule]})
    assert model.recommend().product_id.tolist() == ["a"]


def test_restriction_on_missing_column_raises():
    history = build_history(build_purchase_log(ann=["rye"]))
    with pytest.raises(SettingsError) as raised:
        recsys.BuyAgain().fit(history, rules={"restrictions": [ALLERGY_RULE]})
    assert raised.value.code == "unknown_column"
    assert raised.value.values == {"column": "allergies", "table": "customers"}


@pytest.mark.parametrize("seed", [100, 101])
def test_corrupt_files_fail_closed(seed):
    """The integration tier runs more seeds, through a whole ingest."""
    shop = CorruptShop(seed, damage_count=5)
    history = build_history_from_files(shop.log, shop.files, **SETTINGS)
    shop.check_only_permitted_are_listed(score_in_memory(BestSellers(), history).shop_tables)
