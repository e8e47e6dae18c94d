"""Compare the estimators with peer libraries: `python benchmarks/estimators.py`.

The data is the shop of big_shop.py. Times are the best of several runs on all cores. A tenth of the
data is held out to measure accuracy.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

if any(name.startswith("OPENBLAS_") for name in os.environ):  # can select a slower BLAS kernel
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")
    }
    os.execve(sys.executable, [sys.executable, *sys.argv], environment)

import numpy as np
import pandas as pd
from big_shop import simulate_shop
from running import UV_PATH
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from recsys.data.history.pairs import Pairs
from recsys.evaluation.metrics import compute_ranking_metrics
from recsys.kernels.threads import use_thread_count
from recsys.kernels.top_k import find_top_k_dot_products
from recsys.models import FMClassifier, ImplicitALS, TripletMF

ALPHA = 5.0
L2 = 20.0
EPOCH_COUNT = 5
TRAINING_ROW_COUNT = 1_000_000


def measure_best_time(function):
    """Return the shortest of three timings of `function`, and its last result."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


class BenchmarkData:
    def __init__(self) -> None:
        shop = simulate_shop()
        rng = np.random.default_rng(0)
        customer_indices, product_indices = (
            shop.events[key].cat.codes.to_numpy(np.int32) for key in ("customer_id", "product_id")
        )
        counts = sparse.csr_array(
            (np.ones(len(customer_indices), np.float32), (customer_indices, product_indices))
        ).log1p()
        self.held_out_pairs = counts.copy()
        self.held_out_pairs.data *= rng.random(counts.nnz) < 0.1
        self.held_out_pairs.eliminate_zeros()
        self.pairs = counts - self.held_out_pairs
        # Half the FM's rows are real pairs, and in the other half the products are shuffled.
        event_indices = rng.integers(len(customer_indices), size=(2, TRAINING_ROW_COUNT * 11 // 10))
        labels = rng.random(TRAINING_ROW_COUNT * 11 // 10) < 0.5
        self.customer_indices = customer_indices[event_indices[0]]
        self.product_indices = product_indices[np.where(labels, *event_indices)]
        self.labels = labels
        self.customers = encode_one_hot(shop.customers)
        self.products = encode_one_hot(shop.products)

    def build_fm_rows(self, row_slice: slice):
        return sparse.hstack(
            [
                self.customers[self.customer_indices[row_slice]],
                self.products[self.product_indices[row_slice]],
            ],
            "csr",
        )

    def save(self, directory: Path) -> None:
        sparse.save_npz(directory / "pairs", self.pairs, compressed=False)
        np.savez(directory / "settings", alpha=ALPHA, l2=L2, epochs=EPOCH_COUNT)
        for name, row_slice in (
            ("train", slice(TRAINING_ROW_COUNT)),
            ("test", slice(TRAINING_ROW_COUNT, None)),
        ):
            sparse.save_npz(directory / name, self.build_fm_rows(row_slice), compressed=False)
            np.save(directory / name, self.labels[row_slice])

    def format_accuracy(self, result) -> str:
        """Format the held-out AUC of `result`'s scores, or the NDCG of its lists or vectors."""
        if "scores" in result:
            return f"AUC {roc_auc_score(self.labels[TRAINING_ROW_COUNT:], result['scores']):.4f}"
        if "lists" in result:
            lists = result["lists"]
        else:
            lists = find_top_k_dot_products(result["left"], result["right"], 10, self.pairs)[0]
        metrics = compute_ranking_metrics(lists, Pairs.from_matrix(self.held_out_pairs))
        return f"NDCG {metrics['ndcg'].mean():.4f}"


def encode_one_hot(table: pd.DataFrame):
    bins = {
        name: pd.qcut(column, 8, False) for name, column in table.select_dtypes("number").items()
    }
    return sparse.csr_array(OneHotEncoder(dtype=np.float32).fit_transform(table.assign(**bins)))


def measure_estimators(data: BenchmarkData):
    """Yield each task's name, with the seconds and the output of this project's estimator."""
    als = ImplicitALS(n_iter=5, alpha=ALPHA, l2=L2, confidence="linear")
    seconds, _ = measure_best_time(lambda: als.fit(data.pairs))
    yield "als", {"seconds": seconds, "left": als.embedding_, "right": als.components_.T}
    seconds, lists = measure_best_time(lambda: als.recommend(10, data.pairs))
    yield "top", {"seconds": seconds, "lists": lists}
    seconds, model = measure_best_time(lambda: TripletMF(n_iter=EPOCH_COUNT).fit(data.pairs))
    yield "triplet", {"seconds": seconds / EPOCH_COUNT, "lists": model.recommend(10, data.pairs)}
    classifier = FMClassifier(
        solver="sgd", n_factors=32, n_iter=EPOCH_COUNT, learning_rate=0.5, l2=1
    )
    pairs = np.column_stack([data.customer_indices, data.product_indices])[:TRAINING_ROW_COUNT]
    seconds, _ = measure_best_time(
        lambda: classifier.fit_pairs(
            data.customers, data.products, pairs, data.labels[:TRAINING_ROW_COUNT]
        )
    )
    scores = classifier.predict_proba(data.build_fm_rows(slice(TRAINING_ROW_COUNT, None)))[:, 1]
    yield "fm", {"seconds": seconds / EPOCH_COUNT, "scores": scores}


def main(directory: Path) -> None:
    data = BenchmarkData()
    data.save(directory)
    if "--no-peers" not in sys.argv:
        script = Path(__file__).with_name("estimator_peers.py")
        subprocess.run(
            [UV_PATH, "run", "--quiet", script, directory], check=True, stdout=subprocess.DEVNULL
        )
    for task, result in measure_estimators(data):
        print(f"{task:8} shop-recsys {result['seconds']:.2f} s, {data.format_accuracy(result)}")
        for path in sorted(directory.glob(f"{task} *.npz")):
            peer_result = np.load(path)
            ratio = f"we are {peer_result['seconds'] / result['seconds']:.1f}x as fast"
            accuracy = data.format_accuracy(peer_result)
            peer_summary = f"{path.stem.split()[1]:11} {peer_result['seconds']:.2f} s, {accuracy}"
            print(f"{'':8} {peer_summary}; {ratio}")


if __name__ == "__main__":
    with use_thread_count(None), TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
