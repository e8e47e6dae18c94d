"""The recommender interface: fit on a History, then select top products and score pairs."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal

import pandas as pd
from pydantic.alias_generators import to_snake

from recsys.core.cache import cached
from recsys.core.serializable import Serializable, is_builtin_class
from recsys.core.settings.base import Section
from recsys.data.history import CustomerHistory, History
from recsys.recommenders.scores import NullScores, Scores

# A feature's category. The report sums importances by it, and it determines the reason.
FeatureGroup = Literal[
    "own_history", "other_customers", "resemblance", "category", "product", "customer", "custom"
]


class Scorer(Serializable, ABC):
    """The fitted, shop-wide state of a method, which can score any customer.

    Its attributes are saved with the model, so they are data, and should not grow with the
    number of customers. A frozen dataclass is recommended.

    Examples
    --------
    >>> class SameAgain(recsys.Scorer):
    ...     def score(self, customers):
    ...         return recsys.MatrixScores(customers.bought)
    """

    @abstractmethod
    def score(self, customers: CustomerHistory) -> Scores:
        """Score a block of customers, each from their own events and attributes alone.

        Parameters
        ----------
        customers : CustomerHistory
            The customers to score, who need not have been in the training data.
        """

    def score_checked(self, customers: CustomerHistory) -> Scores:
        """Call `score` and check the result's type. A plug-in gets a copy with its own caches."""
        is_builtin = is_builtin_class(type(self))
        scores = self.score(customers if is_builtin else replace(customers))
        if not isinstance(scores, Scores):
            raise TypeError(f"{type(self).__name__}.score must return recsys.MatrixScores(...).")
        return scores


class NullScorer(Scorer):
    """A scorer that proposes nothing, for a method whose required data is missing."""

    def score(self, customers: CustomerHistory) -> Scores:
        return NullScores()


class Recommender(Section, ABC):
    """A method and its settings. `recsys.api.recommenders` adds `fit`, and has the user's docs."""

    name: ClassVar[str]
    reason: ClassVar[str | None] = None
    own_products_only: ClassVar[bool] = False
    group: ClassVar[FeatureGroup] = "custom"
    needs: ClassVar[str] = "the data"
    space: ClassVar[dict[str, list[Any] | tuple[float, float]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = to_snake(cls.__name__)

    def __eq__(self, other: object) -> bool:
        """Treat a public class as equal to the method it wraps, so both share a cached scorer."""
        if not isinstance(other, Recommender) or type(other) is type(self):
            return super().__eq__(other)
        return (
            is_builtin_class(type(self))
            and is_builtin_class(type(other))
            and repr(self) == repr(other)
        )

    __hash__ = Section.__hash__

    @abstractmethod
    def fit_scorer(self, history: History) -> Scorer:
        """Fit the shop-wide state. Training calls this once for each past window.

        Parameters
        ----------
        history : History
        """

    def is_applicable(self, history: History) -> bool:
        """Return whether `history` has the method's required data. If not, it proposes nothing.

        Parameters
        ----------
        history : History
        """
        return True

    def report(self, history: History) -> dict[str, pd.DataFrame]:
        """Return diagnostic tables by name, which `recsys compare` writes out.

        Parameters
        ----------
        history : History
        """
        return {}

    def fit_cached(self, history: History) -> Any:
        # The scorer is cached in `history`, and shared by all callers with an equal method.
        return _fit_scorer_cached(history, self)


@cached
def _fit_scorer_cached(history: History, recommender: Recommender) -> Scorer:
    if not recommender.is_applicable(history):
        return NullScorer()
    is_builtin = is_builtin_class(type(recommender))
    # A plug-in gets a copy with separate caches, because it may mutate cached arrays.
    scorer = recommender.fit_scorer(history if is_builtin else replace(history))
    if not isinstance(scorer, Scorer):
        raise TypeError(f"{type(recommender).__name__}.fit_scorer must return a Scorer.")
    return scorer
