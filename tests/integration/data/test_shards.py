"""A sharded History gives the same lists as an in-memory one, and sampling preserves rules."""

from dataclasses import fields
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.core.columns import PRIVATE_OUTPUT_TABLES
from recsys.core.errors import RecsysError
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.data.history import History, baskets, load_history
from recsys.data.history.loader import shard_plan, shard_writer
from recsys.data.history.loader.load import read_history_data
from recsys.data.simulation.bakery import DEFAULT_END_DATE, Bakery
from recsys.kernels.threads import use_thread_count
from recsys.operations.monitoring.uplift import compute_uplift
from recsys.operations.registry.registry import ModelRegistry
from recsys.operations.report.data_summary import summarize_data
from recsys.outputs import email_export
from recsys.ranking.training import RankerTrainer
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.batch_scorer import score_all_customers
from recsys.scoring.model import build_model
from recsys.scoring.prices import compute_current_prices
from recsys.scoring.rules.eligibility import compute_inactive_days
from support.histories import FAST_SETTINGS, build_source
from support.trained_ranker import limit_network_steps, register_evaluation, train_and_evaluate

MAX_EVENTS = 15_000
ALL_OUTPUT_SETTINGS = FAST_SETTINGS | {
    "rules": {"restrictions": [{"customer": "allergies", "avoids": "allergens"}]},
    "lists": {"aisles": {"per": "category", "k": 2}},
    "outputs": {"audiences": ["P004", "P001"], "audience_size": 50, "email_tool": "klaviyo"},
    "holdout": {"share": 0.2, "since": DEFAULT_END_DATE - timedelta(14)},
}
SAMPLE_TRAINING = {"training": FAST_SETTINGS["training"] | {"max_events": MAX_EVENTS}}
SAMPLED_SETTINGS = ALL_OUTPUT_SETTINGS | SAMPLE_TRAINING


@pytest.fixture(autouse=True)
def _limit_training_steps():
    with limit_network_steps():
        yield


@pytest.fixture(scope="module")
def frames():
    """Tables with guests, late logins, returns, impressions, and one customer's unique allergy."""
    bakery, rng = Bakery(customer_count=1300, day_count=42), np.random.default_rng(0)
    events, customers = bakery.events, bakery.customers
    events["visitor_id"] = "device-" + events.customer_id
    events.loc[rng.random(len(events)) < 0.05, "customer_id"] = None
    sales = events[events.event == "purchase"]
    extra_events = [
        sales[::40].assign(event="return", timestamp=sales.timestamp[::40] + pd.Timedelta("1h")),
        sales[::7].assign(event="impression", order_id=None),
        sales[:3].assign(product_id=["rare-1", "rare-2", "rare-3"]),
    ]
    allergies = np.where(rng.random(len(customers)) < 0.3, "nuts", "none").astype(object)
    allergies[-1] = "egg"
    customers = customers.assign(
        allergies=allergies,
        email=[f"box{number % 1100}@example.com" for number in range(len(customers))],
        accepts_marketing=rng.choice(["yes", "no"], len(customers), p=[0.8, 0.2]),
    )
    products = bakery.products.drop(columns=["price", "stock"])
    products["allergens"] = rng.choice(["nuts", "egg", "none"], len(products))
    return pd.concat([events, *extra_events]), products, customers[20:]


@pytest.fixture(scope="module")
def source(frames):
    return build_source(Settings(), *frames, as_of=DEFAULT_END_DATE)[0]


def load_sharded_history(source, settings, max_shard_events, temporary_store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard_plan, "MAX_SHARD_EVENTS", max_shard_events)
        patch.setattr(shard_writer, "_BATCH_ROWS", 7000)
        return History.from_data(
            read_history_data(source, Settings(**settings), DEFAULT_END_DATE, None, temporary_store)
        )


@pytest.fixture(scope="module")
def full_history(source):
    """The in-memory History of every customer."""
    return load_sharded_history(source, ALL_OUTPUT_SETTINGS, 10**6, None)


@pytest.fixture(scope="module")
def sample(source):
    """The sampled History, with every customer stored in three shards."""
    return load_sharded_history(source, SAMPLED_SETTINGS, 1000, TemporaryStore())


def build_outputs(recommender, history):
    result = score_all_customers(recommender, 1, history)
    tables = {
        name: result.read_table(name)
        for name in filter(result.has_table, result.columns_by_table | PRIVATE_OUTPUT_TABLES)
    }
    tables["e-mail"] = pd.concat(email_export.iter_email_chunks(result, history), ignore_index=True)
    return {name: table.astype("str") for name, table in tables.items()}


def assert_same_tables(actual, expected):
    assert set(actual) == set(expected)
    for name, table in actual.items():
        pd.testing.assert_frame_equal(table, expected[name], obj=name)


def assert_same_events(actual, expected):
    assert actual.customers.equals(expected.customers)
    for field in fields(expected.log):
        for name in ("log", "impressions"):
            values = (getattr(getattr(history, name), field.name) for history in (actual, expected))
            np.testing.assert_array_equal(*values, err_msg=f"{name}.{field.name}")


def test_shards_equal_history_in_memory(source, full_history):
    sharded = load_sharded_history(source, ALL_OUTPUT_SETTINGS, 1000, TemporaryStore())
    assert len(sharded.stored_shards) == 3
    assert sharded.fingerprint == full_history.fingerprint
    assert_same_events(sharded, full_history)
    assert_same_events(load_sharded_history(source, ALL_OUTPUT_SETTINGS, 1000, None), full_history)
    ranker = RankerTrainer(full_history).fit()
    expected = build_outputs(ranker, full_history)
    assert {"audiences", "offers", "assignments", "restricted_customers"} <= set(expected)
    assert_same_tables(build_outputs(ranker, sharded), expected)
    settings = full_history.settings
    assert summarize_data(sharded, settings) == summarize_data(full_history, settings)


def test_sampled_lists_ignore_parallelism(source, sample):
    one_shard = load_sharded_history(source, SAMPLED_SETTINGS, 10**6, TemporaryStore())
    assert one_shard.fingerprint == sample.fingerprint
    assert 13_000 < (sample.log.customer >= 0).sum() <= MAX_EVENTS
    ranker = RankerTrainer(one_shard).fit()
    with use_thread_count(1):
        expected = build_outputs(ranker, one_shard)
    assert_same_tables(build_outputs(ranker, sample), expected)
    customer_count = expected["recommendations"].customer_id.nunique()
    assert customer_count == sample.customer_count > 3 * sample.shape[0]


def test_sampled_method_equals_loader_sample(source, full_history):
    max_events = 3000
    settings = ALL_OUTPUT_SETTINGS | {"training": {"max_events": max_events}}
    expected = load_sharded_history(source, settings, 1000, TemporaryStore())
    assert 0 < (expected.log.customer < 0).sum() < (full_history.log.customer < 0).sum()
    assert_same_events(full_history.draw_sample(max_events), expected)
    assert full_history.draw_sample(max_events).fingerprint == expected.fingerprint


def test_sample_keeps_shop_totals(full_history, sample):
    assert (sample.log.sum_by_product() == 0).sum() > (full_history.log.sum_by_product() == 0).sum()
    for compute_statistic in (
        compute_inactive_days,
        compute_current_prices,
        lambda history: history.before(DEFAULT_END_DATE - timedelta(9)).first_seen,
    ):
        np.testing.assert_array_equal(compute_statistic(sample), compute_statistic(full_history))
    np.testing.assert_allclose(sample.popularity(7), full_history.popularity(7), rtol=0.06)
    expected_totals = summarize_data(full_history, full_history.settings).totals
    assert summarize_data(sample, full_history.settings).totals[:2] == expected_totals[:2]
    actual, expected = build_outputs(BuyAgain(), sample), build_outputs(BuyAgain(), full_history)
    for name in ("restricted_customers", "restricted_products", "assignments"):
        pd.testing.assert_frame_equal(actual[name], expected[name])
    bought_together_tables = [
        tables["bought_together"].astype({"score": float}) for tables in (actual, expected)
    ]
    pd.testing.assert_frame_equal(*bought_together_tables, atol=2e-6)  # summation order differs
    assert actual["buy_again"].customer_id.equals(expected["buy_again"].customer_id)
    period = (
        full_history.settings.get_active_experiment(DEFAULT_END_DATE),
        DEFAULT_END_DATE - timedelta(14),
        DEFAULT_END_DATE,
    )
    assert compute_uplift(sample, *period) == compute_uplift(full_history, *period)


def test_basket_limit_ignores_shard_count(source, full_history, monkeypatch):
    all_baskets = full_history.baskets
    monkeypatch.setattr(baskets, "MAX_BASKET_LINES", len(all_baskets.age_days) // 5)
    one_shard = load_sharded_history(source, SAMPLED_SETTINGS, 10**6, TemporaryStore()).baskets
    three_shards = load_sharded_history(source, SAMPLED_SETTINGS, 1000, TemporaryStore()).baskets
    max_age_days = one_shard.max_age_days
    assert max_age_days == three_shards.max_age_days
    line_count_with_extra_day = (all_baskets.age_days <= max_age_days + 1).sum()
    assert len(one_shard.age_days) <= baskets.MAX_BASKET_LINES < line_count_with_extra_day
    expected = all_baskets._select_recent(max_age_days).to_matrix(30)
    for actual in (one_shard.to_matrix(30), three_shards.to_matrix(30)):
        np.testing.assert_allclose(
            (actual.T @ actual).toarray(), (expected.T @ expected).toarray(), rtol=1e-4
        )


def test_sampled_champion_equals_batch_lists(shop, frames):
    events, products, customers = frames
    shop.ingest(events, products=products, customers=customers)
    shop.workspace.settings_file.write_text(f"training.max_events = {MAX_EVENTS}")
    settings = Settings.load(shop.workspace.settings_file)
    dates = RunDates.from_day(DEFAULT_END_DATE)
    sample = load_history(shop.workspace, settings, dates, TemporaryStore())
    evaluation = train_and_evaluate(sample.with_settings(FAST_SETTINGS | SAMPLE_TRAINING))
    register_evaluation(evaluation, ModelRegistry(shop.workspace, settings))
    expected = score_all_customers(evaluation.ranker, 1, sample).read_table("recommendations")
    actual = recsys.Workspace(shop.workspace.root).champion(DEFAULT_END_DATE).recommend()
    for name in ("customer_id", "product_id", "reason"):
        assert actual[name].tolist() == expected[name].tolist()


def test_ranker_fit_uses_its_sample(full_history):
    history = full_history.with_settings(SAMPLE_TRAINING)
    model = recsys.Ranker().fit(history)
    expected = build_model(
        model._context.recommender, "", history.draw_sample(MAX_EVENTS)
    ).recommend()
    actual = model.recommend(expected.customer_id.unique())
    assert (actual.product_id == expected.product_id).mean() > 0.999
    assert model.recommend().customer_id.nunique() == history.shape[0]


def test_evaluated_ranker_uses_given_events(full_history):
    history = full_history.with_settings(SAMPLE_TRAINING)
    assert recsys.Ranker().fit_scorer(history).ranker.sample_events == len(history.log) > MAX_EVENTS
    with pytest.raises(RecsysError, match="one sample"):
        recsys.evaluate([recsys.Ranker(max_events=2000)], history)
