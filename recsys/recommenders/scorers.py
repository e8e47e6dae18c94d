"""Scorers that several methods share, and that plug-ins can return."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.serializable import Serializable
from recsys.data.history import CustomerHistory, History
from recsys.data.history.history import DEMAND_HALF_LIFE_DAYS
from recsys.kernels import top_k
from recsys.recommenders.base import Scorer
from recsys.recommenders.cold_start import estimate_attention
from recsys.recommenders.plugins import align_plugin_values
from recsys.recommenders.scores import FactorScores, GlobalScores, Scores, SparseScores

_MAX_SHORTLIST_LENGTH = 20_000  # bounds the products, and so the cost, of a dense top-k search


class ProductScorer(Scorer):
    """A scorer with one score for each product, the same for every customer.

    Parameters
    ----------
    values : array or pandas.Series
        In the order of `History.products`, or indexed by id. A NaN is never proposed.

    Examples
    --------
    >>> scorer = recsys.ProductScorer(history.popularity(half_life=7))
    """

    values: Any

    def __init__(self, values: Any) -> None:
        self.values = values if isinstance(values, pd.Series) else _replace_nan_with_neginf(values)

    def score(self, customers: CustomerHistory) -> Scores:
        values = self.values
        if isinstance(values, pd.Series):  # aligned once, when the product ids are known
            values = _replace_nan_with_neginf(align_plugin_values(customers.products, values))
            self.values = values
        _check_shape(values.shape, customers.shape[1:])
        return GlobalScores(values)


class ItemScorer(Scorer):
    """An item-to-item scorer, which sums weights from the products in a customer's history.

    Parameters
    ----------
    weights : sparse matrix or array
        Products by products, non-negative: the row product's contribution to the column's score.
    half_life : float, default 60
        The half-life of the weight of the customer's events, in days.

    Examples
    --------
    >>> scorer = recsys.ItemScorer(history.bought.T @ history.bought, half_life=30)
    """

    weights: Any
    half_life: float

    def __init__(self, weights: Any, half_life: float = 60) -> None:
        self.weights = sparse.csr_array(weights, dtype=np.float32)
        self.half_life = half_life
        if not (self.weights.data >= 0).all():
            raise ValueError("An ItemScorer's weights must not be negative or NaN.")

    def score(self, customers: CustomerHistory) -> Scores:
        _check_shape(self.weights.shape, customers.shape[1:] * 2)
        interest = customers.strength(self.half_life).log1p()
        return SparseScores(top_k.to_csr_arrays(interest), top_k.to_csr_arrays(self.weights))


def _replace_nan_with_neginf(values: Any) -> Any:
    return np.nan_to_num(np.asarray(values, np.float32), nan=-np.inf, neginf=-np.inf)


def _check_shape(shape: tuple[int, ...], expected_shape: tuple[int, ...]) -> None:
    """Raise ValueError on a shape mismatch, because the kernels do not check bounds."""
    if shape != expected_shape:
        raise ValueError(
            f"A scorer was given the shape {shape}, but the catalogue requires {expected_shape}."
        )


@dataclass(frozen=True)
class ProductVectors(Serializable):
    """The products' side of a method whose scores are dot products."""

    vectors: FloatArray
    shortlist_indices: IntArray  # the products on offer with the most attention
    has_bias: bool  # if True, the last column of `vectors` is the bias

    @classmethod
    def from_history(
        cls, history: History, vectors: FloatArray, biases: FloatArray | None = None
    ) -> Self:
        """Build the shortlist. `biases` are added to the scores, which are then log-odds."""
        vectors = vectors if biases is None else np.column_stack([vectors, biases])
        attention = estimate_attention(history, DEMAND_HALF_LIFE_DAYS)
        order = np.argsort(-attention, kind="stable").astype(np.int32)
        shortlist = order[history.on_offer[order]][:_MAX_SHORTLIST_LENGTH]
        return cls(np.ascontiguousarray(vectors, np.float32), shortlist, biases is not None)

    @property
    @cached
    def _shortlist_vectors(self) -> FloatArray:
        return np.asarray(self.vectors[self.shortlist_indices])

    def score_vectors(self, customer_vectors: FloatArray) -> FactorScores:
        """Score `customer_vectors` by their dot products with the product vectors."""
        if self.has_bias:
            customer_vectors = np.column_stack(
                [customer_vectors, np.ones(len(customer_vectors), np.float32)]
            )
        queries = np.ascontiguousarray(customer_vectors, np.float32)
        return FactorScores(
            queries, self.vectors, self.shortlist_indices, self._shortlist_vectors, self.has_bias
        )

    def score_profiles(self, weights: Any) -> FactorScores:
        """Score by cosine similarity to each customer's sum of product vectors under `weights`."""
        return self.score_vectors(normalize((weights @ self.vectors)[:, :-1]))
