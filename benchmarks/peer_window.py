"""The peers' input, and the evaluation of their scores. Runs on Python 3.11."""

from functools import cached_property

import numpy as np
import pandas as pd
from peer_pipeline import EVENT_WEIGHTS
from scipy import sparse
from scoring import REPEATS_BY_TASK, K, build_ground_truth, compute_ndcg


class EvaluationWindow:
    """The events before a cutoff, and the purchases after it as ground truth.

    `row`, `column` and `age` hold each past event's customer index, product index and age in days.
    `buyer_indices` holds the customers who buy in the window.
    """

    def __init__(self, events: pd.DataFrame, cutoff: pd.Timestamp, horizon_days: int) -> None:
        self.horizon_days = horizon_days
        self.ground_truth = {
            task: build_ground_truth(events, cutoff, horizon_days, task) for task in REPEATS_BY_TASK
        }
        self.past_events = events[events.timestamp < cutoff]
        self.row, self.customer_ids = pd.factorize(self.past_events.customer_id)
        self.column, self.product_ids = pd.factorize(self.past_events.product_id)
        self.age = ((cutoff - self.past_events.timestamp) / pd.Timedelta(days=1)).to_numpy()
        self.buyer_indices = self.customer_ids.get_indexer(
            self.ground_truth["all"].customer_id.unique()
        )

    def build_matrix(self, half_life: float) -> sparse.csr_matrix:
        """Build a customer-by-product matrix of events weighted by type and decayed by age."""
        weight = self.past_events.event.map(EVENT_WEIGHTS).to_numpy()
        return self._sum_by_pair(weight * 0.5 ** (self.age / half_life))

    def build_daily_log(self) -> pd.DataFrame:
        return pd.DataFrame({"row": self.row, "column": self.column, "age": np.ceil(self.age)})

    @cached_property
    def purchase_mask(self) -> np.ndarray:
        """Whether each buyer bought each product before the cutoff."""
        is_purchase = (self.past_events.event == "purchase").to_numpy()
        return self._sum_by_pair(is_purchase)[self.buyer_indices].toarray() > 0

    def evaluate_scores(self, scores: np.ndarray, task: str) -> float:
        """Return the NDCG of the top lists by `scores`, of shape (buyer_count, product_count)."""
        scores = np.broadcast_to(scores, self.purchase_mask.shape)
        if task == "new":
            scores = np.where(self.purchase_mask, -np.inf, scores)
        top_indices = np.argpartition(-scores, K, axis=1)[:, :K]
        order = np.argsort(-np.take_along_axis(scores, top_indices, 1), axis=1)
        top_indices = np.take_along_axis(top_indices, order, 1)
        lists = {
            "customer_id": self.customer_ids[self.buyer_indices].repeat(K),
            "product_id": self.product_ids[top_indices.ravel()],
            "rank": np.tile(np.arange(1, K + 1), len(top_indices)),
        }
        return compute_ndcg(pd.DataFrame(lists), self.ground_truth[task])

    def _sum_by_pair(self, weight: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((weight.astype("float32"), (self.row, self.column)))
