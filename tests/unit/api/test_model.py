"""`fit`, `Model` and `load`, with simple methods. The ranker is in the integration tier."""

import pandas as pd
import pytest

import recsys
from recsys.recommenders.registry import METHODS_BY_NAME
from support.histories import build_history, build_purchase_log

PRODUCTS = pd.DataFrame({"product_id": ["bun", "tea", "jam"]})
ORDERS = build_purchase_log(bob=["bun", "tea", "jam"], ann=["tea"])


@pytest.fixture(scope="module")
def model(history):
    return recsys.BuyAgain().fit(history)


@pytest.mark.parametrize("name", METHODS_BY_NAME)
def test_public_class_wraps_method(name):
    method_class = METHODS_BY_NAME[name]
    public_class = getattr(recsys, method_class.__name__)
    assert issubclass(public_class, recsys.Recommender)
    assert public_class.name == name
    assert {public_class(), method_class()} == {method_class()}


def test_method_equality_compares_settings():
    assert recsys.ALS(factors=4) != METHODS_BY_NAME["als"](factors=5)


def test_unknown_customer_gets_fallback(model):
    lists = model.recommend(["nobody", "C00001"], k=25)
    assert lists.groupby("customer_id", sort=False).size().to_dict() == {"nobody": 25, "C00001": 25}


def test_recommend_accepts_no_customers(model):
    assert model.recommend([]).empty


def test_recommend_rejects_zero_length(model):
    with pytest.raises(recsys.RecsysError) as caught:
        model.recommend(k=0)
    assert caught.value.setting == "top_k"


def test_similar_lists_other_available_products(model, history):
    lists = model.similar("P004", k=5)
    assert set(lists.with_product_id) == {"P004"}
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5]
    assert set(lists.product_id) <= set(history.products[history.on_offer]) - {"P004"}


def test_similar_rejects_unknown_product(model):
    with pytest.raises(KeyError, match="P999"):
        model.similar("P999")


def test_similar_accepts_parent_id():
    history = build_history(ORDERS, PRODUCTS.assign(parent_id=["box", "box", None]))
    lists = recsys.BestSellers().fit(history).similar("box")
    assert lists[["with_product_id", "product_id"]].to_numpy().tolist() == [["box", "jam"]]


def test_load_without_history_has_no_customers(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(recsys.RecsysError) as caught:
        recsys.load(tmp_path / "model").recommend()
    assert caught.value.code == "no_history"


def test_load_rejects_truncated_file(model, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(recsys.RecsysError) as caught:
        recsys.load(path)
    assert (caught.value.code, caught.value.path) == ("damaged", path)


def test_load_combines_eligibility_rules(tmp_path):
    history = build_history(ORDERS, PRODUCTS, repeats="allow")
    recsys.BestSellers().fit(history, rules={"blocked_products": ["tea"]}).save(tmp_path / "model")
    products = pd.DataFrame({"product_id": ["bun", "tea", "jam", "pie"], "stock": [0, 1, 1, 1]})
    new_history = build_history(ORDERS, products, rules={"blocked_products": ["jam"]})
    lists = recsys.load(tmp_path / "model", new_history).recommend("ann")
    assert lists.product_id.tolist() == ["pie"]


def test_save_omits_column_with_customer_ids(bakery, tmp_path):
    customers = bakery.customers.assign(referred_by=["C00007", "C00008"] * 300)
    history = build_history(bakery.events.head(2000), customers=customers)
    recsys.BestSellers().fit(history).save(tmp_path / "model")
    assert b"c00007" not in (tmp_path / "model").read_bytes().lower()


@pytest.mark.parametrize(("half_life", "expected"), [(1, "new"), (1000, "old")])
def test_fallback_uses_best_sellers_settings(half_life, expected):
    events = (
        build_purchase_log(ann=["old"], bob=["old"], cy=["old"]) + "2024-02-01,di,new,purchase,,,\n"
    )
    methods = {"best_sellers": {"half_life": half_life}}
    model = recsys.BuyAgain().fit(build_history(events), methods=methods)
    assert model.recommend("stranger").product_id[0] == expected


@pytest.mark.parametrize(("days", "is_listed"), [(5, False), (30, True)])
def test_reserved_ranks_use_new_products_settings(days, is_listed):
    events = build_purchase_log(ann=["a", "b"], bob=["a", "b"]).replace("2024-01-01", "2023-01-01")
    events += (
        "2024-01-01,cy,c,view,,,\n2024-01-20,bob,a,purchase,,,\n2024-01-20,bob,b,purchase,,,\n"
    )
    settings = {"methods": {"new_products": {"days": days}}, "rules": {"new_ranks": [2]}}
    model = recsys.BestSellers().fit(build_history(events), repeats="allow", **settings)
    assert ("c" in set(model.recommend("ann", k=2).product_id)) == is_listed


@pytest.mark.parametrize("settings", [{"time_zone": "Asia/Tokyo"}, {"topk": 3}])
def test_fit_names_invalid_setting(history, settings):
    with pytest.raises(recsys.RecsysError) as caught:
        recsys.ALS().fit(history, **settings)
    assert [caught.value.setting] == list(settings)


def test_fit_rejects_data_frame():
    with pytest.raises(TypeError, match="from_frames"):
        recsys.ALS().fit(PRODUCTS)


def test_evaluate_rejects_class(history):
    with pytest.raises(TypeError, match="ALS"):
        recsys.evaluate([recsys.ALS], history)


@pytest.mark.parametrize("key", ["17850", "17850.0", 17850, 17850.0, " ANN@example.com"])
def test_recommend_returns_key_as_given(key):
    events = build_purchase_log(**{"17850.0": ["hat"], "12000.0": ["coat"], "12001.0": ["coat"]})
    history = build_history(events, customers="id,email\n17850,ann@example.com\n")
    lists = recsys.BuyAgain().fit(history, repeats="allow").recommend([key], k=1)
    [(customer_id, product_id)] = zip(lists.customer_id, lists.product_id, strict=True)
    assert (customer_id, type(customer_id), product_id) == (key, type(key), "hat")


def test_evaluate_applies_rules():
    days = pd.date_range("2024-01-01", "2024-02-29")
    rows = [(day, f"c{number}", "bread") for day in days for number in range(20)]
    columns = ["timestamp", "customer_id", "product_id"]
    history = build_history(pd.DataFrame([*rows, (days[0], "c0", "jam")], columns=columns))
    unrestricted = recsys.evaluate(["best_sellers"], history, windows=1)
    rules = {"blocked_products": ["bread"]}
    restricted = recsys.evaluate(["best_sellers"], history, windows=1, rules=rules)
    assert (unrestricted.ndcg[0], restricted.ndcg[0]) == (1, 0)
