"""Cold-start exposure of products with no sales: `python benchmarks/cold.py [SHOP...]`.

The events of a random 3% of the products are removed, while the products file still lists them. The
default model is evaluated on first purchases: of those products alone, and of all.
"""

import sys
from dataclasses import replace

import pandas as pd
import scoring
import shops
from tables import filter_tables_before

import recsys

CUTOFFS = {
    "online-retail": "2011-10-17",
    "complete-journey": "2017-10-16",
    "amazon-beauty": "2014-02-03",
    "amazon-sports": "2014-02-03",
}
COLD_PRODUCT_RATIO = 0.03


def evaluate_cold_products(
    past_tables, cold_product_ids: pd.Series, ground_truth: pd.DataFrame, **settings
) -> dict[str, float]:
    history = recsys.History.from_frames(
        past_tables.events,
        past_tables.products,
        past_tables.customers,
        repeats="exclude",
        **settings,
    )
    lists = recsys.Ranker().fit(history).recommend(ground_truth.customer_id.unique())
    cold_purchases = ground_truth[ground_truth.product_id.isin(cold_product_ids)]
    return {
        "their share of purchases": len(cold_purchases) / len(ground_truth),
        "their share of the lists": lists.product_id.isin(cold_product_ids).mean(),
        "their recall": len(lists.merge(cold_purchases)) / len(cold_purchases),
        "NDCG of all": scoring.compute_ndcg(lists, ground_truth),
    }


def compare_warm_and_cold(name: str) -> pd.DataFrame:
    shop = shops.SHOPS[name]
    cutoff = pd.Timestamp(CUTOFFS[name])
    tables = shop.load()
    settings = {"as_of": cutoff, "horizon_days": shop.horizon_days}
    past_tables = filter_tables_before(tables, cutoff)
    cold_product_ids = past_tables.products.product_id.sample(
        frac=COLD_PRODUCT_RATIO, random_state=0
    )
    cold_tables = replace(
        past_tables,
        events=past_tables.events[~past_tables.events.product_id.isin(cold_product_ids)],
    )
    ground_truth = scoring.build_ground_truth(tables.events, cutoff, shop.horizon_days, "new")
    cases = {"with their past": past_tables, "without": cold_tables}
    return pd.DataFrame(
        {
            case_name: evaluate_cold_products(
                case_tables, cold_product_ids, ground_truth, **settings
            )
            for case_name, case_tables in cases.items()
        }
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or CUTOFFS:
        print(name, compare_warm_and_cold(name).T.round(4).to_string(), sep="\n", flush=True)
