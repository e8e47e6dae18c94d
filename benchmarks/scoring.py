"""Evaluate top-10 lists on later purchases, independently of the product's own metrics.

The peers import this module, so it must run on Python 3.11.
"""

from pathlib import Path

import numpy as np
import pandas as pd

K = 10
PAIR_COLUMNS = ["customer_id", "product_id"]
REPEATS_BY_TASK = {"all": "allow", "new": "exclude"}  # each task's --repeats setting
RANK_DISCOUNTS = 1 / np.log2(np.arange(K) + 2)
PEER_SCORES_PATH = Path(__file__).with_name("peers.json")  # NDCG by shop, task and peer
TWO_STAGE_PEER = "RecTools two-stage"


def build_ground_truth(
    events: pd.DataFrame, cutoff: pd.Timestamp, horizon_days: int, task: str
) -> pd.DataFrame:
    """Return the pairs bought in the window by customers who have events before `cutoff`.

    For the `task` "new", only first purchases count.
    """
    past_events = events[events.timestamp < cutoff]
    is_in_window = events.timestamp.between(
        cutoff, cutoff + pd.Timedelta(days=horizon_days), inclusive="left"
    )
    purchases = events.loc[
        is_in_window & (events.event == "purchase"), PAIR_COLUMNS
    ].drop_duplicates()
    purchases = purchases[purchases.customer_id.isin(past_events.customer_id.unique())]
    return drop_repurchases(purchases, past_events) if task == "new" else purchases


def drop_repurchases(pairs: pd.DataFrame, past_events: pd.DataFrame) -> pd.DataFrame:
    """Drop the `pairs` that have a purchase in `past_events`."""
    purchased_pairs = pd.MultiIndex.from_frame(
        past_events.loc[past_events.event == "purchase", PAIR_COLUMNS]
    )
    return pairs[~pd.MultiIndex.from_frame(pairs[PAIR_COLUMNS]).isin(purchased_pairs)]


def compute_ndcg(lists: pd.DataFrame, ground_truth: pd.DataFrame) -> float:
    """Return the mean NDCG@10 of the customers in `ground_truth`. A missing list scores 0."""
    top_rows = lists.loc[lists["rank"].between(1, K), [*PAIR_COLUMNS, "rank"]]
    if (
        top_rows.duplicated(PAIR_COLUMNS).any()
        or top_rows.duplicated(["customer_id", "rank"]).any()
    ):
        raise ValueError("A list in `lists` has a duplicate product or rank.")
    hits = top_rows.merge(ground_truth, on=PAIR_COLUMNS)
    gains = pd.Series(RANK_DISCOUNTS[hits["rank"].to_numpy(int) - 1])
    dcg = gains.groupby(hits.customer_id.to_numpy()).sum()
    purchase_counts = ground_truth.groupby("customer_id").size()
    ideal_dcg = RANK_DISCOUNTS.cumsum()[purchase_counts.clip(upper=K).to_numpy() - 1]
    return float((dcg.reindex(purchase_counts.index, fill_value=0).to_numpy() / ideal_dcg).mean())
