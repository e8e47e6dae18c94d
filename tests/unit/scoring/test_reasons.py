"""Reasons of baseline methods. Those of a ranker are tested in the integration tier."""

from datetime import date, timedelta

import numpy as np
import pytest

import recsys
from recsys.core.errors import SettingsError
from recsys.scoring.novelty import find_new_products
from recsys.scoring.reasons import ReasonCodes, ReasonSelector
from recsys.scoring.related_products import RelatedProducts
from support.histories import HEADER, build_history, build_purchase_log

AS_OF = date(2026, 6, 1)


@pytest.mark.parametrize(
    ("days_ago", "expected"),
    [
        ([85, 55, 25], "you buy this about every 30 days"),
        ([61, 31, 1], "you bought this before"),
        ([391, 328, 100], "you bought this before"),
        ([130, 100, 70], "you bought this before"),
    ],
)
def test_habit_requires_due_regular_purchase(days_ago, expected):
    lines = [f"{AS_OF - timedelta(days)},ann,rye,purchase,,,\n" for days in days_ago]
    history = build_history(HEADER + "".join(lines), as_of=AS_OF, repeats="allow")
    model = recsys.BuyAgain().fit(history)
    assert model.recommend().reason.tolist() == [expected]
    assert len(model.recommend(name="buy_again")) == (days_ago[-1] > 1)


def test_unknown_reason_code_raises():
    with pytest.raises(SettingsError) as raised:
        recsys.BuyAgain().fit(
            build_history(build_purchase_log(ann=["rye"])), reasons={"habbit": "again"}
        )
    assert (raised.value.code, raised.value.setting) == ("unknown_reason", "reasons.habbit")


def find_new_ids(buyer_counts, products=None):
    """Return the new ids if `rye` sells on 60 days, and `buyer_counts` only on the last."""
    lines = [f"{AS_OF - timedelta(days)},c{days},rye,purchase,,,\n" for days in range(1, 61)]
    for product, count in buyer_counts.items():
        lines += [f"{AS_OF - timedelta(1)},c{n},{product},purchase,,,\n" for n in range(count)]
    history = build_history(HEADER + "".join(lines), products=products, as_of=AS_OF)
    return history.products[find_new_products(history)].tolist()


def test_slow_seller_is_not_new():
    assert find_new_ids({"slow": 2, "launch": 12}) == ["launch"]


def test_new_follows_catalogue_date():
    products = "id,created_at\nrye,\nslow,2026-05-20T09:00:00Z\nold,2019-03-01\nodd,soon\nlaunch,\n"
    buyer_counts = {"slow": 1, "old": 12, "odd": 12, "launch": 12}
    assert find_new_ids(buyer_counts, products) == ["launch", "slow"]


@pytest.mark.parametrize(
    ("category", "expected"),
    [
        ("Home > Decor", "decor"),
        ("Default Category/Home/Decor", "decor"),
        ("Health > Hot/Cold Therapy", "hot/cold therapy"),
        ("home.living.decor", "decor"),
        ("St. Patrick", "st. patrick"),
        ("Bottles 0.5l", "bottles 0.5l"),
    ],
)
def test_category_is_named_by_leaf(category, expected):
    rows = [f"d{n},{category},b{n}\n" for n in range(4)] + [f"k{n},Tools,b{n}\n" for n in range(9)]
    products = "id,category,brand\n" + "".join(rows)
    history = build_history(build_purchase_log(ann=["d0", "d1"], bob=["d2"]), products=products)
    selector = build_reason_selector(history)
    reason_codes = ReasonCodes(
        np.array([selector.codes.index("favourite_category")]),
        history.category_field.primary_codes[:1],
    )
    texts = selector.format_reasons(reason_codes, "your_product")
    assert texts[0] == f"from {expected}, which you often choose"


def build_reason_selector(history):
    return ReasonSelector(history, RelatedProducts(history), {})
