"""Evaluate the personal named lists on a window."""

from dataclasses import replace

import numpy as np

from recsys.core.arrays import FloatArray
from recsys.core.columns import MAIN_LIST
from recsys.evaluation.metrics import compute_ranking_metrics
from recsys.evaluation.windows import LabelWindow
from recsys.ranking.model_selection import get_backtest_recommender
from recsys.recommenders.base import Recommender
from recsys.scoring.block_scorer import score_customers
from recsys.scoring.context import ScoringContext


def compute_ndcg_by_list(recommender: Recommender, window: LabelWindow) -> dict[str, FloatArray]:
    """Return each personal list's NDCG for each buyer, against all of their purchases.

    A list with a `per` column gets the mean over its sublists.
    """
    context = ScoringContext.fit(get_backtest_recommender(recommender), window.history)
    buyers = window.sampled_buyers
    lists = {
        name: named_list
        for name, named_list in context.named_lists.items()
        if named_list.definition.is_personal
    }
    del lists[MAIN_LIST]  # evaluated separately, before the rules
    list_context = replace(context, named_lists=lists)
    scored = score_customers(list_context, window.history.of(buyers), np.arange(len(buyers)))
    ndcgs_by_list: dict[str, list[FloatArray]] = {}
    for (name, _), scored_list in scored.lists.items():
        metrics = compute_ranking_metrics(scored_list.products, window.get_ground_truth(buyers))
        ndcgs_by_list.setdefault(name, []).append(metrics["ndcg"])
    return {name: np.mean(ndcgs, axis=0) for name, ndcgs in ndcgs_by_list.items()}
