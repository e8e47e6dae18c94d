from datetime import date

import numpy as np
import pytest

from support.histories import HEADER, build_history, build_purchase_log
from support.scoring import get_purchased_pairs


def test_guests_count_for_popularity_only():
    history = build_history(
        HEADER
        + "2024-01-01,,a,purchase,1,1,o1\n2024-01-01,,a,purchase,1,1,o2\n2024-01-01,c,b,purchase,99,1,o3\n"
    )
    assert history.customers.tolist() == ["c"]
    assert get_purchased_pairs(history) == {("c", "b")}
    assert history.popularity(7)[0] == pytest.approx(2 * history.popularity(7)[1])
    assert history.guest_event_share == pytest.approx(2 / 3)


def test_return_applies_from_its_own_date():
    history = build_history(
        """\
        InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID
        1,all,6,2024-01-01,2,c
        1,some,6,2024-01-01,2,c
        2,all,1,2024-01-01,2,d
        C1,all,-6,2024-01-05,2,c
        C1,some,-2,2024-01-05,2,c
        """
    )
    assert get_purchased_pairs(history) == {("c", "some"), ("d", "all")}
    earlier = history.before(date(2024, 1, 5))
    assert get_purchased_pairs(earlier) == {("c", "all"), ("c", "some"), ("d", "all")}


def test_before_rejects_later_day(history):
    earlier = history.before(date(2026, 5, 1))
    assert np.all(earlier.events.age_days > 0)
    with pytest.raises(ValueError, match="2026-05-02"):
        earlier.before(date(2026, 5, 2))


def test_auto_policy_follows_repeat_rate(history):
    without_repeats = build_history(build_purchase_log(c="aa") + "2024-01-02,c,b,purchase,,,\n")
    assert not without_repeats.allows_repeats("auto")
    assert without_repeats.allows_repeats("allow")
    assert history.allows_repeats("auto")


def test_auto_policy_ignores_single_wholesaler():
    households = build_purchase_log(**{f"c{n}": [f"p{n % 9}"] for n in range(100)})
    wholesaler = "".join(f"2024-01-{day:02},trade,p1,purchase,,,\n" for day in range(1, 29))
    history = build_history(households + wholesaler)
    assert len(history.purchases) > 1.25 * history.bought.nnz
    assert not history.allows_repeats("auto")
