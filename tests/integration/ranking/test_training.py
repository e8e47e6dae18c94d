"""Complete training runs: determinism, leakage and unusual shops."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.kernels.threads import use_thread_count
from recsys.ranking.model_selection import evaluate_ranker
from recsys.ranking.training import RankerTrainer, split_window_starts
from support.histories import FAST_SETTINGS, HEADER, build_history
from support.scoring import score_in_memory
from support.shop import Shop
from support.trained_ranker import limit_network_steps, train_and_evaluate

AS_OF = DEFAULT_END_DATE - timedelta(7)


@limit_network_steps()
def train_and_score(history):
    return score_in_memory(RankerTrainer(history).fit(), history).main_list_table


def ingest_and_score(directory, bakery, event_files, thread_count=3):
    shop = Shop(directory)
    shop.ingest(*event_files, products=bakery.products, customers=bakery.customers, as_of=AS_OF)
    with use_thread_count(thread_count):
        return train_and_score(shop.load_history(AS_OF))


@pytest.fixture(scope="module")
def past_events(small_bakery):
    return small_bakery.events[small_bakery.events.timestamp < pd.Timestamp(AS_OF)]


@pytest.fixture(scope="module")
def expected_lists(small_bakery, past_events, tmp_path_factory):
    return ingest_and_score(tmp_path_factory.mktemp("reference"), small_bakery, [past_events])


def test_lists_ignore_events_after_as_of(small_bakery, expected_lists, tmp_path):
    future_events = HEADER + (
        f"{AS_OF},A0,P000,purchase,1,1,\n"
        f"{AS_OF},C00001,A-new,purchase,1,1,\n"
        f"{AS_OF},C00002,P001,return,9,1,\n"
    )
    lists = ingest_and_score(tmp_path, small_bakery, [small_bakery.events, future_events])
    pd.testing.assert_frame_equal(lists, expected_lists, check_exact=True)


def test_lists_are_deterministic(small_bakery, past_events, expected_lists, tmp_path):
    shuffled = past_events.sample(frac=1, random_state=0)
    halves = [shuffled[shuffled.timestamp.dt.day % 2 == parity] for parity in (0, 1)]
    lists = ingest_and_score(tmp_path, small_bakery, halves, thread_count=1)
    pd.testing.assert_frame_equal(lists, expected_lists, check_exact=True)


@limit_network_steps()
def test_ignore_setting_drops_features(small_bakery):
    options = {"windows": 1, "max_trees": 2, "ignore": ["customer.given."]}
    tables = small_bakery.events, small_bakery.products, small_bakery.customers
    trainer = RankerTrainer(build_history(*tables, training=options))
    examples, holdout = trainer.collect_examples()
    assert "customer.given.age" in examples[-1].varying_specs
    names = trainer.fit_on_examples(examples, holdout).specs
    assert "customer.orders" in names and "customer.given.age" not in names


def test_ranker_learns_from_views(bakery):
    events = bakery.events
    is_buyer = events.customer_id.isin(bakery.customers.customer_id[::20])
    trainer = RankerTrainer(
        build_history(events[is_buyer | (events.event == "view")], bakery.products)
    )
    examples, holdout = trainer.collect_examples()
    purchase_counts = {window.window_start: (window.labels == 1).sum() for window in examples}
    _, training_starts = split_window_starts(list(purchase_counts), holdout.window.start, 7)
    assert sum(map(purchase_counts.get, training_starts)) < 100
    ranker = trainer.fit_on_examples(examples, holdout)
    results = evaluate_ranker(trainer, ranker, holdout).results
    assert results["ranker"].ndcg.mean() > results["best_sellers"].ndcg.mean()


@limit_network_steps()
def test_training_accepts_extreme_valid_values(shop, small_bakery):
    events, products = small_bakery.events.copy(), small_bakery.products.copy()
    extremes = [1e39, 9.9e11, 1e-50, 1e300, 1e-30]
    purchase_indices = events.index[events.event == "purchase"][::40]
    for offset, column in enumerate(["price", "quantity", "rating", "discount"]):
        indices = purchase_indices[offset::2]
        events[column] = events[column].astype(object)
        events.loc[indices, column] = np.resize(extremes, len(indices))
    events.loc[(events.customer_id == "C00001") & (events.event == "purchase"), "price"] = 1e-44
    products["weight"] = np.resize([*extremes, -9e17, 9e17], len(products))
    products.loc[:1, "price"] = [9.9e11, 1e-50]
    customers = small_bakery.customers.assign(income=np.resize([*extremes, -9e17], 300))
    shop.configure(input={"rating_scale": [1, 5]})
    assert shop.ingest(events, products=products, customers=customers).counts["events"].quarantined
    history = shop.load_history()
    lists = score_in_memory(train_and_evaluate(history).ranker, history).main_list_table
    assert len(lists) == 3000 and np.isfinite(lists.score).all()


@limit_network_steps()
def test_training_accepts_log_of_ratings(bakery, shop):
    purchases = bakery.events[bakery.events.event == "purchase"].dropna(subset="customer_id")
    ratings = purchases.drop_duplicates(["customer_id", "product_id"])
    ratings = ratings[["timestamp", "customer_id", "product_id"]].assign(
        rating=np.resize([5, 4, 4, 1], len(ratings))
    )
    shop.configure(training=FAST_SETTINGS["training"] | {"sources": {"mf": 10}}).ingest(ratings)
    history = shop.load_history()
    ranker = train_and_evaluate(history).ranker
    is_like = (ratings.rating > 3) & (ratings.product_id != "DELIVERY")
    assert len(history.purchases) == is_like.sum()
    assert "source.mf.score" in ranker.specs
    lists = score_in_memory(ranker, history).main_list_table
    assert len(lists) == 10 * ratings.customer_id.nunique()
    assert lists.merge(ratings).empty  # no rated product is recommended, whatever its rating
