"""Evaluate single methods at the dates of judge.py: `python benchmarks/methods.py [METHOD...]`.

Each has its default settings. The last row is the geometric mean of the ratio of its NDCG@10 to
that of implicit's ALS, tuned for each shop.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scoring
import shops
from tables import filter_tables_before

import recsys
from recsys.recommenders.registry import create_method
from recsys.scoring.model import fit_model


def evaluate_methods(shop: shops.Shop, method_names: list[str]) -> pd.DataFrame:
    """Return the mean NDCG on `shop`, with a row for each method and a column for each task."""
    tables = shop.load()
    horizon_days = shop.horizon_days
    results = []
    for cutoff in map(pd.Timestamp, shop.cutoffs):
        past_tables = filter_tables_before(tables, cutoff)
        history = recsys.History.from_frames(
            past_tables.events,
            past_tables.products,
            past_tables.customers,
            as_of=cutoff,
            horizon_days=horizon_days,
        )
        for task in shop.tasks:
            ground_truth = scoring.build_ground_truth(tables.events, cutoff, horizon_days, task)
            for name in method_names:
                model = fit_model(
                    create_method(name, {}), history, {"repeats": scoring.REPEATS_BY_TASK[task]}
                )
                lists = model.recommend(ground_truth.customer_id.unique())
                results.append((name, task, scoring.compute_ndcg(lists, ground_truth)))
    return pd.DataFrame(results).pivot_table(2, 0, 1)


if __name__ == "__main__":
    method_names = sys.argv[1:] or ["als", "covisitation", "deepfm", "fm"]
    table = pd.concat(
        {name: evaluate_methods(shop, method_names) for name, shop in shops.SHOPS.items()}, axis=1
    )
    peer_scores = json.loads(Path(__file__).with_name("peers.json").read_text())
    als_scores = [peer_scores[shop][task]["implicit ALS"] for shop, task in table.columns]
    table["mean", "over ALS"] = np.exp(np.log(table / als_scores).mean(axis=1))
    print(table.round(4).T.to_string())
