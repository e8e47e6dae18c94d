"""Time each call of the Python API on a small and a large shop: `python benchmarks/api.py`.

The small shop is the demo's simulated bakery, and the large one is that of big_shop.py.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from big_shop import simulate_shop

import recsys
from recsys.data.simulation.bakery import Bakery


def measure_api_calls(shop, model_path: Path) -> dict[str, float]:
    """Return the seconds that each API call takes on `shop`."""
    seconds = {}

    def measure_call(name, function, *arguments):
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] = time.perf_counter() - start
        return result

    events = shop.events
    history = measure_call(
        "from_frames", recsys.History.from_frames, events, shop.products, shop.customers
    )
    measure_call("ALS().fit", recsys.ALS().fit, history)
    model = measure_call("Ranker().fit", recsys.Ranker().fit, history)
    lists = measure_call("recommend, everyone", model.recommend)
    customer_ids = lists.customer_id.unique()
    measure_call("recommend, one customer", model.recommend, customer_ids[0])
    for customer_count in (1, 1000):
        customer_events = events[events.customer_id.isin(customer_ids[:customer_count])]
        measure_call(f"recommend_for, {customer_count}", model.recommend_for, customer_events)
    measure_call("similar, every product", model.similar)
    measure_call("save", model.save, model_path)
    measure_call("load", recsys.load, model_path)
    return seconds


def main(model_path: Path) -> None:
    measure_api_calls(
        Bakery(customer_count=300, day_count=40), model_path
    )  # loads the modules and kernels
    shops = {"small": Bakery(), "large": simulate_shop(100_000, 10_000)}
    print(
        pd.DataFrame(
            {name: measure_api_calls(shop, model_path) for name, shop in shops.items()}
        ).round(3)
    )


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        main(Path(directory, "model.npz"))
