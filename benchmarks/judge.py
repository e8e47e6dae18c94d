"""List accuracy on real shops, against tuned peers: `python benchmarks/judge.py [SHOP ...]`.

`recsys run` gets each shop's earlier events with default settings, and its lists are evaluated on
later purchases. The last line is the geometric mean, across shops and tasks, of the ratio of its
NDCG@10 to the peers'.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import pandas as pd
from running import RECSYS_PATH, measure_process
from scoring import (
    PEER_SCORES_PATH,
    REPEATS_BY_TASK,
    TWO_STAGE_PEER,
    K,
    build_ground_truth,
    compute_ndcg,
)
from shops import SHOPS, Shop, parse_shop_name
from tables import Tables, filter_tables_before, write_tables


def run_recsys(
    past_tables: Tables, cutoff: pd.Timestamp, horizon_days: int, task: str
) -> pd.DataFrame:
    """Run `recsys run` in a new workspace, and return its lists."""
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        paths = write_tables(past_tables, directory)
        command = [RECSYS_PATH, "run", paths.pop("events"), "--output", "lists.csv"]
        command += [f"--{name}={path}" for name, path in paths.items()]
        command += [
            "--as-of",
            cutoff.date(),
            "--horizon-days",
            horizon_days,
            "--repeats",
            REPEATS_BY_TASK[task],
        ]
        measure_process(directory, [*command, "--workspace", "workspace"], os.environ)
        lists = pd.read_csv(directory / "lists.csv", dtype=str, keep_default_na=False)
    return lists.astype({"rank": int})


def evaluate_run(tables: Tables, cutoff: pd.Timestamp, horizon_days: int, task: str) -> float:
    """Return the NDCG of the lists from a run on the events before `cutoff`."""
    past_tables = filter_tables_before(tables, cutoff)
    lists = run_recsys(past_tables, cutoff, horizon_days, task)
    list_lengths = lists.customer_id.value_counts().reindex(past_tables.events.customer_id.unique())
    if task == "all" and (list_lengths != K).any():
        sys.exit(f"A known customer has no list of {K} products at cutoff {cutoff:%F}.")
    return compute_ndcg(lists, build_ground_truth(tables.events, cutoff, horizon_days, task))


def evaluate_shop(shop: Shop) -> pd.Series:
    """Return each task's mean NDCG over the shop's cutoffs."""
    tables = shop.load()
    horizon_days = shop.horizon_days
    cutoffs = map(pd.Timestamp, shop.cutoffs)
    scores = [
        {task: evaluate_run(tables, cutoff, horizon_days, task) for task in shop.tasks}
        for cutoff in cutoffs
    ]
    return pd.DataFrame(scores).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shops", nargs="*", type=parse_shop_name, help=", ".join(SHOPS))
    peer_scores = json.loads(PEER_SCORES_PATH.read_text())
    best_peer_ratios = []
    two_stage_ratios = []
    for name in parser.parse_args().shops or SHOPS:
        for task, ndcg in evaluate_shop(SHOPS[name]).items():
            ndcg_by_peer = peer_scores[name][task]
            best_peer = max(ndcg_by_peer, key=ndcg_by_peer.get)
            best_peer_ratios.append(ndcg / ndcg_by_peer[best_peer])
            two_stage_ratios.append(ndcg / ndcg_by_peer[TWO_STAGE_PEER])
            comparison = f"{best_peer_ratios[-1]:.2f}x {best_peer} ({ndcg_by_peer[best_peer]:.4f})"
            print(f"{name:24} {task:4} {ndcg:.4f}  {comparison}", flush=True)
    print(
        f"{geometric_mean(best_peer_ratios):.3f}x the best tuned peer, "
        f"{geometric_mean(two_stage_ratios):.2f}x RecTools' two-stage model"
    )


if __name__ == "__main__":
    main()
