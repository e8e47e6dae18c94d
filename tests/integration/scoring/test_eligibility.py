"""No output, route or API call gives a forbidden product, under any of a customer's keys."""

import re

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import Phase, given, settings

from recsys.core.run_dates import RunDates
from recsys.data.history import load_history
from recsys.lookup import list_for
from recsys.outputs import publisher
from recsys.outputs.service.app import create_app
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.batch_scorer import score_all_customers
from recsys.scoring.model import fit_model
from support.eligibility_oracle import random_shops
from support.scoring import FAST_METHODS
from support.shop import Shop

TOKEN = "0123456789abcdef"
OUTPUTS = {
    "files": ["out/lists.csv"],
    "email": "email.csv",
    "email_tool": "klaviyo",
    "shopify": "shopify.csv",
    "woocommerce": "woocommerce.csv",
    "audiences": ["p1", "p2", "p3"],
}
ROUTES = [
    "/lists/recommendations?k=10",
    "/lists/discover?k=10",
    "/lists/best_sellers?k=10",
    "/similar?product_id=p0",
    "/bought-together?product_id=p1",
    "/basket?product_id=p2&product_id=p3",
]


def publish_shop(shop, random_shop):
    shop.configure(**random_shop.settings, outputs=OUTPUTS, extra_lists=True, methods=FAST_METHODS)
    # With `as_of`, the lists are for a day before the first products file, and its stock.
    shop.ingest(random_shop.events, products=random_shop.products, customers=random_shop.customers)
    if random_shop.as_of:
        shop.ingest(stock=random_shop.products[["product_id", "stock"]], as_of=random_shop.as_of)
    dates = RunDates.from_request(random_shop.as_of, shop.settings.get_local_date())
    history = load_history(shop.workspace, shop.settings, dates)
    recommendations = score_all_customers(BuyAgain(), 1, history)
    publisher.publish_lists(recommendations, history, shop.workspace, [])
    publisher.export_files(recommendations, history, shop.workspace, [], is_live=True)
    return history


def check_files(shop, random_shop):
    for file in (shop.workspace.root / "out").glob("*.csv"):
        rows = pd.read_csv(file, dtype=str)
        if "product_id" in rows and file.name != "lists.products.csv":
            for row in rows.to_dict("records"):
                forbidden_ids = random_shop.find_forbidden(row.get("customer_id"))
                assert row["product_id"] not in forbidden_ids, file

    products = random_shop.products
    forbidden = products[products.product_id.isin(random_shop.find_forbidden())]
    references = {*forbidden.handle, *(f"id:{number}" for number in forbidden.id)}
    for name in ("shopify.csv", "woocommerce.csv"):
        export = pd.read_csv(shop.workspace.resolve_path(name), dtype=str)
        related_values = export.iloc[:, -2:].stack().dropna()
        assert references.isdisjoint(re.split("[;,] ", ", ".join(related_values))), name

    keys = random_shop.list_keys()
    for _, row in pd.read_csv(shop.workspace.resolve_path("email.csv"), dtype=str).iterrows():
        for customer_id in keys[row["Email Address"].upper()]:
            assert random_shop.find_forbidden(customer_id).isdisjoint(row.filter(regex=r"\d_id$"))


def check_keys(shop, random_shop, history):
    client = TestClient(
        create_app(shop.workspace.lists_file, TOKEN), headers={"Authorization": f"Bearer {TOKEN}"}
    )
    keys = random_shop.list_keys()
    api_lists = fit_model(BuyAgain(), history, {}).recommend(list(keys))
    for key, customer_ids in keys.items():
        forbidden = set().union(*map(random_shop.find_forbidden, customer_ids))
        if len(customer_ids) == 1:
            forbidden |= random_shop.find_repeats(customer_ids[0])
        lists = {
            route: [
                item["product_id"]
                for item in client.get(f"{route}&customer_id={key}").json()["items"]
            ]
            for route in ROUTES
        }
        lists["list_for"] = [row["product_id"] for row in list_for(key, shop.workspace.root)]
        lists["recommend"] = api_lists.product_id[api_lists.customer_id == key].tolist()
        for name, product_ids in lists.items():
            assert forbidden.isdisjoint(product_ids), (name, key)
        customer_list = api_lists.product_id[api_lists.customer_id == customer_ids[0]].tolist()
        expected = customer_list if len(customer_ids) == 1 else []
        assert lists[ROUTES[0]] == lists["list_for"] == lists["recommend"] == expected, key


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=8, phases=[Phase.generate])  # shrinking would take minutes
@given(random_shops())
def test_outputs_exclude_forbidden_products(tmp_path_factory, random_shop):
    shop = Shop(tmp_path_factory.mktemp("eligibility"))
    history = publish_shop(shop, random_shop)
    check_files(shop, random_shop)
    check_keys(shop, random_shop, history)
