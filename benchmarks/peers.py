# /// script
# requires-python = "==3.11.*"
# dependencies = ["rectools[lightfm,catboost]==0.19.0", "pyarrow<21", "threadpoolctl"]
# ///
"""Evaluate the peers on the real shops: `uv run benchmarks/peers.py [SHOP ...] [--peer NAME]`.

Each peer's hyperparameters are selected from a small grid, on the window before the test window.
The results replace those in peers.json.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import product

import pandas as pd
import peer_models as models
from peer_pipeline import recommend_two_stage
from peer_window import EvaluationWindow
from scoring import PEER_SCORES_PATH, TWO_STAGE_PEER, compute_ndcg, drop_repurchases
from shops import SHOPS, Shop, parse_shop_name

# Each peer's scoring function, and the values to try for each of its hyperparameters.
GRIDS = {
    "best-sellers": (models.score_popularity, [[3, 14, 60]]),
    "buy-again rule": (models.score_buy_again, [[3, 14, 60, 240]]),
    "TIFU-style kNN": (models.score_neighbours, [[7, 30, 120], [0.1, 0.5], [50, 300]]),
    "implicit ALS": (models.score_als, [[14, 90], [3, 20], [10, 100]]),
    "EASE": (models.score_ease, [[14, 90], [20, 300]]),
    "co-visitation": (models.score_covisitation, [[5, 12, 40], [20, 200]]),
    "LightFM WARP": (models.score_lightfm, [[14, 90], [15]]),
    "TALE-style": (models.score_next_basket, [[30, 120], [30], [10, 100], [0.0, 0.2]]),
}
PEERS = [*GRIDS, TWO_STAGE_PEER]
# These build a row for every (visit, earlier product) pair, so they need a sparse shop.
SPARSE_ONLY_PEERS = {"TALE-style"}


def evaluate_tuned_peer(
    peer: str,
    validation_window: EvaluationWindow,
    test_window: EvaluationWindow,
    tasks: tuple[str, ...],
) -> dict[str, float]:
    """Return each task's NDCG on `test_window`, with its best settings on `validation_window`."""
    model, grid = GRIDS[peer]
    validation_ndcg = {task: {} for task in tasks}
    for settings in product(*grid):
        scores = model(validation_window, *settings)
        for task in tasks:
            validation_ndcg[task][settings] = validation_window.evaluate_scores(scores, task)
    best_settings = {
        task: max(ndcg_by_settings, key=ndcg_by_settings.get)
        for task, ndcg_by_settings in validation_ndcg.items()
    }
    return {
        task: test_window.evaluate_scores(model(test_window, *best_settings[task]), task)
        for task in tasks
    }


def evaluate_two_stage(window: EvaluationWindow, task: str) -> float:
    """Return the NDCG of RecTools' two-stage model, whose settings are fixed."""
    # RecTools can only filter all seen products, but a product that was only viewed must stay.
    drop_seen = task == "new" and bool((window.past_events.event == "purchase").all())
    lists = recommend_two_stage(
        window.past_events,
        window.horizon_days,
        200,
        window.customer_ids[window.buyer_indices],
        drop_seen,
    )
    if task == "new":
        lists = drop_repurchases(lists, window.past_events)
    return compute_ndcg(
        lists.assign(rank=lists.groupby("customer_id").cumcount() + 1), window.ground_truth[task]
    )


def evaluate_peers(shop: Shop, peers: list[str]) -> Iterator[dict]:
    """Yield a row for each cutoff and peer, with its NDCG on each task."""
    events = shop.load().events
    horizon_days = shop.horizon_days
    for cutoff in map(pd.Timestamp, shop.cutoffs):
        validation_window = EvaluationWindow(
            events, cutoff - pd.Timedelta(days=horizon_days), horizon_days
        )
        test_window = EvaluationWindow(events, cutoff, horizon_days)
        for peer in peers:
            if peer == TWO_STAGE_PEER:
                yield {"peer": peer} | {
                    task: evaluate_two_stage(test_window, task) for task in shop.tasks
                }
            elif peer not in SPARSE_ONLY_PEERS or "all" not in shop.tasks:
                yield {"peer": peer} | evaluate_tuned_peer(
                    peer, validation_window, test_window, shop.tasks
                )


def save_peer_scores(shop_name: str, mean_ndcg: pd.DataFrame) -> None:
    peer_scores = json.loads(PEER_SCORES_PATH.read_text())
    for task, scores in mean_ndcg.to_dict().items():
        peer_scores.setdefault(shop_name, {}).setdefault(task, {}).update(scores)
    PEER_SCORES_PATH.write_text(json.dumps(peer_scores, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shops", nargs="*", type=parse_shop_name, help=", ".join(SHOPS))
    parser.add_argument(
        "--peer", action="append", choices=PEERS, help="evaluate only this peer; repeatable"
    )
    options = parser.parse_args()
    for shop_name in options.shops or SHOPS:
        if rows := list(evaluate_peers(SHOPS[shop_name], options.peer or PEERS)):
            mean_ndcg = pd.DataFrame(rows).groupby("peer").mean().round(4)
            print(shop_name, mean_ndcg, sep="\n", flush=True)
            save_peer_scores(shop_name, mean_ndcg)


if __name__ == "__main__":
    main()
