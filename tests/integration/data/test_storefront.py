"""Learning from the impressions and clicks of the simulated storefront."""

from copy import deepcopy

from recsys.data.simulation.bakery import Bakery
from recsys.data.simulation.storefront import Storefront
from recsys.ranking.features.impression_discount import fit_impression_discount_weight
from recsys.ranking.training import RankerTrainer
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.batch_scorer import score_all_customers
from support.histories import FAST_SETTINGS, build_history
from support.trained_ranker import limit_network_steps


def test_impression_discount_requires_clicks(small_bakery):
    storefront = Storefront(deepcopy(small_bakery))
    history = build_history(storefront.events)
    lists = score_all_customers(BestSellers(), 1, history).read_table("discover")
    for _ in range(20):
        storefront.simulate_day(lists)
    without_clicks = storefront.events[storefront.events.event.isin(["impression", "purchase"])]
    assert fit_impression_discount_weight(build_history(storefront.events)) > 0.1
    assert fit_impression_discount_weight(build_history(without_clicks)) == 0


def test_impression_discount_increases_clicks():
    """Run one ranker on two copies of a shop whose customers have impression fatigue."""

    def build_current_history(storefront, **training):
        products = storefront.bakery.products
        return build_history(
            storefront.events, products, training=FAST_SETTINGS["training"] | training
        )

    def count_clicks(storefront, **training):
        click_count = 0
        for _ in range(7):
            history = build_current_history(storefront, **training)
            lists = score_all_customers(ranker, 1, history).read_table("recommendations")
            for _ in range(3):
                click_count += storefront.simulate_day(lists).event.eq("click").sum()
        return click_count

    storefront = Storefront(Bakery(customer_count=600, day_count=42))
    initial_history = build_current_history(storefront)
    assert initial_history.impressions is None
    with limit_network_steps():
        ranker = RankerTrainer(initial_history).fit()
    with_discount = count_clicks(deepcopy(storefront))
    assert with_discount > 1.01 * count_clicks(storefront, ignore=["pair.passed_over"])
