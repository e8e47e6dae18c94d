from datetime import date

import pytest

from support.histories import HEADER, build_history
from support.scoring import get_purchased_pairs


def test_login_links_only_unshared_device():
    history = build_history(
        """\
        timestamp,customer_id,visitor_id,product_id,event
        2024-01-01,,phone,a,view
        2024-01-01,,kiosk,b,view
        2024-01-03,ann,phone,,login
        2024-01-03,ann,kiosk,,login
        2024-01-04,bob,kiosk,,login
        """
    )
    assert (history.strength(7).toarray() > 0).tolist() == [[True, False], [False, False]]
    before_login = history.before(date(2024, 1, 3))
    assert before_login.strength(7).nnz == 0
    assert before_login.attention(7).all()


def test_anonymous_return_reverses_order_lines():
    purchases = "".join(
        f"2024-01-01,ann,{sku},purchase,1,2,{order}\n" for sku, order in ["a1", "b1", "c2"]
    )
    history = build_history(HEADER + purchases + "2024-01-02,,,return,,,1\n")
    assert get_purchased_pairs(history) == {("ann", "c")}


@pytest.mark.parametrize("refund_customer", ["ann", ""])
def test_order_is_refunded_once(refund_customer):
    history = build_history(
        "timestamp,customer_id,product_id,quantity,order_id,status\n"
        "2024-01-01,ann,rye,3,1,paid\n2024-01-02,ann,rye,2,2,refunded\n"
        f"2024-01-03,{refund_customer},rye,-1,2,\n"
    )
    assert history.purchases.quantity.tolist() == [3]
