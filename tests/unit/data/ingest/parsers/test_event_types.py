"""Event names and order statuses."""

import pytest

from recsys.core.errors import SettingsError
from recsys.data.ingest.parsers.event_types import is_cancelled_status
from support.native_rows import parse_events
from support.source_samples import CSV


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("wc-failed", True),
        ("Payment Failed", True),
        ("Shipped - Returned to Seller", True),
        ("CancelledByCustomer", True),
        ("Remboursé", True),
        ("Paiement refusé", True),
        ("Return period expired", False),
        ("Refund rejected", False),
        ("partially_refunded", False),
        ("Cancellation requested", False),
        ("Not cancelled", False),
        ("Teilweise erstattet", False),
        ("Awaiting Shipment", False),
    ],
)
def test_is_cancelled_status(status, expected):
    assert is_cancelled_status(status) == expected


def test_event_names_reject_unknown_type():
    with pytest.raises(SettingsError) as caught:
        parse_events(CSV, input={"event_names": {"ping": "pong"}})
    assert (caught.value.code, caught.value.setting) == ("unknown_event_type", "input.event_names")
