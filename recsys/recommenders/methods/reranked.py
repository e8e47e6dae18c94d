"""Re-rank one method's candidates by another method's scores."""

from dataclasses import dataclass

from pydantic import Field

from recsys.data.history import CustomerHistory, History
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scores import RerankedScores, Scores


class Reranked(Recommender):
    """One method's candidates, re-ranked by another. Ties keep the first method's order.

    Parameters
    ----------
    base : Recommender
        The method that proposes the candidates.
    by : Recommender
        The method that ranks them.
    depth : int, default 30
        The number of candidates from `base`.

    Examples
    --------
    >>> model = recsys.Reranked(base=recsys.BuyAgain(), by=recsys.BestSellers()).fit(history)
    """

    group = "other_customers"

    base: Recommender = Field(exclude=True)
    by: Recommender = Field(exclude=True)
    depth: int = 30

    def is_applicable(self, history: History) -> bool:
        return self.base.is_applicable(history) and self.by.is_applicable(history)

    def fit_scorer(self, history: History) -> Scorer:
        return RerankedScorer(
            self.base.fit_cached(history), self.by.fit_cached(history), self.depth
        )


@dataclass(frozen=True)
class RerankedScorer(Scorer):
    base_scorer: Scorer
    reranking_scorer: Scorer
    depth: int

    def score(self, customers: CustomerHistory) -> Scores:
        return RerankedScores(
            self.base_scorer.score_checked(customers),
            self.depth,
            self.reranking_scorer.score_checked(customers).score_pairs,
        )
