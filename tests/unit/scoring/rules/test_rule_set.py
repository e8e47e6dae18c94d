"""No output breaks a rule, or is short while an eligible product remains."""

import numpy as np
import pytest

import recsys
from recsys.core.errors import SettingsError
from recsys.recommenders.methods.buy_again import BuyAgain
from support.histories import build_history, build_purchase_log
from support.rule_oracle import RESTRICTIONS, check_rules
from support.scoring import FAST_METHODS, group_products, score_events


@pytest.mark.parametrize(
    ("rules", "top_k", "repeats"),
    [
        (
            {
                "blocked_products": ["p3"],
                "restrictions": RESTRICTIONS,
                "max_per_category": 1,
                "repeats": {"Cake": "allow"},
                "promoted": ["p1", "p5"],
                "promoted_ranks": [1],
                "new_ranks": [3],
            },
            8,
            "exclude",
        ),
        (
            {
                "blocked_categories": ["Bread"],
                "one_variant": False,
                "repeats": {"Drink": "exclude"},
                "weight_by": "margin",
            },
            30,
            "allow",
        ),
    ],
)
def test_outputs_match_oracle(rules, top_k, repeats):
    """The integration tier checks random rules."""
    check_rules(BuyAgain(), rules, top_k, repeats)


def test_reserved_ranks_are_filled(history):
    attention = np.where(history.on_offer, history.attention(14), np.inf)
    unpopular = history.products[attention.argmin()]
    rules = {"promoted": [unpopular], "promoted_ranks": [2], "new_ranks": [4]}
    model = recsys.BestSellers().fit(history, rules=rules, repeats="allow", methods=FAST_METHODS)
    lists = model.recommend()
    assert set(lists.query("rank == 2").product_id) == {unpopular}
    assert set(lists.query("rank == 2").reason) == {"featured"}
    new_product_indices = history.products.get_indexer(lists.query("rank == 4").product_id)
    assert (np.nan_to_num(history.first_seen[new_product_indices]) <= 28).all()


def test_weight_by_price_favours_expensive_products(history, bakery):
    def compute_mean_top_price(**rules):
        model = recsys.BuyAgain().fit(history, rules=rules, repeats="allow", methods=FAST_METHODS)
        top_products = model.recommend().query("rank == 1").product_id
        return bakery.products.set_index("product_id").price[top_products].mean()

    assert compute_mean_top_price(weight_by="price") > 1.3 * compute_mean_top_price()


def test_weight_by_rejects_text_column():
    history = build_history(build_purchase_log(ann=["rye"]), "id,category\nrye,bread\n")
    with pytest.raises(SettingsError) as raised:
        recsys.BestSellers().fit(history, rules={"weight_by": "category"})
    assert (raised.value.code, raised.value.setting) == ("column_not_numeric", "rules.weight_by")


def test_category_list_ignores_shop_category_cap():
    products = "id,category\n" + "".join(
        f"p{n},Home > {'Lights' if n < 4 else 'Rugs'}\n" for n in range(8)
    )
    result = score_events(
        build_purchase_log(ann=["p7"]),
        products=products,
        rules={"max_per_category": 1},
        lists={"pages": {"per": "category", "where": {"category": "lights"}}},
    )
    assert result.read_table("pages").for_value.tolist() == ["Home > Lights"] * 4
    assert len(result.main_list_table) == 2


def test_parent_requires_all_variants_eligible():
    result = score_events(
        build_purchase_log(ann=["s", "l"], bob=["s"]),
        products="id,parent_id,price\ns,tee,5\nl,tee,30\nx,cap,25\ny,cap,26\n",
        lists={"expensive": {"where": {"price": {"min": 20}}}},
    )
    fallbacks = group_products(result.read_table("list_fallbacks"), "list_name")
    assert fallbacks["expensive"] == ["l", "cap"]


def test_aliased_product_is_listed_once():
    rows = ["ann,7a,Red mug", "bob,7A,Red mug", "bob,8,Blue mug", "cy,9,Pen"]
    lines = (f"2024-01-01,{row}\n" for row in rows)
    result = score_events("date,customer,sku,product name\n" + "".join(lines))
    assert sorted(group_products(result.main_list_table, "customer_id")["ann"]) == ["8", "9"]
    assert len(result.fallback_table) == 3
