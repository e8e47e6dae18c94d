"""The accuracy cost of training on a sample: `python benchmarks/sampling.py`.

Each shop runs with `training.max_events` above and below its event count, and every customer's list
is evaluated on later purchases. The real shops are far too small to be sampled by default.
"""

import os

import pandas as pd
import shops
from big_shop import END_TIMESTAMP, simulate_shop
from judge import evaluate_run

CASES = {  # (table loader, cutoff, horizon in days, event count of each sample)
    "simulated": (simulate_shop, END_TIMESTAMP - pd.Timedelta(days=7), 7, [2_000_000]),
    "online-retail": (shops.SHOPS["online-retail"].load, pd.Timestamp("2011-10-17"), 14, [150_000]),
}

if __name__ == "__main__":
    for name, (load_tables, cutoff, horizon_days, sample_sizes) in CASES.items():
        tables = load_tables()
        for max_events in [len(tables.events), *sample_sizes]:
            os.environ["RECSYS_TRAINING__MAX_EVENTS"] = str(max_events)
            ndcg = evaluate_run(tables, cutoff, horizon_days, "all")
            print(f"{name:14} {max_events:9,} events {ndcg:.4f}", flush=True)
