"""A method's scores for a block of customers, in several representations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.data.history import CustomerHistory
from recsys.data.history.pairs import Pairs, divide_or_nan, gather_values
from recsys.kernels import top_k


@dataclass(frozen=True)
class Eligibility:
    """The products that may be recommended to a block of customers."""

    product_mask: BoolArray  # shape (product_count,)
    excluded_pairs: Pairs

    @classmethod
    def from_customers(
        cls, on_offer: BoolArray, customers: CustomerHistory, allow_repeats: bool
    ) -> Self:
        if allow_repeats:
            return cls(on_offer, Pairs.create_empty(*customers.shape))
        return cls(on_offer, Pairs.from_matrix(customers.owned))

    def filter_pairs(self, pairs: Pairs) -> Pairs:
        """Return the eligible subset of `pairs`."""
        return pairs.filter(self.product_mask[pairs.products] & ~pairs.is_in(self.excluded_pairs))


@dataclass(frozen=True)
class RankingRequest:
    """One list's top-k request for a block of customers."""

    k: int
    eligibility: Eligibility
    # if set, the only pairs to rank, such as due repurchases
    candidate_pairs: Pairs | None = None
    # Additional candidates per candidate source, for when too few shared ones are eligible.
    extra_candidate_count: int = 0


@dataclass(frozen=True)
class TopK:
    """Products and scores of shape (customer_count, k): best first, padded with product -1."""

    product_indices: IntArray
    scores: FloatArray
    product_count: int

    @classmethod
    def from_pairs(cls, pairs: Pairs, scores: FloatArray, count: int) -> Self:
        """Select each customer's top `count` of `pairs`. Ties go to the earlier pair."""
        return cls(
            *top_k.select_from_csr((*pairs.sparsity_pattern, scores.astype(np.float32)), count),
            pairs.product_count,
        )

    @property
    @cached
    def pairs(self) -> Pairs:
        return Pairs.from_padded(self.product_indices, self.product_count)


class Scores(ABC):
    """One method's scores for one block of customers."""

    @abstractmethod
    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        """Select up to `k` eligible products per customer; fewer if the method scores fewer."""

    @abstractmethod
    def score_pairs(self, pairs: Pairs) -> FloatArray: ...

    def select_top_k_lists(
        self, requests: list[RankingRequest], union_eligibility: Eligibility
    ) -> Sequence[TopK]:
        """Select the top products for each request. `union_eligibility` covers all `requests`."""
        return [
            self.select_top_k(request.k, request.eligibility)
            if request.candidate_pairs is None
            else TopK.from_pairs(
                request.candidate_pairs, self.score_pairs(request.candidate_pairs), request.k
            )
            for request in requests
        ]

    def compute_features(self, pairs: Pairs) -> dict[str, FloatArray]:
        """Return the ranker's features for `pairs`. A higher value must favour the product."""
        return {"score": self.score_pairs(pairs)}

    def compute_relative_scores(self, scores: FloatArray, best_scores: FloatArray) -> FloatArray:
        """Normalize `scores` by each customer's best score, to make customers comparable."""
        return divide_or_nan(scores, best_scores)


class NullScores(Scores):
    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        customer_count, product_count = eligibility.excluded_pairs.shape
        return TopK(
            np.full((customer_count, k), -1, np.int32),
            np.zeros((customer_count, k), np.float32),
            product_count,
        )

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        return np.zeros(len(pairs), np.float32)

    def compute_features(self, pairs: Pairs) -> dict[str, FloatArray]:
        return {}


@dataclass(frozen=True)
class GlobalScores(Scores):
    """One score per product, shared by all customers. A score of -inf is never proposed."""

    values: FloatArray

    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        eligible_indices = np.flatnonzero(eligibility.product_mask).astype(np.int32)
        candidate_count = k + eligibility.excluded_pairs.row_lengths.max(initial=0)
        order = np.argsort(-self.values[eligible_indices], kind="stable")
        candidates = eligible_indices[order[:candidate_count]]
        product_count = len(self.values)
        scores = self.values[None, candidates].astype(np.float32)
        excluded = eligibility.excluded_pairs.sparsity_pattern
        return TopK(*top_k.select_from_scores(scores, candidates, excluded, k), product_count)

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        return np.nan_to_num(self.values, neginf=0).astype(np.float32)[pairs.products]


@dataclass(frozen=True)
class SparseScores(Scores):
    """The sparse matrix product of `left` (customers by n) and `right` (n by products)."""

    left: top_k.CsrArrays
    right: top_k.CsrArrays

    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        top_arrays = top_k.select_from_sparse_matmul(
            self.left,
            self.right,
            eligibility.product_mask,
            eligibility.excluded_pairs.sparsity_pattern,
            k,
        )
        return TopK(*top_arrays, len(eligibility.product_mask))

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        totals, _ = top_k.compute_sparse_entries(
            self.left, self.right, pairs.product_count, pairs.sparsity_pattern
        )
        return totals

    def compute_features(self, pairs: Pairs) -> dict[str, FloatArray]:
        totals, max_terms = top_k.compute_sparse_entries(
            self.left, self.right, pairs.product_count, pairs.sparsity_pattern
        )
        return {"score": totals, "peak": max_terms}


class MatrixScores(Scores):
    """Precomputed scores for a block of customers. Only positive scores are proposed.

    Parameters
    ----------
    matrix : sparse matrix or array
        The block's customers by all the products.

    Examples
    --------
    >>> scores = recsys.MatrixScores(history.of([0, 1]).strength(half_life=30))
    """

    def __init__(self, matrix: Any) -> None:
        matrix = sparse.csr_array(matrix)
        self.pairs = Pairs.from_matrix(matrix)
        self.values = matrix.data

    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        is_candidate = (
            (self.values > 0)
            & eligibility.product_mask[self.pairs.products]
            & ~self.pairs.is_in(eligibility.excluded_pairs)
        )
        return TopK.from_pairs(self.pairs.filter(is_candidate), self.values[is_candidate], k)

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        return gather_values(self.values, pairs.find_indices_in(self.pairs), 0)


@dataclass(frozen=True)
class FactorScores(Scores):
    """Dot products of customers' and products' vectors."""

    customer_vectors: FloatArray
    product_vectors: FloatArray
    shortlist_indices: IntArray
    shortlist_vectors: FloatArray  # `product_vectors[shortlist_indices]`
    is_log_odds: bool = False

    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        candidates = self.shortlist_indices[eligibility.product_mask[self.shortlist_indices]]
        vectors = (
            self.shortlist_vectors
            if len(candidates) == len(self.shortlist_indices)
            else self.product_vectors[candidates]
        )
        top_arrays = top_k.select_from_dense_matmul(
            self.customer_vectors,
            vectors,
            candidates,
            eligibility.excluded_pairs.sparsity_pattern,
            k,
        )
        return TopK(*top_arrays, len(self.product_vectors))

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        return top_k.compute_dense_entries(
            self.customer_vectors, self.product_vectors, pairs.sparsity_pattern
        )

    def compute_relative_scores(self, scores: FloatArray, best_scores: FloatArray) -> FloatArray:
        if self.is_log_odds:
            return np.exp(np.minimum(scores - best_scores, 20))
        return divide_or_nan(scores, best_scores)


@dataclass(frozen=True)
class RerankedScores(Scores):
    """Scores from `score_function`, which re-ranks the top `depth` products of `base_scores`."""

    base_scores: Scores
    depth: int
    score_function: Callable[[Pairs], FloatArray]

    def select_top_k(self, k: int, eligibility: Eligibility) -> TopK:
        pairs = self.base_scores.select_top_k(self.depth, eligibility).pairs
        return TopK.from_pairs(pairs, self.score_pairs(pairs), k)

    def score_pairs(self, pairs: Pairs) -> FloatArray:
        if not len(pairs):
            return np.zeros(0, np.float32)
        return self.score_function(pairs).astype(np.float32)
