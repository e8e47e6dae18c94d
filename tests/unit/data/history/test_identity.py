import pandas as pd
import pytest

from support.histories import build_history, build_purchase_log

LOG = """\
timestamp,customer_id,email,loyalty_card,visitor_id,product_id
2024-01-01,1042,ann.work@example.com,L-77,ann-phone,rye
2024-01-01,1042,,,kiosk,pie
2024-01-01,1043,ann@example.com,,kiosk,pie
2024-01-01,1043,,55,1042,pie
"""
CUSTOMERS = """\
customer_id,email,card_number,first_name,phone,age
1042,Ann@Example.com,9000000000001,Ann,555,30
1043,home@example.com,7,Ann,555,30
1044,home@example.com,,Cy,556,40
"""


@pytest.fixture(scope="module")
def history():
    return build_history(LOG, customers=CUSTOMERS)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("1042", ["1042"]),  # also another customer's device
        ("1042.0", ["1042"]),
        ("ANN@example.com", ["1042"]),  # the customers file takes precedence over a log
        ("ann.work@example.com", ["1042"]),
        ("9000000000001", ["1042"]),
        ("L-77", ["1042"]),
        ("ann-phone", ["1042"]),
        ("kiosk", ["1042", "1043"]),
        ("home@example.com", ["1043", "1044"]),
        ("7", ["7"]),  # may be a new customer's id
        ("55", ["55"]),
        ("New@example.com", ["new@example.com"]),
    ],
)
def test_find_customer_ids_by_key(history, key, expected):
    assert history.identity_resolver.find_customer_ids(pd.Series([key])).tolist() == expected


def test_resolve_gives_null_for_shared_key(history):
    resolved = history.identity_resolver.resolve(pd.Series(["kiosk", "L-77"], ["a", "b"]))
    assert resolved.fillna("").to_dict() == {"a": "", "b": "1042"}


def test_unlogged_aliases_are_one_customer():
    customers = "email,age\nAnn@x.com,1\nANN@x.com,1\nBob@x.com,2\nbob@x.com,2\n"
    history = build_history(build_purchase_log(cy=["rye"]), customers=customers)
    assert history.customers.tolist() == ["ANN@x.com", "bob@x.com", "cy"]
    assert history.identity_resolver.resolve(pd.Series(["ann@x.com"]))[0] == "ANN@x.com"


def test_attributes_omit_contact_columns(history):
    assert set(history.customer_attributes.fields) == {"age"}
    assert history.customer_table[["first_name", "phone", "email"]].isna().all(axis=None)
