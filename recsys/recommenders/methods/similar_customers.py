"""User-based collaborative filtering, over a bounded panel of active customers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.kernels import top_k
from recsys.kernels.similarity import compute_top_k_matmul, normalize_rows, prune_rows
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.scores import Scores, SparseScores

# An adoption is a customer's recent first purchase of a product.
_MAX_ADOPTION_AGE_DAYS = 45
_ADOPTION_HALF_LIFE_DAYS = 10


class SimilarCustomers(Recommender):
    """Products chosen by the customers with the most similar histories.

    Parameters
    ----------
    neighbours : int, default 80
        The number of nearest customers to use.
    half_life : float, default 60
        The half-life of an event's weight in the similarity, in days.
    recent_half_life : float, default 21
        The half-life of the weight of the neighbours' events, in days.
    reach : int, default 100
        The maximum number of customers indexed per product, which keeps the search linear.
    panel : int, default 50000
        The number of most active customers to search, which bounds the model's size.

    Examples
    --------
    >>> model = recsys.SimilarCustomers(neighbours=30).fit(history)
    """

    group = "other_customers"
    needs = "the events of known customers"
    space = {"neighbours": (10, 400), "half_life": (7.0, 365.0), "recent_half_life": (3.0, 180.0)}

    neighbours: PositiveInt = 80
    half_life: PositiveFloat = 60
    recent_half_life: PositiveFloat = 21
    reach: PositiveInt = 100
    panel: PositiveInt = 50_000

    def is_applicable(self, history: History) -> bool:
        return len(history.events.interactions) > 0

    def fit_scorer(self, history: History) -> Scorer:
        events = history.events.interactions
        activity = events.sum_by_customer(events.compute_decay(self.recent_half_life))
        panel_size = min(self.panel, np.count_nonzero(activity))
        panel_indices = np.argsort(-activity, kind="stable")[:panel_size]
        panel_history = history.of(np.sort(panel_indices))
        digests = _compute_event_digests(panel_history)
        order = np.argsort(digests, kind="stable")
        interest = panel_history.strength(self.half_life).sqrt()
        idf_weights = np.log1p(len(order) / (1 + interest.count_nonzero(axis=0))).astype(np.float32)
        purchases = panel_history.purchases
        adoptions = purchases.select_rows(
            purchases.is_pair_start & (purchases.age_days < _MAX_ADOPTION_AGE_DAYS)
        )
        return PanelScorer(
            self,
            digests[order],
            idf_weights,
            prune_rows(_build_tfidf_profiles(interest, idf_weights)[order].T.tocsr(), self.reach),
            panel_history.strength(self.recent_half_life).log1p()[order],
            panel_history.bought[order],
            adoptions.to_matrix(adoptions.compute_decay(_ADOPTION_HALF_LIFE_DAYS))[order],
        )


@dataclass(frozen=True)
class PanelScorer(Scorer):
    """A nearest-neighbour scorer over a panel of active customers, stored without their ids."""

    method: SimilarCustomers
    event_digests: IntArray  # uint64, one per panel member, ascending
    idf_weights: FloatArray  # one per product
    inverted_index: Any  # (product, member); the other matrices are (member, product)
    interest_matrix: Any
    purchase_matrix: Any
    adoption_matrix: Any

    def score(self, customers: CustomerHistory) -> Scores:
        method = self.method
        digests = _compute_event_digests(customers)
        profiles = _build_tfidf_profiles(
            customers.strength(method.half_life).sqrt(), self.idf_weights
        )
        # A member of the panel must not be their own neighbour.
        positions = self.event_digests[:-1].searchsorted(digests)
        self_indices = np.where(
            self.event_digests[positions] == digests, positions, len(self.event_digests)
        )
        column_count = len(self.event_digests) + 1
        similarities = compute_top_k_matmul(
            profiles,
            top_k.to_csr_arrays(self.inverted_index),
            column_count,
            method.neighbours,
            self_indices,
        )
        matrices = similarities, self.interest_matrix, self.purchase_matrix, self.adoption_matrix
        return NeighbourScores(*map(top_k.to_csr_arrays, matrices))


def _build_tfidf_profiles(interest: Any, idf_weights: FloatArray) -> Any:
    profiles = interest.copy()
    profiles.data *= idf_weights[profiles.indices]
    return normalize_rows(profiles, 2)


def _compute_event_digests(customers: CustomerHistory) -> IntArray:
    """Return a uint64 hash of each customer's event times and products."""
    events = customers.events.interactions
    hashes = pd.util.hash_array(events.time.view(np.uint64) + events.product.astype(np.uint64))
    digests = np.zeros(customers.shape[0], np.uint64)
    np.add.at(digests, events.customer, hashes)
    return digests


@dataclass(frozen=True)
class NeighbourScores(SparseScores):
    purchase_matrix: top_k.CsrArrays
    adoption_matrix: top_k.CsrArrays  # recent first purchases

    def compute_features(self, pairs: Pairs) -> dict[str, FloatArray]:
        buyers, closest_buyer = top_k.compute_sparse_entries(
            self.left, self.purchase_matrix, pairs.product_count, pairs.sparsity_pattern
        )
        adopters, _ = top_k.compute_sparse_entries(
            self.left, self.adoption_matrix, pairs.product_count, pairs.sparsity_pattern
        )
        return {
            "score": self.score_pairs(pairs),
            "buyers": buyers,
            "closest_buyer": closest_buyer,
            "adopters": adopters,
        }
