"""Association rules against a worked example."""

import numpy as np

from recsys.recommenders.methods.association_rules import AssociationRules
from support.histories import HEADER, build_history


def test_rules_match_worked_example():
    baskets = ["ab", "ab", "ac", "c", "c", "d"]
    history = build_history(
        HEADER
        + "".join(
            f"2024-01-01,,{product},purchase,1,1,o{n}\n"
            for n, basket in enumerate(baskets)
            for product in basket
        )
    )
    rules = AssociationRules(half_life=1e9).compute_rule_confidences(history).toarray()
    expected = np.zeros((4, 4))
    # Products a and c have a lift of 2/3, so they get no rule.
    expected[0, 1] = 2 / (3 + 5)
    expected[1, 0] = 2 / (2 + 5)
    np.testing.assert_allclose(rules, expected, atol=1e-6)
