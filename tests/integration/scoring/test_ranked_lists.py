"""Lists, reasons and audiences that a trained ranker orders."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from recsys.core.errors import RecsysError
from recsys.core.settings.schema import Settings
from recsys.data.simulation.bakery import Bakery
from recsys.recommenders.methods.buy_again import BuyAgain
from support.histories import EVERYONE_CONSENTS, FAST_SETTINGS, HEADER, build_history
from support.scoring import get_purchased_pairs, group_products, score_in_memory
from support.trained_ranker import train_and_evaluate

EVENT_BY_REASON = {
    "bought_before": "purchase",
    "habit": "purchase",
    "in_cart": "cart",
    "viewed": "view",
}


@pytest.fixture(scope="module")
def result(trained_ranker, history):
    shop_settings = Settings(
        **FAST_SETTINGS,
        rules={"blocked_products": ["P003"], "max_per_category": 4},
        reasons={"bought_with": "goes with {product} {0.x}"},
        outputs={"audiences": ["P039", "P003"], "audience_size": 50},
    )
    return score_in_memory(trained_ranker, history, shop_settings)


@pytest.fixture(scope="module")
def purchases(bakery):
    return bakery.events[bakery.events.event == "purchase"]


def test_event_reasons_are_true(result, bakery, history):
    lists = result.main_list_table.astype(str)
    events = set(bakery.events[["customer_id", "product_id", "event"]].itertuples(index=False))
    expected_codes = {*EVENT_BY_REASON, "bought_with", "similar_customers", "best_seller"}
    assert expected_codes <= set(lists.reason_code)
    has_event_reason = lists.reason_code.isin(EVENT_BY_REASON)
    for row in lists[has_event_reason].itertuples():
        assert (row.customer_id, row.product_id, EVENT_BY_REASON[row.reason_code]) in events
    pairs = pd.MultiIndex.from_frame(lists[["customer_id", "product_id"]])
    is_repeat = pairs.isin(get_purchased_pairs(history))
    assert has_event_reason[is_repeat].mean() > has_event_reason.mean() > 0.1


def test_habit_reason_states_mean_interval(result, purchases):
    timestamps = purchases.groupby(["customer_id", "product_id"]).timestamp
    for row in result.main_list_table.query("reason_code == 'habit'").itertuples():
        interval = timestamps.get_group((row.customer_id, row.product_id)).diff().mean()
        assert abs(interval / pd.Timedelta("1D") - int(re.search(r"\d+", row.reason)[0])) <= 0.5


def test_bought_with_reason_names_shared_baskets(result, bakery, purchases):
    ids_by_name = bakery.products.set_index("name").product_id
    orders = purchases.groupby("product_id").order_id.agg(set)
    products_by_customer = group_products(purchases, "customer_id")
    for row in result.main_list_table.query("reason_code == 'bought_with'").itertuples():
        partner_id = ids_by_name[row.reason.removeprefix("goes with ").removesuffix(" {0.x}")]
        assert partner_id in products_by_customer[row.customer_id]
        assert len(orders[partner_id] & orders[row.product_id]) >= 2


def test_similar_products_share_category(result, bakery):
    categories = bakery.products.set_index("product_id").category
    rows = result.read_table("similar_products").query("rank == 1")
    assert (
        np.mean(categories[rows.with_product_id].array == categories[rows.product_id].array) > 0.6
    )


def test_audience_follows_simulated_preferences(result, bakery):
    households = bakery.customers.set_index("customer_id").household
    assert bakery.products.set_index("product_id").category["P039"] == "cake"
    assert (households[result.read_table("audiences").customer_id] == "family").mean() > 0.5


def test_offers_recover_simulated_preferences():
    bakery = Bakery()
    history = build_history(
        bakery.events, bakery.products, bakery.customers, input=EVERYONE_CONSENTS
    )
    offers = score_in_memory(BuyAgain(), history, Settings()).read_table("offers")
    profiles = bakery.customer_profiles.set_index("customer_id").loc[offers.customer_id]
    predicted = (
        (offers.time_of_day == "morning") & (offers.responds_to_discounts == "yes")
    ).to_numpy()
    expected = ((profiles.time_of_day == "morning") & profiles.wants_discount).to_numpy()
    assert expected[predicted].mean() > 0.7
    assert predicted[expected].mean() > 0.7
    assert (offers.weekday.cat.codes.to_numpy() == profiles.weekday).mean() > 0.5


def test_main_list_ignores_other_lists(trained_ranker, history):
    disabled = {"discover": {"enabled": False}, "buy_again": {"enabled": False}}
    added = {"cakes": {"where": {"category": "cake"}, "repeats": "exclude"}}
    main_only, all_lists = (
        score_in_memory(trained_ranker, history, Settings(**FAST_SETTINGS, lists=lists))
        for lists in (disabled, added)
    )
    assert list(main_only.list_definitions) == ["recommendations"]
    assert list(all_lists.list_definitions) == ["recommendations", "discover", "buy_again", "cakes"]
    pd.testing.assert_frame_equal(main_only.main_list_table, all_lists.main_list_table, atol=1e-5)


def test_narrow_filter_gets_its_own_candidates():
    """Two customer segments each have a long tail, which the shared candidates do not reach."""
    rng = np.random.default_rng(0)
    lines = [
        f"{date(2024, 1, 1) + timedelta(int(day))},c{customer},"
        f"p{2 * int(400 * rng.random() ** 2) + customer % 2},purchase,,,\n"
        for customer in range(400)
        for day in rng.choice(60, 8)
    ]
    products = pd.DataFrame({"id": [f"p{n}" for n in range(800)], "shelf": np.arange(800) // 20})
    lists = {"tail": {"k": 4, "where": {"shelf": 30}}}
    training = FAST_SETTINGS["training"] | {"learner": "xgboost"}
    history = build_history(HEADER + "".join(lines), products, lists=lists, training=training)
    rows = score_in_memory(train_and_evaluate(history).ranker, history).read_table("tail")
    assert len(rows) == 1600
    assert (rows.score > 0).all()
    customer_segments, product_segments = (
        rows[column].astype(str).str[1:].astype(int) % 2 for column in ("customer_id", "product_id")
    )
    assert (customer_segments == product_segments).mean() > 0.6


def test_short_history_follows_views():
    events = ["ann,mug,view", "bob,tee,cart", "cy,tee,view", "cy,cap,view"]
    events += [f"c{n},pen,purchase" for n in range(5)]
    log = HEADER + "".join(f"2024-01-01 09:30,{row},,,\n" for row in events)
    history = build_history(log, input=EVERYONE_CONSENTS)
    result = score_in_memory(train_and_evaluate(history).challenger, history)
    lists = group_products(result.main_list_table, "customer_id")
    assert lists["ann"][:2] == ["mug", "pen"]
    assert lists["bob"][:3] == ["tee", "cap", "pen"]
    assert not result.has_table("offers")
    assert "new" not in set(result.main_list_table.reason_code)


def test_ranker_rejects_untrained_repeat_policy(small_bakery):
    training = {"windows": 1, "max_trees": 5, "learner": "xgboost"}
    history = build_history(small_bakery.events, repeats="exclude", training=training)
    ranker = train_and_evaluate(history).ranker
    with pytest.raises(RecsysError) as raised:
        score_in_memory(ranker, history.with_settings({"repeats": "allow"}))
    assert raised.value.code == "trained_without_repeats"
    due_settings = Settings(repeats="exclude", lists={"again": {"repeats": "due"}})
    assert due_settings.training_repeat_policy == "allow"
