"""Loading a History from a store. The unit tests rely on `build_history` giving the same one."""

from datetime import date

import numpy as np
import pandas as pd

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.histories import HEADER, build_history
from support.scoring import get_purchased_pairs


def assert_same_history(actual, expected):
    assert actual.fingerprint == expected.fingerprint
    for name in ("as_of", "settings", "fee_ids", "currencies", "is_withdrawn", "has_renamed_ids"):
        assert getattr(actual, name) == getattr(expected, name)
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(actual.product_table, expected.product_table)
    pd.testing.assert_frame_equal(actual.customer_table, expected.customer_table)
    np.testing.assert_array_equal(actual.log.basket, expected.log.basket)
    for name in ("stock", "on_offer", "consents"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


def test_build_history_equals_stored_bakery(shop, bakery, history):
    shop.configure(input={"everyone_consents": True})
    shop.ingest(bakery.events, products=bakery.products, customers=bakery.customers)
    expected = shop.load_history(DEFAULT_END_DATE)
    assert_same_history(history, expected)
    midpoint_day = expected.first_day + (DEFAULT_END_DATE - expected.first_day) / 2
    assert_same_history(history.before(midpoint_day), expected.before(midpoint_day))


def test_build_history_equals_stored_attributes(shop):
    events = """\
        timestamp,customer_id,product_id,quantity,price,order_id,status
        2024-01-01 10:00,ann,tee-s,1,9.5,1,paid
        2024-01-02 11:00,bob,rye,2,3,2,refunded
        2024-01-03 12:00,,pie,1,4,3,paid
    """
    tables = {
        "products": """\
            product_id,parent_id,status,price
            tee-s,tee,active,9.5
            tee-m,tee,draft,9.5
            rye,,active,3
            pie,,active,4
        """,
        "customers": "customer_id,accepts_marketing\nbob,no\nann,yes\ncy,\n",
        "stock": "product_id,stock\nrye,0\npie,4\ntee-s,sold out\n",
    }
    shop.ingest(events, **tables)
    assert_same_history(build_history(events, **tables), shop.load_history())


def test_day_begins_at_local_midnight(shop):
    times = {
        "late": "2024-03-11T03:59:00Z",
        "early": "2024-03-11T04:00:00Z",
        "local": "2024-03-10 23:30",
    }
    shop.configure(time_zone="America/New_York")
    shop.ingest(HEADER + "".join(f"{time},c,{sku},purchase,,,\n" for sku, time in times.items()))
    history = shop.load_history()
    assert shop.load_history("2024-03-11").products.tolist() == ["late", "local"]
    assert get_purchased_pairs(history.before("2024-03-11")) == {("c", "late"), ("c", "local")}
    assert history.as_of == date(2024, 3, 12)


def test_past_day_uses_past_snapshots(shop):
    shop.ingest(
        HEADER + "2024-01-01,c,a,view,,,\n",
        products="id,stock,price\na,0,1\nb,1,1\n",
        customers="id,age\nc,30\n",
        as_of=date(2024, 1, 10),
    )
    shop.ingest(
        products="id,stock,price\na,1,2\nnew,1,2\n",
        customers="id,age\nc,31\n",
        as_of=date(2024, 1, 20),
    )
    latest = shop.load_history("2024-01-20")
    for history, expected_products, expected_age in [
        (shop.load_history("2024-01-05"), ["a"], 30),
        (latest.before("2024-01-05"), ["a"], 30),
        (shop.load_history("2024-01-15"), ["b"], 30),
        (latest, ["a", "new"], 31),
    ]:
        assert history.products[history.on_offer].tolist() == expected_products
        assert history.customer_attributes.frame.age.tolist() == [expected_age]
    assert "price" not in latest.before("2024-01-05").catalogue.numeric_columns
