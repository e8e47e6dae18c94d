"""The content-based method."""

import numpy as np

from recsys.evaluation.padded_lists import build_padded_lists
from recsys.recommenders.registry import parse_method_spec
from support.histories import HEADER, build_history


def test_content_recommends_product_without_events():
    products = "id,name\n1,Rye loaf\n2,Lemon tart\n3,Rye rolls\n4,Lemon cake\n"
    history = build_history(
        HEADER + "2024-01-01,c,1,purchase,,,\n2024-01-01,d,2,purchase,,,\n", products=products
    )
    method = parse_method_spec("content", history.settings)
    lists = build_padded_lists(method, history, np.arange(2), 1, False)
    assert lists.product_indices.tolist() == [[2], [3]]
