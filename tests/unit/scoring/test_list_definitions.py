"""Named lists apply their filters, rules and rotation, and are full while products remain."""

from datetime import date

import pytest

import recsys
from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.recommenders.methods.buy_again import BuyAgain
from support.histories import HEADER
from support.named_list_oracle import check_named_list
from support.scoring import FAST_METHODS, group_products, score_events, score_in_memory

REVERSED_PIN = {"product": "P1", "since": "2024-02-01", "until": "2024-01-01"}


@pytest.mark.parametrize(
    "definition",
    [
        {
            "k": 5,
            "where": {"category": {"none_of": "cake"}},
            "max_repeats": 1,
            "not_again_for_days": 2,
            "rules": {
                "blocks": [{"products": ["p4", "p5", "p6"], "until": date(2024, 6, 21)}],
                "pins": [{"product": "p1", "rank": 2, "since": date(2024, 6, 22)}],
                "max_per_category": 2,
            },
        },
        {
            "k": 2,
            "where": {"price": {"min": 5, "max": 20}},
            "repeats": "due",
            "per": "brand",
            "pause_after_purchase_days": 3,
        },
    ],
)
def test_list_matches_oracle(tmp_path, definition):
    """The integration tier checks random definitions, also with a ranker."""
    check_named_list(BuyAgain(), definition, Workspace(tmp_path))


def test_extra_lists_follow_their_sources(history, bakery):
    shop_settings = Settings(extra_lists=True, rules={"promoted": ["P001"]}, methods=FAST_METHODS)
    result = score_in_memory(BestSellers(), history, shop_settings)
    viewed = result.read_table("because_you_viewed").astype(str)
    views = bakery.events[bakery.events.event.isin(["view", "cart", "wishlist"])]
    anchors = set(zip(viewed.customer_id, viewed.anchor_product_id, strict=True))
    assert len(viewed) > 1000
    assert set(viewed.is_repeat) == {"0"}
    assert anchors <= set(zip(views.customer_id, views.product_id, strict=True))
    assert (viewed.product_id != viewed.anchor_product_id).all()

    categories = bakery.products.set_index("product_id").category
    best_sellers = result.read_table("best_sellers").astype(str)
    assert best_sellers.for_value.tolist() == categories[best_sellers.product_id].tolist()
    assert set(best_sellers.for_value) == set(categories)
    assert set(best_sellers.reason_code) == {"best_seller"}

    assert "promoted" in set(result.read_table("discover").reason_code)
    assert "promoted" not in {*result.read_table("buy_again").reason_code, *viewed.reason_code}


def test_shared_lists_cover_each_category_level():
    sales = [(day, "rye") for day in range(1, 29) for _ in range(3)] + [(28, "pie")] * 8
    lines = [f"2024-02-{day:02},c{n},{item},purchase,,,\n" for n, (day, item) in enumerate(sales)]
    products = "id,category\nrye,Food > Bread\npie,Food > Cake\nmug,Gifts\n"
    result = score_events(HEADER + "".join(lines), products=products, extra_lists=True)
    best_sellers = group_products(result.read_table("best_sellers"), "for_value")
    trending = group_products(result.read_table("trending"), "for_value")
    assert best_sellers == {"Food": ["rye", "pie"], "Food > Bread": ["rye"], "Food > Cake": ["pie"]}
    assert trending == {"Food": ["pie"], "Food > Cake": ["pie"]}
    assert list(result.list_definitions) == [
        "recommendations",
        "discover",
        "best_sellers",
        "trending",
    ]


@pytest.fixture(scope="module")
def buy_again_model(history):
    return recsys.BuyAgain().fit(history, lists={"pages": {"per": "category", "k": 2}})


def test_discover_is_personal_with_repeat_only_method(buy_again_model):
    discover = buy_again_model.recommend(name="discover")
    assert discover.query("rank == 1").product_id.nunique() > 20
    assert not discover.is_repeat.any()


def test_model_recommends_named_lists(buy_again_model):
    discover, buy_again, pages = (
        buy_again_model.recommend(["C00001", "stranger"], name=name)
        for name in ("discover", "buy_again", "pages")
    )
    assert len(discover) == 20
    assert not discover.is_repeat.any()
    assert set(buy_again.customer_id) == {"C00001"}
    assert pages.groupby(["customer_id", "for_value"]).size().tolist() == [2] * 12


def test_rotation_counts_only_shown_on_days():
    weekly = Settings(lists={"news": {"not_again_for_days": 21, "shown_on": ["thursday"]}})
    days = weekly.lists["news"].list_rotation_days(date(2024, 2, 29))
    assert days == [date(2024, 2, 22), date(2024, 2, 15)]


@pytest.mark.parametrize(
    ("lists", "code", "setting"),
    [
        ({"My List": {}}, "value_error", "lists"),
        ({"fallback": {}}, "value_error", "lists"),
        ({"recommendations": {"k": 3}}, "value_error", "lists"),
        ({"trending": {"repeats": "exclude"}}, "value_error", "lists"),
        ({"a": {"top_k": 3}}, "extra_forbidden", "lists.a.top_k"),
        ({"a": {"were": {}}}, "extra_forbidden", "lists.a.were"),
        (
            {"a": {"where": {"price": {"maximum": 3}}}},
            "extra_forbidden",
            "lists.a.where.price.maximum",
        ),
        ({"a": {"where": {"colour": "red"}}}, "unknown_column", "lists.a"),
        ({"a": {"where": {"category": {"max": 3}}}}, "column_not_numeric", "lists.a"),
        ({"a": {"rules": {"pins": [REVERSED_PIN]}}}, "value_error", "lists.a.rules.pins.0"),
    ],
)
def test_invalid_list_names_its_setting(history, lists, code, setting):
    with pytest.raises(SettingsError) as raised:
        recsys.BestSellers().fit(history, lists=lists)
    assert (raised.value.code, raised.value.setting) == (code, setting)


@pytest.mark.parametrize(("key", "hint"), [("were", "Is it where"), ("top_k", "another table")])
def test_unknown_list_key_gets_hint(key, hint):
    with pytest.raises(SettingsError, match=hint):
        Settings().copy_with_changes({"lists": {"a": {key: 3}}})
