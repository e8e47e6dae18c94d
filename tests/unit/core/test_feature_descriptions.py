"""Descriptions of the ranker's features."""

import pytest

from recsys.core.feature_descriptions import describe_feature
from recsys.recommenders.registry import METHODS_BY_NAME


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("customer.rating", "the average rating that the customer gives"),
        ("product.rating", "its average rating"),
        ("pair.rating", "the customer's latest rating of it"),
        ("source.buy_again.rank", "buy again: its rank"),
    ],
)
def test_describe_feature_looks_up_name(name, expected):
    assert describe_feature(name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pair.views_1d", "the customer's views of it in the last 1 day"),
        ("pair.views_30d", "the customer's views of it in the last 30 days"),
        ("pair.order_share_5", "share of the customer's last ~5 orders that had it"),
        ("product.given.brand", "its brand, from the products file"),
        ("customer.given.{age}", "the customer's {age}, from the customers file"),
    ],
)
def test_describe_feature_fills_template(name, expected):
    assert describe_feature(name) == expected


@pytest.mark.parametrize("method_name", METHODS_BY_NAME)
def test_describe_feature_covers_builtin_method(method_name):
    assert describe_feature(f"source.{method_name}.score").endswith(": its score")


@pytest.mark.parametrize(
    "name",
    [
        "",
        "unknown",
        "product.custom.name_length",
        "source.plugin.score",
        "source.als.unknown",
        "pair.views_7days",
    ],
)
def test_describe_feature_returns_unknown_name(name):
    assert describe_feature(name) == name
