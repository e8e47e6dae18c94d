"""Backtest one recommender on one window."""

from dataclasses import dataclass

from recsys.core.arrays import FloatArray
from recsys.data.history.pairs import Pairs
from recsys.evaluation.metrics import compute_diversity_metrics, compute_ranking_metrics
from recsys.evaluation.padded_lists import build_padded_lists
from recsys.evaluation.windows import LabelWindow
from recsys.recommenders.base import Recommender


@dataclass(frozen=True)
class BacktestResult:
    ndcg: FloatArray  # per customer, for paired comparisons
    metrics: dict[str, float]


def run_backtest(recommender: Recommender, window: LabelWindow) -> BacktestResult:
    """Evaluate `recommender` on all purchases in `window`, and on repeat and first ones apart."""
    history = window.history
    customer_indices = window.sampled_buyers
    top_k = history.settings.top_k
    padded = build_padded_lists(recommender, history, customer_indices, top_k, window.allow_repeats)
    lists = padded.product_indices
    ground_truth = window.get_ground_truth(customer_indices)
    is_repeat = ground_truth.is_in(Pairs.from_matrix(history.bought[customer_indices]))
    subsets = {
        "": ground_truth,
        "repeat_": ground_truth.filter(is_repeat),
        "first_": ground_truth.filter(~is_repeat),
    }
    per_customer = {
        prefix + name: values
        for prefix, subset in subsets.items()
        for name, values in compute_ranking_metrics(lists, subset).items()
    }
    means = {name: float(values.mean()) for name, values in per_customer.items() if len(values)}
    diversity = compute_diversity_metrics(lists, int(history.on_offer.sum()))
    return BacktestResult(per_customer["ndcg"], means | diversity)
