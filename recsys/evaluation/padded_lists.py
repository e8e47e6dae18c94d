"""Lists for evaluation: a recommender's top k, padded with best-sellers, before business rules."""

from dataclasses import dataclass

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.memory import BLOCK_SIZE
from recsys.data.history import History
from recsys.kernels.threads import map_parallel, split_rows
from recsys.recommenders.base import Recommender
from recsys.recommenders.registry import fit_configured_method
from recsys.recommenders.scores import Eligibility


@dataclass(frozen=True)
class PaddedLists:
    """A row for each customer, best first, padded with product -1."""

    product_indices: IntArray  # int32, shape (customer_count, count)
    scores: FloatArray  # float32, same shape


def build_padded_lists(
    recommender: Recommender,
    history: History,
    customer_indices: IntArray,
    count: int,
    repeats: bool,
) -> PaddedLists:
    """Return each customer's top `count` products. Padding gets the lowest score of its row."""
    scorer = recommender.fit_cached(history)
    best_sellers = fit_configured_method("best_sellers", history)

    def build_block_lists(block_indices: IntArray) -> tuple[IntArray, FloatArray]:
        block = history.of(block_indices)
        eligibility = Eligibility.from_customers(history.on_offer, block, repeats)
        top = scorer.score_checked(block).select_top_k(count, eligibility)
        product_indices = top.product_indices.copy()
        scores = top.scores
        is_empty = top.product_indices < 0
        if is_empty.any():
            excluded_pairs = eligibility.excluded_pairs.union(top.pairs)
            padding_eligibility = Eligibility(eligibility.product_mask, excluded_pairs)
            padding = best_sellers.score(block).select_top_k(count, padding_eligibility)
            # Empty slots are at the end of a row, so the reversed mask selects the best padding.
            product_indices[is_empty] = padding.product_indices[is_empty[:, ::-1]]
            scores = np.where(is_empty, scores.min(axis=1, keepdims=True), scores)
        return product_indices, scores

    blocks = map_parallel(build_block_lists, split_rows(customer_indices, BLOCK_SIZE))
    empty_block = tuple(np.zeros((0, count), dtype) for dtype in (np.int32, np.float32))
    return PaddedLists(*map(np.concatenate, zip(empty_block, *blocks, strict=True)))
