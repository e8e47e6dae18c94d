"""Association rules A -> B between products in one basket, including guests' baskets."""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from recsys.data.history import History
from recsys.kernels.similarity import find_neighbours
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scorers import ItemScorer

_PRIOR_BASKET_COUNT = 5  # added to A's support, to shrink the confidence of rare rules


class AssociationRules(Recommender):
    """Association rules A -> B between products in one basket, including guests' baskets.

    Parameters
    ----------
    per_product : int, default 50
        The maximum number of rules for each antecedent A.
    min_lift : float, default 1
        The minimum lift, P(B | A) / P(B).
    baskets : float, default 0
        The minimum support: the time-decayed number of baskets that contain both A and B.
    half_life : float, default 60
        The half-life of a basket's weight, in days.
    recent_half_life : float, default 45
        The half-life of the weight of the customer's own events, in days.

    Examples
    --------
    >>> model = recsys.AssociationRules(min_lift=1.5).fit(history)
    """

    group = "other_customers"
    needs = "the purchases"
    space = {
        "per_product": (10, 300),
        "half_life": (7.0, 365.0),
        "recent_half_life": (3.0, 180.0),
        "min_lift": (0.5, 5.0),
    }

    per_product: PositiveInt = 50
    min_lift: PositiveFloat = 1
    baskets: NonNegativeFloat = 0
    half_life: PositiveFloat = 60
    recent_half_life: PositiveFloat = 45

    def is_applicable(self, history: History) -> bool:
        return len(history.events.purchases) > 0

    def fit_scorer(self, history: History) -> Scorer:
        return ItemScorer(self.compute_rule_confidences(history), self.recent_half_life)

    def compute_rule_confidences(self, history: History) -> Any:
        """Return a product-by-product matrix of confidences, for rules above the thresholds."""
        baskets = history.baskets.to_matrix(self.half_life)
        supports = baskets.sum(axis=0, dtype=float)
        basket_count = baskets.max(axis=1).sum(dtype=float)
        rules = find_neighbours(baskets.T.tocsr(), baskets.sign(), self.per_product)
        antecedent_supports = supports.repeat(np.diff(rules.indptr))
        lift = rules.data * basket_count / (antecedent_supports * supports[rules.indices])
        meets_thresholds = (lift >= self.min_lift) & (rules.data >= self.baskets)
        rules.data = np.where(
            meets_thresholds, rules.data / (antecedent_supports + _PRIOR_BASKET_COUNT), 0
        )
        rules.eliminate_zeros()
        return rules
