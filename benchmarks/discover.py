"""Compare `discover` with a dedicated model: `python benchmarks/discover.py [SHOP...]`.

The dedicated model is trained without repurchases. Both are evaluated on first purchases, at the
dates of judge.py. In a shop with no repurchases they are the same model.
"""

import sys

import pandas as pd
import scoring
import shops
from tables import filter_tables_before

import recsys


def evaluate_models(tables, cutoff: pd.Timestamp, horizon_days: int) -> dict[str, float]:
    past_tables = filter_tables_before(tables, cutoff)
    history = recsys.History.from_frames(
        past_tables.events,
        past_tables.products,
        past_tables.customers,
        as_of=cutoff.date(),
        horizon_days=horizon_days,
    )
    lists_by_model = {
        "discover": recsys.Ranker().fit(history).recommend(name="discover"),
        "dedicated": recsys.Ranker().fit(history, repeats="exclude").recommend(),
    }
    ground_truth = scoring.build_ground_truth(tables.events, cutoff, horizon_days, "new")
    return {
        name: scoring.compute_ndcg(lists, ground_truth) for name, lists in lists_by_model.items()
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name, shop in shops.SHOPS.items() if "all" in shop.tasks]:
        shop = shops.SHOPS[name]
        tables = shop.load()
        horizon_days = shop.horizon_days
        mean_ndcg = pd.DataFrame(
            [evaluate_models(tables, pd.Timestamp(cutoff), horizon_days) for cutoff in shop.cutoffs]
        ).mean()
        ratio = mean_ndcg.discover / mean_ndcg.dedicated
        print(
            f"{name:18} {mean_ndcg.discover:.4f} {mean_ndcg.dedicated:.4f} {ratio:.3f}", flush=True
        )
