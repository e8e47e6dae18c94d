"""The lists that a method would have published on a past day, under the shop's rules."""

from functools import partial

import numpy as np

from recsys.core.arrays import IntArray
from recsys.core.memory import BLOCK_SIZE
from recsys.core.settings.lists import ListSettings
from recsys.data.history import History
from recsys.evaluation.comparison import MethodResult, evaluate_method
from recsys.evaluation.windows import LabelWindow
from recsys.kernels.threads import map_parallel, split_rows
from recsys.recommenders.base import Recommender
from recsys.recommenders.scores import RankingRequest
from recsys.scoring.rules.rule_set import RuleSet


def backtest_with_rules(
    recommender: Recommender, history: History, windows: list[LabelWindow]
) -> MethodResult:
    """Backtest `recommender` on `windows` of `history`, under each first day's rules."""
    repeats = history.allows_repeats(history.settings.repeats)
    return evaluate_method(recommender, windows, partial(_build_lists, repeats=repeats))


def _build_lists(
    recommender: Recommender,
    history: History,
    customer_indices: IntArray,
    length: int,
    *,
    repeats: bool,
) -> IntArray:
    """Return `length` product indices for each of `customer_indices`, padded with -1.

    `repeats` is the shop's policy. With "auto", an earlier `history` might decide otherwise.
    """
    scorer = recommender.fit_cached(history)
    policy = "allow" if repeats else "exclude"
    rules = RuleSet(history.with_settings({"repeats": policy}), ListSettings())

    def build_block(block_indices: IntArray) -> IntArray:
        block = history.of(block_indices)
        request = RankingRequest(
            rules.compute_candidate_count(length, block), rules.find_eligible(block)
        )
        top = scorer.score_checked(block).select_top_k(request.k, request.eligibility)
        product_indices = rules.fill_personal_lists(top, length, request, block).products
        return np.pad(
            product_indices, [(0, 0), (0, length - product_indices.shape[1])], constant_values=-1
        )

    return np.concatenate(map_parallel(build_block, split_rows(customer_indices, BLOCK_SIZE)))
