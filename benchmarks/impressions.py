"""The gain from impression discounting: `python benchmarks/impressions.py`.

Two copies of the simulated bakery get lists from one ranker for four weeks, rescored every second
day. One copy ignores the impression feature.
"""

from copy import deepcopy

import pandas as pd

import recsys
from recsys.data.simulation.bakery import Bakery
from recsys.data.simulation.storefront import Storefront
from recsys.kernels.threads import use_thread_count
from recsys.ranking.training import RankerTrainer
from recsys.scoring.batch_scorer import score_all_customers

DAY_COUNT = 28
SEEDS = (1, 2, 3)


def build_history(storefront: Storefront, ignored_features: list[str]) -> recsys.History:
    products = storefront.bakery.products
    return recsys.History.from_frames(
        storefront.events, products, training={"ignore": ignored_features}
    )


def simulate_sales(storefront: Storefront, ranker, ignored_features: list[str]) -> pd.Series:
    """Simulate `DAY_COUNT` days, and count the clicks on lists and the sales that they led to."""
    daily_events = []
    for _ in range(DAY_COUNT // 2):
        lists = score_all_customers(
            ranker, 1, build_history(storefront, ignored_features)
        ).main_list_table
        daily_events += [storefront.simulate_day(lists), storefront.simulate_day(lists)]
    events = pd.concat(daily_events)
    list_sale_count = events.order_id.str.startswith("list-").sum()
    return pd.Series({"clicks": events.event.eq("click").sum(), "their sales": list_sale_count})


def compute_gains(fatigue: float, seed: int) -> pd.Series:
    storefront = Storefront(Bakery(day_count=56, seed=seed), fatigue=fatigue, seed=seed)
    ranker = RankerTrainer(build_history(storefront, [])).fit()
    with_discounting = simulate_sales(deepcopy(storefront), ranker, [])
    without_discounting = simulate_sales(storefront, ranker, ["pair.passed_over"])
    return with_discounting / without_discounting - 1


if __name__ == "__main__":
    with use_thread_count(None):
        for fatigue in (0.5, 0):
            gains_by_seed = pd.DataFrame([compute_gains(fatigue, seed) for seed in SEEDS], SEEDS)
            print(f"fatigue {fatigue}", gains_by_seed.map("{:+.1%}".format), sep="\n", flush=True)
