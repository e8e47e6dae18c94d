"""Recommendations where most customers buy twice, and for products that have never sold."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

import recsys
from recsys.ranking.training import RankerTrainer
from recsys.recommenders.cold_start import compute_cold_mask, estimate_attention
from recsys.recommenders.scores import Eligibility
from support.histories import build_history
from support.sparse_shop import END, add_unsold_products, build_purchase, simulate_tables


def build_sparse_history(unsold_count=0, **settings):
    events, products = simulate_tables()
    products = add_unsold_products(products, unsold_count)
    return build_history(events, products, as_of=END.date(), **settings)


@pytest.mark.parametrize("method", [recsys.FM(), recsys.DeepFM()], ids=lambda method: method.name)
def test_single_purchase_gives_related_products(method):
    model = method.fit(build_sparse_history())
    for age_days in (3, 500):
        lists = model.recommend_for(build_purchase("camping-1", age_days))
        assert lists.product_id.str.match("camping|baking").all(), age_days


def test_fm_scores_unsold_product_by_name():
    model = recsys.FM().fit(build_sparse_history(unsold_count=1))
    related, unrelated = (
        model.recommend_for(build_purchase(product_id), k=100).product_id
        for product_id in ("camping-1", "fishing-1")
    )
    assert "unsold-0" in set(related) - set(unrelated)


def test_cold_boost_skips_top_ranks():
    history = build_sparse_history(unsold_count=5, training={"max_trees": 20})
    scorer = RankerTrainer(history).fit().fit_cached(history)
    block = history.of(np.arange(500))
    eligible = Eligibility.from_customers(history.on_offer, block, allow_repeats=False)

    def rank_products(is_cold):
        scores = replace(scorer, is_cold=is_cold).score_checked(block)
        return scores.select_top_k(12, eligible).product_indices

    unboosted = rank_products(np.zeros_like(scorer.is_cold))
    boosted = rank_products(scorer.is_cold)
    assert not scorer.is_cold[boosted[:, :9]].any()
    assert scorer.is_cold[boosted].sum() > scorer.is_cold[unboosted].sum()
    is_top = np.isin(np.arange(block.shape[1]), unboosted[:3, 0])
    assert is_top[rank_products(is_top)[:3, :10]].tolist() == [[False] * 9 + [True]] * 3


def test_unsold_products_are_not_recommended():
    history = build_sparse_history(unsold_count=600, rules={"new_ranks": [3]})
    model = recsys.Ranker().fit(history)
    assert model.method == "ranker"
    assert model.recommend().product_id.str.startswith("unsold").mean() < 0.001


def test_new_product_is_temporarily_cold(shop):
    events, products = simulate_tables()
    shop.ingest(events, products=add_unsold_products(products, 100), as_of=date(2024, 4, 1))
    shop.ingest(products=add_unsold_products(products, 101), as_of=date(2024, 4, 5))
    history = shop.load_history("2024-04-10")
    assert history.products[compute_cold_mask(history)].tolist() == ["unsold-100"]
    later_history = shop.load_history("2024-05-10")
    is_unsold = later_history.products.str.startswith("unsold")
    assert not estimate_attention(later_history, 14)[is_unsold].any()


def test_fit_rejects_inapplicable_method():
    with pytest.raises(recsys.RecsysError) as raised:
        recsys.MF().fit(build_sparse_history())
    assert (raised.value.code, raised.value.values["method"]) == ("method_not_applicable", "mf")


def test_reason_truncates_long_product_name():
    events, products = simulate_tables()
    history = build_history(events, products.assign(name=products.name + " and more" * 30))
    lists = recsys.LookAlikes().fit(history).recommend()
    reasons = lists.reason[lists.reason_code.isin(["similar_to", "bought_with"])].astype("str")
    assert len(reasons) and reasons.str.endswith("…").all() and reasons.str.len().max() <= 100
