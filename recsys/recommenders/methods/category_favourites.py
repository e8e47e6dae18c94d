"""Best-sellers of the categories that the customer shops in."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from recsys.data.history import CustomerHistory, History
from recsys.kernels import top_k
from recsys.kernels.similarity import normalize_rows, prune_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scores import Scores, SparseScores


class CategoryFavourites(Recommender):
    """Best-sellers of the categories, brands and other groups that the customer shops in.

    Parameters
    ----------
    half_life : float, default 60
        The half-life of an event's weight, in days.
    per_category : int, default 40
        The number of best-sellers to keep for each group.

    Examples
    --------
    >>> model = recsys.CategoryFavourites().fit(history)
    """

    group = "category"
    needs = "the product categories"

    half_life: PositiveFloat = 60
    per_category: PositiveInt = 40

    def is_applicable(self, history: History) -> bool:
        return bool(history.catalogue.text_fields)

    def fit_scorer(self, history: History) -> Scorer:
        membership_matrices = [field.matrix for field in history.catalogue.text_fields.values()]
        return ProductGroupScorer.from_history(
            history, sparse.hstack(membership_matrices, "csr"), self
        )


@dataclass(frozen=True)
class ProductGroupScorer(Scorer):
    """A scorer that weights each group's best-sellers by the customer's interest in the group."""

    membership_matrix: Any  # sparse, shape (product_count, group_count)
    best_seller_shares: Any  # sparse, shape (group_count, product_count)
    half_life: float

    @classmethod
    def from_history(
        cls, history: History, membership_matrix: Any, method: CategoryFavourites
    ) -> Self:
        shares = normalize_rows((membership_matrix * history.popularity(7)[:, None]).T.tocsr(), 1)
        return cls(membership_matrix, prune_rows(shares, method.per_category), method.half_life)

    def score(self, customers: CustomerHistory) -> Scores:
        interest = normalize_rows(customers.strength(self.half_life) @ self.membership_matrix, 1)
        return SparseScores(
            top_k.to_csr_arrays(interest), top_k.to_csr_arrays(self.best_seller_shares)
        )
