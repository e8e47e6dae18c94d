import pytest

from recsys.core.errors import RecsysError
from recsys.operations.run_outcome import check_customers_served
from support.operations import build_publication_record, build_run_record


def check_run(served_count, has_customers=True, is_file_request=False, is_deployed=False):
    """Check a run that published lists for `served_count` customers, or nothing for None."""
    publication = None if served_count is None else build_publication_record(customers=served_count)
    return check_customers_served(
        build_run_record(publication=publication),
        has_customers=has_customers,
        is_file_request=is_file_request,
        is_deployed=is_deployed,
    )


@pytest.mark.parametrize(
    ("served_count", "options", "expected"),
    [
        (2, {}, True),
        (2, {"is_deployed": True}, True),
        (0, {"has_customers": False, "is_deployed": True}, True),
        (0, {}, False),
        (None, {"is_file_request": True}, False),
        (None, {"is_file_request": True, "is_deployed": True}, False),
    ],
)
def test_customers_served(served_count, options, expected):
    assert check_run(served_count, **options) is expected


@pytest.mark.parametrize(
    ("served_count", "options", "code"),
    [
        (None, {}, "later_lists_exist"),
        (None, {"is_deployed": True}, "later_lists_exist"),
        (0, {"is_deployed": True}, "no_customer_served"),
    ],
)
def test_customers_not_served_fails(served_count, options, code):
    with pytest.raises(RecsysError) as raised:
        check_run(served_count, **options)
    assert raised.value.code == code
