"""Implicit weighted matrix factorization."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from recsys.core.arrays import FloatArray
from recsys.core.cache import cached
from recsys.core.columns import EventKind
from recsys.data.history import CustomerHistory, History
from recsys.data.history.events import INTEREST_WEIGHTS
from recsys.models.als import ImplicitALS, fold_in_rows, whiten_factors
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Scores

_LARGE_SHOP_PAIR_COUNT = 1_000_000  # distinct (customer, product) pairs
_FOLD_IN_CG_STEP_COUNT = 3  # conjugate gradient steps; few, as every run folds in every customer


class ALS(Recommender):
    """Implicit weighted matrix factorization, by alternating least squares.

    Parameters
    ----------
    factors : int, optional
        The number of latent factors. By default 128, or 64 in a large shop, to limit the cost.
    sweeps : int, default 6
        The number of iterations, each of which solves for customers and then products.
    alpha : float, default 5
        The confidence of a pair with events, relative to a pair without.
    confidence : {"linear", "log"}, default "log"
        How confidence grows with the pair's events.
    l2 : float, default 1.3
        The L2 penalty, as a multiple of the confidence matrix's typical singular value.
    half_life : float, default 35
        The half-life of an event's weight, in days.
    view, wishlist, cart, purchase, rating : float, default 0.2, 0.5, 0.6, 1, 0.2
        The weight of each kind of event.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.ALS(factors=16).fit(history)
    """

    group = "other_customers"
    needs = "the events of known customers"
    space = {
        "factors": [16, 32, 64, 128],
        "alpha": (1.0, 100.0),
        "l2": (0.1, 5.0),
        "half_life": (7.0, 365.0),
        "confidence": ["linear", "log"],
    }

    factors: PositiveInt | None = None
    sweeps: PositiveInt = 6
    alpha: PositiveFloat = 5
    confidence: Literal["linear", "log"] = "log"
    l2: PositiveFloat = 1.3
    half_life: PositiveFloat = 35
    view: NonNegativeFloat = INTEREST_WEIGHTS[EventKind.VIEW]
    wishlist: NonNegativeFloat = INTEREST_WEIGHTS[EventKind.WISHLIST]
    cart: NonNegativeFloat = INTEREST_WEIGHTS[EventKind.CART]
    purchase: NonNegativeFloat = INTEREST_WEIGHTS[EventKind.PURCHASE]
    rating: NonNegativeFloat = INTEREST_WEIGHTS[EventKind.RATING]
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return len(history.events.interactions) > 0

    def fit_scorer(self, history: History) -> Scorer:
        extra_confidence = self.compute_extra_confidence(history)
        # Scale the penalty with the data: a fixed one can shrink a small shop's vectors to 0.
        max_rank = min(
            np.count_nonzero(extra_confidence.count_nonzero(axis=axis)) for axis in (0, 1)
        )
        squared_norm = np.square(extra_confidence.data).sum(dtype=float)
        singular_value = np.sqrt(squared_norm / max(1, max_rank))
        default_factor_count = 64 if extra_confidence.nnz > _LARGE_SHOP_PAIR_COUNT else 128
        model = ImplicitALS(
            n_factors=self.factors or default_factor_count,
            n_iter=self.sweeps,
            alpha=1,
            confidence="linear",
            l2=self.l2 * max(float(singular_value), 0.01),
            random_state=self.seed,
        ).fit(extra_confidence)
        return ALSScorer(self, ProductVectors.from_history(history, model.components_.T), model.l2)

    def compute_extra_confidence(self, customers: CustomerHistory) -> Any:
        """Return each pair's confidence minus the baseline of 1, as a sparse matrix."""
        weights = {kind: getattr(self, kind.name.lower()) for kind in INTEREST_WEIGHTS}
        counts = customers.events.interactions.compute_strength(self.half_life, weights)
        return np.float32(self.alpha) * (counts.log1p() if self.confidence == "log" else counts)


@dataclass(frozen=True)
class ALSScorer(Scorer):
    method: ALS
    product_vectors: ProductVectors
    l2: float

    @property
    @cached
    def _whitening(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return whiten_factors(self.product_vectors.vectors, self.l2)

    def embed(self, customers: CustomerHistory) -> FloatArray:
        """Solve for each customer's vector, with the product vectors held fixed."""
        whitened, _, from_whitened = self._whitening
        extra_confidence = self.method.compute_extra_confidence(customers)
        solutions = fold_in_rows(extra_confidence, whitened, _FOLD_IN_CG_STEP_COUNT)
        return np.asarray(solutions @ from_whitened)

    def score(self, customers: CustomerHistory) -> Scores:
        return self.product_vectors.score_vectors(self.embed(customers))
