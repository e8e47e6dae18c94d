import pytest

from recsys.core.text import format_count


@pytest.mark.parametrize(("count", "expected"), [(0, "0 days"), (1, "1 day"), (1200, "1,200 days")])
def test_format_count_agrees_in_number(count, expected):
    assert format_count(count, "day") == expected


def test_format_count_uses_irregular_plural():
    assert format_count(2, "category", "categories") == "2 categories"
