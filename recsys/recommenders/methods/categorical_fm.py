"""A factorization machine that learns a weight for each pair of fields."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from recsys.core.arrays import AnyArray
from recsys.data.history import History
from recsys.data.history.attributes import CategoricalField
from recsys.models import CategoricalFMClassifier
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.fold_in import FoldInScorer
from recsys.recommenders.sampling import has_both_labels, sample_labelled_pairs
from recsys.recommenders.sparse_fields import FieldMatrix

_GIBBS_DRAW_COUNT = 6  # each draw adds dimensions to the vectors used in scoring
_HALF_LIFE_DAYS = 60
_MAX_UNPOOLED_FIELD_COUNT = 6  # per side; the cost is quadratic in the number of fields


class CategoricalFM(Recommender):
    """A factorization machine that learns how much each pair of fields matters.

    With more than seven customer or product attributes, the least informative share one field.

    Parameters
    ----------
    factors : int, default 8
        The number of latent factors.
    iterations : int, default 40
        The number of Gibbs sampling iterations.
    max_pairs : int, default 40000
        The maximum number of positive (customer, product) pairs to train on.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.CategoricalFM(iterations=10).fit(history)
    """

    group = "other_customers"
    needs = "the purchases"
    space = {"factors": [4, 8, 16, 32]}

    factors: PositiveInt = 8
    iterations: PositiveInt = 40
    max_pairs: PositiveInt = 40_000
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return has_both_labels(history)

    def fit_scorer(self, history: History) -> Scorer:
        model, fields, _ = _fit_classifier(history, self)
        return FoldInScorer.from_estimator(history, fields, model)

    def report(self, history: History) -> dict[str, pd.DataFrame]:
        model, _, rows = _fit_classifier(history, self)
        importances = model.field_pair_importance(rows)
        return {"field_pairs": importances[importances.importance > 0]}


def _fit_classifier(
    history: History, method: CategoricalFM
) -> tuple[CategoricalFMClassifier, FieldMatrix, Any]:
    fields = FieldMatrix(history)
    rng = np.random.default_rng(method.seed)
    customers, products, labels = sample_labelled_pairs(history, method.max_pairs, rng)
    model = CategoricalFMClassifier(
        n_factors=method.factors,
        n_iter=method.iterations,
        n_draws=_GIBBS_DRAW_COUNT,
        fields=_pool_weak_fields(fields, history),
        random_state=method.seed,
    )
    rows = fields.build_pair_rows(customers, products)
    return model.fit(rows, labels), fields, rows


def _pool_weak_fields(fields: FieldMatrix, history: History) -> AnyArray:
    """Return each feature's field, pooling weak ones as `customer.others` or `product.others`."""
    field_names = pd.Series(fields.feature_fields)
    interactions = history.strength(_HALF_LIFE_DAYS).sign()
    sides = {
        "customer": (history.customer_attributes, interactions),
        "product": (history.catalogue, interactions.T),
    }
    for side, (attributes, side_interactions) in sides.items():
        if len(attributes.fields) > _MAX_UNPOOLED_FIELD_COUNT + 1:
            chi_squared_by_field = {
                name: _compute_standardized_chi_squared(field, side_interactions)
                for name, field in attributes.fields.items()
            }
            weak_names = (
                pd.Series(chi_squared_by_field)
                .nsmallest(len(chi_squared_by_field) - _MAX_UNPOOLED_FIELD_COUNT)
                .index
            )
            field_names[field_names.isin(f"{side}." + weak_names)] = f"{side}.others"
    return np.asarray(field_names, str)


def _compute_standardized_chi_squared(field: CategoricalField, interactions: Any) -> float:
    """Measure the association between `field`'s values and the other side's ids.

    Return (chi-squared - degrees of freedom) / sqrt(degrees of freedom).
    """
    counts = (field.matrix.T @ interactions).tocoo()
    row_totals = counts.sum(axis=1)
    column_totals = counts.sum(axis=0)
    squares = (
        np.square(counts.data, dtype=float) / row_totals[counts.row] / column_totals[counts.col]
    )
    degrees_of_freedom = max(
        1, int((np.count_nonzero(row_totals) - 1) * (np.count_nonzero(column_totals) - 1))
    )
    return float(
        (row_totals.sum() * (squares.sum() - 1) - degrees_of_freedom) / np.sqrt(degrees_of_freedom)
    )
