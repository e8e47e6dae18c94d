"""The ranker that is trained once on the bakery: its accuracy, features and scores."""

from dataclasses import replace

import numpy as np
import pytest

from recsys.core.feature_descriptions import describe_feature
from recsys.core.settings.schema import Settings
from recsys.recommenders.scores import Eligibility
from support.scoring import get_purchased_pairs, score_in_memory
from support.trained_ranker import train_and_evaluate


def test_ranker_beats_baselines(bakery_evaluation):
    metrics = {name: result.metrics for name, result in bakery_evaluation.results.items()}
    ndcg = {name: values["ndcg"] for name, values in metrics.items()}
    assert ndcg["ranker"] > ndcg["buy_again"] > ndcg["best_sellers"] < ndcg["fm"]
    assert bakery_evaluation.coverage["union"] > bakery_evaluation.coverage["buy_again"] > 0
    assert metrics["buy_again"]["repeat_ndcg"] > metrics["buy_again"]["first_ndcg"]


def test_ranker_uses_customer_features(trained_ranker):
    assert sum(name.startswith("customer.") for name in trained_ranker.specs) >= 30
    assert "customer.wishlists" not in trained_ranker.specs  # the bakery has no wish lists


def test_ranker_uses_fm_score(trained_ranker):
    assert trained_ranker.learner.compute_feature_importance()["source.fm.score"] > 0


def test_describe_feature_covers_ranker_features(trained_ranker):
    assert trained_ranker.specs
    undescribed_names = [name for name in trained_ranker.specs if describe_feature(name) == name]
    assert undescribed_names == []


def test_backtest_ranker_ignores_test_labels(bakery_evaluation, history):
    def invert_test_labels(examples):
        is_test_window = examples.window_start == bakery_evaluation.window_start
        return replace(examples, labels=1 - examples.labels) if is_test_window else examples

    inverted_evaluation = train_and_evaluate(history, transform_examples=invert_test_labels)
    assert (
        inverted_evaluation.ranker.learner.tree_learner.booster_bytes
        != bakery_evaluation.ranker.learner.tree_learner.booster_bytes
    )
    assert (
        inverted_evaluation.results["ranker"].metrics == bakery_evaluation.results["ranker"].metrics
    )


@pytest.mark.parametrize("repeats", ["allow", "exclude"])
def test_known_customers_get_full_lists(trained_ranker, bakery, history, repeats):
    recommendations = score_in_memory(trained_ranker, history, Settings(top_k=12, repeats=repeats))
    lists = recommendations.main_list_table.astype({"customer_id": str, "product_id": str})
    assert set(bakery.customers.customer_id) - set(bakery.events.customer_id)  # some have no events
    list_sizes = lists.groupby("customer_id").product_id.nunique().to_dict()
    assert list_sizes == dict.fromkeys(bakery.customers.customer_id, 12)
    assert "DELIVERY" not in set(lists.product_id) and len(recommendations.fallback_table) == 12
    listed_pairs = set(zip(lists.customer_id, lists.product_id, strict=True))
    assert bool(get_purchased_pairs(history) & listed_pairs) == (repeats == "allow")


def test_trees_score_only_top_candidates(trained_ranker, history):
    block = history.of(np.arange(50))
    scores = trained_ranker.fit_cached(history).score(block)
    top = scores.select_top_k(60, Eligibility.from_customers(history.on_offer, block, True))
    full_scores = scores.score_pairs(top.pairs).reshape(50, 60)
    np.testing.assert_allclose(top.scores[:, :16], full_scores[:, :16], rtol=1e-3)
    assert not np.allclose(top.scores[:, 16:], full_scores[:, 16:], rtol=1e-3)


def test_network_gradients_match_finite_differences(trained_ranker):
    network = trained_ranker.learner.network
    inputs, direction = np.random.default_rng(0).normal(size=(2, 20, len(network.input_bias)))
    step_size = 1e-7
    shifted_margins = network.predict_margins(inputs + step_size * direction)
    expected = (shifted_margins - network.predict_margins(inputs)) / step_size
    actual = (network.compute_gradients(inputs) * direction).sum(1)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
