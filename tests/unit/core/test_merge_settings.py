import pytest

from recsys.core.settings.merge import SQL_SOURCE, MergeSettings


@pytest.mark.parametrize(
    ("source", "path", "expected"),
    [
        ("../exports", "/srv/shop/exports/2024/orders.csv", True),
        ("../exports/orders*.csv", "/srv/shop/exports/orders (1).csv", True),
        ("/srv/shop/orders.csv", "/srv/shop/orders.csv", True),
        ("s3://shop/exports/", "s3://shop/exports/orders.csv", True),
        ("orders [1].csv", "/srv/shop/orders [1].csv", True),
        ("orders.csv", "/srv/shop/old-orders.csv", False),
        ("../exports", SQL_SOURCE, False),
        ("**", SQL_SOURCE, True),
    ],
)
def test_source_matches_path(source, path, expected):
    assert MergeSettings(source=source).matches_path(path) == expected
