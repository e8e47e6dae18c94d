import pytest

from recsys.core.errors import InputError
from support.native_rows import parse_attributes


def test_read_rejects_deep_nesting():
    with pytest.raises(InputError) as caught:
        parse_attributes("<rss>" + "<item>" * 100_000, "products", "feed.xml")
    assert caught.value.code == "nesting_too_deep"
