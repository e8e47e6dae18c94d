"""The Python API from data frames to lists, as the guide uses it."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recsys
from recsys.core import serialization
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.models import FMRegressor
from support.histories import FAST_SETTINGS

CUSTOMER_IDS = ["C00007", "C00001", "C00200"]
ALLERGY_RULES = {"restrictions": [{"customer": "allergies", "avoids": "allergens"}]}


@pytest.fixture(scope="module")
def history(bakery):
    return recsys.History.from_frames(
        bakery.events, bakery.products, bakery.customers, **FAST_SETTINGS
    )


@pytest.fixture(scope="module")
def model(history):
    return recsys.Ranker().fit(history)


@pytest.fixture(scope="module")
def customer_events(bakery):
    return bakery.events[bakery.events.customer_id.isin(CUSTOMER_IDS)]


def assert_lists_equal(actual, expected):
    assert len(expected)
    assert_frame_equal(actual, expected, rtol=1e-3, atol=1e-4)


def create_orders(*rows):
    orders = pd.DataFrame(rows, columns=["customer_id", "product_id"])
    return orders.assign(timestamp="2024-01-01")


FRESH_PROCESS_SCRIPT = """
import logging, os, sys
environment = dict(os.environ)
import recsys
assert not {"numpy", "pandas", "pydantic"} & set(sys.modules)
print(*sorted(os.environ.keys() - environment.keys()))

import pandas as pd
times = ["2024-01-01"] * 30 + ["never"]
events = pd.DataFrame({"time": times, "user": range(31), "sku": "a"})
recsys.Ranker().fit(recsys.History.from_frames(events)).recommend_for(events.head(30))
assert "numba" in sys.modules and not {"prefect", "mlflow"} & set(sys.modules)
assert "OMP_WAIT_POLICY" not in os.environ and not logging.getLogger("recsys").handlers
"""


def test_api_in_fresh_process():
    """Check that the import sets only telemetry variables, loads no server library, and warns."""
    process = subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS_SCRIPT], env={}, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == [
        "DO_NOT_TRACK",
        "GX_ANALYTICS_ENABLED",
        "HF_HUB_DISABLE_TELEMETRY",
        "MLFLOW_DISABLE_TELEMETRY",
        "MLFLOW_MODEL_CATALOG_URI",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY",
        "PREFECT_SERVER_ANALYTICS_ENABLED",
    ]
    assert "Warning" in process.stderr and "1 of 31 rows" in process.stderr


def test_recommend_ignores_other_customers(model, bakery, customer_events):
    all_lists = model.recommend()
    assert model.method == "ranker" and all_lists.reason.notna().all()
    expected = all_lists.set_index("customer_id").loc[CUSTOMER_IDS].reset_index()
    assert_lists_equal(model.recommend(CUSTOMER_IDS), expected)

    customers = bakery.customers[bakery.customers.customer_id.isin(CUSTOMER_IDS)]
    actual = model.recommend_for(customer_events, customers=customers)
    assert_lists_equal(actual, model.recommend(sorted(CUSTOMER_IDS)))


def test_recommend_fills_long_lists(model):
    lists = model.recommend(["unknown", "C00001"], k=25)
    list_sizes = lists.groupby("customer_id", sort=False).size().to_dict()
    assert list_sizes == {"unknown": 25, "C00001": 25}


def test_recommend_accepts_no_customers(model):
    assert model.recommend([]).empty


def test_save_omits_customer_ids(model, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    assert b"C00001" not in path.read_bytes()


def test_load_reproduces_lists(model, history, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    loaded = recsys.load(path, history)
    assert_lists_equal(loaded.recommend(CUSTOMER_IDS), model.recommend(CUSTOMER_IDS))
    assert_lists_equal(loaded.similar(), model.similar())


@pytest.mark.parametrize(
    ("method", "tolerance"),
    [(recsys.ALS(), 0.02), (recsys.FM(epochs=1), 0.02), (recsys.SimilarCustomers(panel=50), 0.5)],
)
def test_scorer_size_ignores_customer_count(history, tmp_path, method, tolerance):
    sizes = []
    for fitted_history in (history, history.draw_sample(len(history.log) // 4)):
        serialization.save_object(method.fit_cached(fitted_history), tmp_path / "scorer")
        sizes.append((tmp_path / "scorer").stat().st_size)
    assert sizes[0] == pytest.approx(sizes[1], rel=tolerance)


def test_rules_apply_to_all_customers(history, bakery, customer_events):
    categories = bakery.products.set_index("product_id").category
    rules = {"blocked_categories": [categories["P004"]], "max_per_category": 2}
    model = recsys.ALS(factors=8).fit(history, rules=rules, repeats="exclude")
    purchases = customer_events[customer_events.event == "purchase"]
    for lists in (model.recommend(CUSTOMER_IDS), model.recommend_for(customer_events)):
        counts = lists.groupby(["customer_id", lists.product_id.map(categories)]).size()
        assert counts.max() == 2 and categories["P004"] not in counts.index.levels[1]
        assert lists.merge(purchases, on=["customer_id", "product_id"]).empty


def test_model_preserves_integer_ids():
    events = pd.DataFrame({"user_id": [1, 2, 2], "item_id": [10, 10, 11], "date": "2024-01-01"})
    history = recsys.History.from_frames(events.astype({"user_id": "category"}))
    assert recsys.BuyAgain().fit(history, rules={"blocked_products": [11]}).recommend().empty
    model = recsys.SimilarProducts().fit(history, repeats="exclude")
    lists = model.recommend([1.0, np.nan])
    assert lists[["customer_id", "product_id"]].to_numpy().tolist() == [[1, 11]]
    assert model.similar(10).product_id.tolist() == [11]


def test_from_frames_ignores_events_after_as_of(small_bakery):
    as_of = DEFAULT_END_DATE - timedelta(10)
    all_events = small_bakery.events
    lists = []
    for events in (all_events, all_events[all_events.timestamp < pd.Timestamp(as_of)]):
        history = recsys.History.from_frames(events, as_of=as_of)
        lists.append(recsys.ALS(factors=8).fit(history).recommend(CUSTOMER_IDS))
    assert_lists_equal(*lists)


def test_evaluate_ranks_methods(history):
    methods = [recsys.BestSellers(), recsys.BuyAgain(half_life=30), "als:factors=8"]
    table = recsys.evaluate(methods, history, windows=2).query("group == 'all'")
    assert set(table.method) == {"best_sellers", "buy_again:half_life=30.0", "als:factors=8"}
    assert table.ndcg.is_monotonic_decreasing and table.method.iloc[-1] == "best_sellers"


def test_training_table_labels_match_purchases(history, bakery):
    table = recsys.training_table(history)
    purchases = bakery.events[bakery.events.event == "purchase"]
    keys = ["customer_id", "product_id", "window"]
    rows = table.loc[table.label == 1, keys].merge(purchases, how="left")
    rows["is_in_window"] = (rows.timestamp - rows.window).dt.days.between(0, 6)
    assert rows.groupby(keys).is_in_window.any().all()
    assert {"pair.purchases", "source.als.score"} < set(table) and (table.label == 0).any()


def test_xgboost_learner_round_trips(history, model, tmp_path):
    tree_model = recsys.Ranker(learner="xgboost").fit(history)
    tree_model.save(tmp_path / "model.npz")
    lists = recsys.load(tmp_path / "model.npz", history).recommend(CUSTOMER_IDS)
    assert tree_model.method == "ranker" and lists.reason_code.nunique() > 1
    assert not np.allclose(lists.score, model.recommend(CUSTOMER_IDS).score)


@pytest.mark.parametrize("allergies", [["none", "none"], [None, 0]])
def test_restriction_applies_to_new_customers(allergies):
    orders = create_orders(("bob", "bun"), ("bob", "tea"), ("bob", "jam"), ("ann", "tea"))
    products = pd.DataFrame({"id": ["bun", "tea", "jam"], "allergens": ["gluten", "none", "none"]})
    customers = pd.DataFrame({"id": ["ann", "bob"], "allergies": allergies})
    history = recsys.History.from_frames(orders, products, customers, rules=ALLERGY_RULES)
    model = recsys.BestSellers().fit(history)
    for column in ("allergies", "allergy"):
        new_customers = pd.DataFrame({"id": ["cy"], column: ["gluten"]})
        lists = model.recommend_for(create_orders(("cy", "tea")), customers=new_customers)
        assert lists.product_id.tolist() == ["jam"]


def test_later_event_affects_only_its_customer(model, customer_events):
    later_event = customer_events.tail(1).assign(
        customer_id="new",
        timestamp=pd.Timestamp(DEFAULT_END_DATE + timedelta(40)),
        product_id="P004",
        event="view",
    )
    actual = model.recommend_for(pd.concat([customer_events, later_event]))
    separate_lists = [model.recommend_for(customer_events), model.recommend_for(later_event)]
    assert_lists_equal(actual, pd.concat(separate_lists, ignore_index=True))


@pytest.mark.filterwarnings("error::UserWarning")
def test_recommend_for_accepts_inactivity_gap(history):
    days = [*pd.date_range("2026-01-01", periods=12), pd.Timestamp("2026-05-30")]
    visits = pd.DataFrame({"time": days, "user": "ann", "sku": "P004"})
    assert len(recsys.BestSellers().fit(history).recommend_for(visits)) == 10


def test_load_rejects_estimator_file(tmp_path):
    interactions = pd.DataFrame({"customer": ["a", "b"], "product": ["x", "y"]})
    FMRegressor().fit(interactions, [1.0, 2.0]).save(tmp_path / "estimator.npz")
    with pytest.raises(recsys.RecsysError) as raised:
        recsys.load(tmp_path / "estimator.npz")
    assert raised.value.code == "not_a_model"
