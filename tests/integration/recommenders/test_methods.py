"""What particular methods must find in the simulated bakery."""

from datetime import timedelta

import numpy as np
import pytest

from recsys.core.settings.schema import Settings
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.data.simulation.population import PREFERRED_CATEGORIES
from recsys.evaluation.comparison import build_leaderboard
from recsys.evaluation.padded_lists import build_padded_lists
from recsys.evaluation.windows import build_window
from recsys.recommenders.registry import parse_method_spec
from recsys.scoring.backtest_lists import backtest_with_rules
from support.histories import FAST_SETTINGS, build_history

SETTINGS = Settings(**FAST_SETTINGS)


def test_categorical_fm_finds_simulated_interactions(history):
    pairs = parse_method_spec("categorical_fm", Settings()).report(history)["field_pairs"]
    attribute_pairs = pairs[
        pairs["first"].str.startswith("customer.") & pairs.second.str.startswith("product.")
    ]
    expected_pairs = {
        ("customer.household", "product.category"),
        ("customer.diet", "product.vegan"),
    }
    top_pairs = set(zip(attribute_pairs["first"][:2], attribute_pairs.second[:2], strict=True))
    assert top_pairs == expected_pairs


def test_categorical_fm_pools_noise_attributes(bakery):
    rng, customers = np.random.default_rng(0), bakery.customers
    noise = {f"noise_{n}": rng.choice(list("abcdefgh"[: 2 + n]), len(customers)) for n in range(9)}
    noisy_history = build_history(bakery.events, bakery.products, customers.assign(**noise))
    method = parse_method_spec("categorical_fm:iterations=2", Settings())
    pairs = method.report(noisy_history)["field_pairs"]
    customer_fields = {
        name for name in [*pairs["first"], *pairs.second] if name.startswith("customer.")
    }
    assert {"customer.household", "customer.diet", "customer.others"} <= customer_fields
    assert len(customer_fields) == 7


def test_fm_beats_simpler_methods(history):
    windows = [build_window(history, DEFAULT_END_DATE - timedelta(days), True) for days in (7, 14)]
    results = {
        name: backtest_with_rules(parse_method_spec(name, Settings()), history, windows)
        for name in ("logistic", "segments", "fm")
    }
    table = build_leaderboard(results).set_index(["group", "method"])
    assert table.loc["all"].index.tolist() == ["fm", "segments", "logistic"]
    assert (table.loc["all"].gap_high[1:] < 0).all()
    assert (
        table.customers["cold", "fm"]
        < table.customers["returning", "fm"]
        <= table.customers["all", "fm"]
    )
    curve = results["fm"].hit_rate_curve
    assert curve == sorted(curve)
    assert curve[9] == pytest.approx(results["fm"].buyer_metrics.hit_rate.mean())


def test_fm_scores_cold_start_from_attributes(bakery):
    events, new_customers = bakery.events, bakery.customers[:200]
    unsold = bakery.products.groupby("category").head(2).product_id
    history = build_history(
        events[
            ~events.customer_id.isin(new_customers.customer_id) & ~events.product_id.isin(unsold)
        ],
        products=bakery.products,
        customers=bakery.customers,
    )
    scores = parse_method_spec("fm", Settings()).fit_scorer(history).score(history.of(range(200)))
    categories = bakery.products.category.to_numpy()
    preferred_categories = new_customers.household.map(PREFERRED_CATEGORIES).to_numpy()
    for product_indices in (np.setdiff1d(bakery.products.index, unsold.index), unsold.index):
        table = scores.customer_vectors @ scores.product_vectors[product_indices].T
        centred_scores = table - table.mean(axis=0)  # removes popularity
        best_indices = product_indices[centred_scores.argmax(axis=1)]
        match_rate = (categories[best_indices] == preferred_categories).mean()
        assert match_rate > 0.4  # chance is one in six


def test_hybrid_learns_to_rerank(history):
    hybrid = parse_method_spec("hybrid", SETTINGS)
    customer_indices = np.arange(100)
    curve = hybrid.report(history)["curve"]
    assert curve.training_loss.iloc[-1] < curve.training_loss[0]
    assert list(map(len, hybrid.fit_cached(history).layers.biases)) == [98, 65, 16, 4, 1]
    base, reranked = (
        build_padded_lists(
            parse_method_spec(spec, SETTINGS), history, customer_indices, 30, True
        ).product_indices
        for spec in ("als", "als+hybrid")
    )
    assert (np.sort(base) == np.sort(reranked)).all() and (base != reranked).any()
