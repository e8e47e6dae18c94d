"""The attention that is expected for products with no events."""

import pytest

from recsys.recommenders.cold_start import estimate_attention
from support.histories import build_history
from support.sparse_shop import END, add_unsold_products, simulate_tables


def get_unsold_attention(events, products):
    history = build_history(events, products, as_of=END.date())
    return estimate_attention(history, 14)[history.products.str.startswith("unsold")]


def test_cold_products_share_expected_attention():
    events, products = simulate_tables()
    [single] = get_unsold_attention(events, add_unsold_products(products, 1))
    shared = get_unsold_attention(events, add_unsold_products(products, 16))
    assert 0 < shared.mean() == pytest.approx(0.4 * single, rel=0.01)


def test_relisted_or_unpriced_product_is_not_cold():
    events, products = simulate_tables()
    products = add_unsold_products(products, 3).assign(price=5.0)
    products.loc[products.product_id == "unsold-0", "name"] = "baking kit 1"
    products.loc[products.product_id == "unsold-1", "price"] = 0
    assert (get_unsold_attention(events, products) > 0).tolist() == [False, False, True]
