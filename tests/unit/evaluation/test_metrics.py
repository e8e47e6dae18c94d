"""List metrics against scikit-learn and worked examples."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import ndcg_score

from recsys.data.history.pairs import Pairs
from recsys.evaluation.metrics import (
    bootstrap_mean,
    compute_diversity_metrics,
    compute_ranking_metrics,
)

EXAMPLE_LISTS = np.array([[0, 1, 2], [0, 3, -1], [0, 1, 4]], np.int32)


def test_ndcg_matches_sklearn():
    rng = np.random.default_rng(0)
    scores = rng.random((50, 40))
    is_bought = rng.random((50, 40)) < rng.uniform(0.1, 0.5, (50, 1))
    lists = np.argsort(-scores)[:, :10].astype(np.int32)
    actual = compute_ranking_metrics(lists, Pairs.from_matrix(sparse.csr_array(is_bought)))["ndcg"]
    assert actual.mean() == pytest.approx(ndcg_score(is_bought, scores, k=10))


def test_ranking_metrics_match_worked_example():
    ground_truth = Pairs.from_padded(
        np.array([[0, 2, 5, 6], [7, -1, -1, -1], [-1, -1, -1, -1]], np.int32), 10
    )
    # The third customer has no purchases, and is excluded.
    metrics = compute_ranking_metrics(EXAMPLE_LISTS, ground_truth)
    assert metrics["recall"].tolist() == [2 / 4, 0]
    assert metrics["hit_rate"].tolist() == [1, 0]
    assert metrics["map"].tolist() == pytest.approx([(1 / 1 + 2 / 3) / 3, 0])
    assert metrics["ndcg"].tolist() == pytest.approx(
        [(1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2), 0]
    )


def test_diversity_metrics_match_worked_example():
    # The three pairs of lists share 1, 2 and 1 products, and a list holds 8/3 on average.
    assert compute_diversity_metrics(EXAMPLE_LISTS, 10) == pytest.approx(
        {"coverage": 0.5, "overlap": (4 / 3) / (8 / 3)}
    )


def test_bootstrap_matches_normal_interval():
    values = np.random.default_rng(0).normal(1, 2, 2500)
    interval = bootstrap_mean(values)
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * 2 / 50, rel=0.1)
    assert interval.low < values.mean() < interval.high
