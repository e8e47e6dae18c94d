"""Logistic regression on ids and attributes. It gives every customer the same ranking."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import special
from sklearn.linear_model import LogisticRegression

from recsys.data.history import History
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.sampling import has_both_labels, sample_labelled_pairs
from recsys.recommenders.scorers import ProductScorer
from recsys.recommenders.sparse_fields import FieldMatrix


class Logistic(Recommender):
    """Logistic regression on ids and attributes. It gives every customer the same ranking.

    Parameters
    ----------
    l2 : float, default 1
        The L2 penalty.
    max_pairs : int, default 200000
        The maximum number of positive (customer, product) pairs to train on.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.Logistic().fit(history)
    """

    group = "product"
    needs = "the purchases"
    space = {"l2": (0.01, 100.0)}

    l2: PositiveFloat = 1
    max_pairs: PositiveInt = 200_000
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return has_both_labels(history)

    def fit_scorer(self, history: History) -> Scorer:
        fields = FieldMatrix(history)
        customers, products, labels = sample_labelled_pairs(
            history, self.max_pairs, np.random.default_rng(self.seed)
        )
        model = LogisticRegression(alpha=self.l2, max_iter=500)
        model.fit(fields.build_pair_rows(customers, products), labels)
        log_odds = model.intercept_ + fields.product_rows @ model.coef_[0]
        return ProductScorer(special.expit(log_odds))
