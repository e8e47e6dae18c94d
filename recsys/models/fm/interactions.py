"""Factorization machine scores of sparse rows, computed by feature group."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from recsys.core.arrays import FloatArray, IntArray


def iter_group_sums(
    rows: Any, factors: FloatArray, groups: IntArray
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield each feature group's summed vectors and within-group interaction term, per row."""
    for group in range(groups.max() + 1):
        if groups.any():
            group_columns = rows[:, groups == group]
            vectors = factors[groups == group]
        else:
            group_columns = rows
            vectors = factors
        vector_sums = group_columns @ vectors
        squared_norms = group_columns.power(2) @ np.square(vectors).sum(axis=1)
        yield vector_sums, (np.einsum("ij,ij->i", vector_sums, vector_sums) - squared_norms) / 2


def iter_interaction_terms(
    rows: Any, factors: FloatArray, groups: IntArray
) -> Iterator[tuple[int, int, FloatArray]]:
    """Yield each pair of groups c <= d with its per-row interaction term, before coupling."""
    sums = list(iter_group_sums(rows, factors, groups))
    for c, d in combinations_with_replacement(range(len(sums)), 2):
        yield c, d, sums[c][1] if c == d else np.einsum("ij,ij->i", sums[c][0], sums[d][0])


def compute_coupled_scores(
    rows: Any, weights: FloatArray, factors: FloatArray, groups: IntArray, couplings: FloatArray
) -> FloatArray:
    """Compute scores without the bias. `couplings[c, d]` scales interactions of groups c and d."""
    scores: FloatArray = rows @ weights
    for c, d, term in iter_interaction_terms(rows, factors, groups):
        scores += couplings[c, d] * term
    return scores
