# /// script
# requires-python = "==3.11.*"
# dependencies = ["rectools[catboost]==0.19.0", "pyarrow<21", "threadpoolctl"]
# ///
"""RecTools' two-stage model, log to lists: `uv run benchmarks/peer_pipeline.py EVENTS OUTPUT`.

It is the closest alternative to `recsys run`, but has no validation, tracking or promotion gate.
"""

import sys

import pandas as pd
from catboost import CatBoostClassifier
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from rectools.dataset import Dataset
from rectools.model_selection import TimeRangeSplitter
from rectools.models import (
    ImplicitALSWrapperModel,
    ImplicitItemKNNWrapperModel,
    PopularModel,
    ranking,
)
from threadpoolctl import threadpool_limits

EVENT_WEIGHTS = {"view": 0.2, "wishlist": 0.5, "cart": 0.6, "purchase": 1.0}
RECTOOLS_COLUMNS = {"customer_id": "user_id", "product_id": "item_id", "timestamp": "datetime"}


def build_two_stage_model(horizon_days: int, drop_seen: bool) -> ranking.CandidateRankingModel:
    """Build four candidate sources of 50 candidates each, and a CatBoost re-ranker."""
    candidate_sources = [
        PopularModel(period=pd.Timedelta(days=2 * horizon_days)),
        ImplicitALSWrapperModel(AlternatingLeastSquares(64, 30.0, iterations=12, random_state=0)),
        ImplicitItemKNNWrapperModel(BM25Recommender(K=100)),
        ImplicitItemKNNWrapperModel(CosineRecommender(K=100)),
    ]
    return ranking.CandidateRankingModel(
        [
            ranking.CandidateGenerator(candidate_source, 50, True, True, 0.0, 51)
            for candidate_source in candidate_sources
        ],
        TimeRangeSplitter(f"{horizon_days}D", 1, filter_already_seen=drop_seen),
        ranking.CatBoostReranker(CatBoostClassifier(300, verbose=0, allow_writing_files=False)),
        ranking.PerUserNegativeSampler(30, random_state=0),
    )


def recommend_two_stage(
    events: pd.DataFrame, horizon_days: int, k: int, customer_ids: pd.Index, drop_seen: bool = False
) -> pd.DataFrame:
    interactions = events[list(RECTOOLS_COLUMNS)].rename(columns=RECTOOLS_COLUMNS)
    dataset = Dataset.construct(interactions.assign(weight=events.event.map(EVENT_WEIGHTS)))
    model = build_two_stage_model(horizon_days, drop_seen)
    with threadpool_limits(1, "blas"):
        lists = model.fit(dataset).recommend(customer_ids, dataset, k, drop_seen)
    return lists.rename(
        columns={
            rectools_name: native_name for native_name, rectools_name in RECTOOLS_COLUMNS.items()
        }
    )


if __name__ == "__main__":
    events = pd.read_csv(sys.argv[1], parse_dates=["timestamp"])
    recommend_two_stage(events, 7, 10, events.customer_id.unique()).to_csv(sys.argv[2], index=False)
