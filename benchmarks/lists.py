"""Time rules, reasons, extra lists and publishing: `python benchmarks/lists.py`.

The data is the shop of big_shop.py, of 100,000 customers, with allergens and variants added.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from big_shop import END_TIMESTAMP, simulate_shop
from harness import build_history

from recsys.evaluation.padded_lists import build_padded_lists
from recsys.kernels.threads import split_rows, use_thread_count
from recsys.outputs.database import publish_to_database
from recsys.ranking.training import RankerTrainer
from recsys.scoring.batch_scorer import score_all_customers
from recsys.scoring.block_scorer import score_customers
from recsys.scoring.context import ScoringContext
from recsys.scoring.tables.recommendation_set import RecommendationSet

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.services import run_postgres_server

ONE_LIST = {"discover": {"enabled": False}, "buy_again": {"enabled": False}}
NEWSLETTER = {"k": 4, "repeats": "exclude", "where": {"category": ["aisle 2", "aisle 3"]}}
RULES = {
    "blocked_categories": ["aisle 1"],
    "max_per_category": 4,
    "promoted": ["p500", "p501"],
    "restrictions": [{"customer": "allergies", "avoids": "allergens"}],
}


def measure_seconds(function) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def simulate_shop_with_variants():
    tables = simulate_shop()
    rng = np.random.default_rng(0)
    products = tables.products
    customers = tables.customers
    products["allergens"] = rng.choice(["none", "nuts", "milk|egg"], len(products))
    products["parent_id"] = [f"family {index // 3}" for index in range(len(products))]
    customers["allergies"] = rng.choice(["none", "nuts", "egg"], len(customers), p=[0.8, 0.1, 0.1])
    return tables


def measure_scoring(ranker, history) -> None:
    """Time each case, interleaved on chunks of customers so that machine load affects all alike."""
    default_history = history.with_settings({"rules": {"one_variant": False}})
    seconds = measure_seconds(lambda: ranker.fit_cached(default_history))
    print(f"fitting the sources {seconds:.1f} s")
    seconds = measure_seconds(lambda: ScoringContext.fit(ranker, default_history))
    print(f"relating products {seconds:.1f} s")
    settings_by_case = {
        "default rules, reasons": {"lists": ONE_LIST},
        "the three default lists": {},
        "and a newsletter": {"lists": {"newsletter": NEWSLETTER}},
        "one list, five more rules": {"lists": ONE_LIST, "rules": RULES | {"one_variant": True}},
    }
    scoring_functions = {
        "bare top 10": partial(build_padded_lists, ranker, default_history, count=10, repeats=True),
    }
    for name, settings in settings_by_case.items():
        context = ScoringContext.fit(ranker, default_history.with_settings(settings))
        scoring_functions[name] = partial(score_customers, context, history)
    chunks = split_rows(np.arange(history.shape[0], dtype=np.int32), 4000)
    total_seconds = np.zeros(len(scoring_functions))
    for chunk in chunks:
        for index, score_chunk in enumerate(scoring_functions.values()):
            total_seconds[index] += measure_seconds(partial(score_chunk, chunk))
    for name, seconds in zip(scoring_functions, total_seconds, strict=True):
        overhead = seconds / total_seconds[1] - 1
        print(f"{name:26} {seconds:.1f} s for every customer, {overhead:+.0%}")


def measure_publishing(recommendations: RecommendationSet) -> None:
    tables = {name: recommendations.read_table(name) for name in ("recommendations", "fallback")}
    lists = RecommendationSet(recommendations.as_of, 1, tables, {})
    with run_postgres_server(durable=True) as port:
        url = f"postgresql+psycopg://shop@127.0.0.1:{port}/postgres"
        timings = [
            f"{measure_seconds(lambda: publish_to_database(lists, url)):.1f}" for _ in range(3)
        ]
    row_count = len(recommendations.main_list_table)
    print(f"{row_count:,} rows to PostgreSQL, new and twice over: {timings} s")


if __name__ == "__main__":
    with use_thread_count(None), TemporaryDirectory() as directory:
        history = build_history(
            simulate_shop_with_variants(), Path(directory), END_TIMESTAMP.date()
        )
        ranker = RankerTrainer(history).fit()
        measure_scoring(ranker, history)
        measure_publishing(score_all_customers(ranker, 1, history))
