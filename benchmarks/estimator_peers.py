# /// script
# requires-python = "==3.11.*"
# dependencies = ["implicit", "irspack>=0.4", "rectools-lightfm", "xlearn", "scikit-learn"]
# ///
"""The peer libraries' part of estimators.py, which runs this in a separate environment."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from threadpoolctl import threadpool_limits

DATA_DIRECTORY = Path(sys.argv[1])
PAIRS = sparse.csr_matrix(sparse.load_npz(DATA_DIRECTORY / "pairs.npz"))
SETTINGS = np.load(DATA_DIRECTORY / "settings.npz")
ALPHA = float(SETTINGS["alpha"])
L2 = float(SETTINGS["l2"])
EPOCH_COUNT = int(SETTINGS["epochs"])


def measure_best_time(function, repeat_count=3):
    """Return the shortest of `repeat_count` timings of `function`, and its last result."""
    seconds = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def measure_implicit_als():
    from implicit.als import AlternatingLeastSquares

    confidence = PAIRS.copy()
    confidence.data = 1 + ALPHA * confidence.data

    def fit_model():
        model = AlternatingLeastSquares(64, L2, iterations=5, random_state=0)
        model.fit(confidence, show_progress=False)
        return model

    with threadpool_limits(1, "blas"):
        seconds, model = measure_best_time(fit_model)
    vectors = {"left": model.user_factors, "right": model.item_factors}
    np.savez(DATA_DIRECTORY / "als implicit", seconds=seconds, **vectors)
    customer_indices = np.arange(PAIRS.shape[0])
    timings = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count, "blas"):
            timings.append(measure_best_time(lambda: model.recommend(customer_indices, PAIRS, 10)))
    seconds, (lists, _) = min(timings, key=lambda timing: timing[0])
    np.savez(DATA_DIRECTORY / "top implicit", seconds=seconds, lists=lists)


def measure_irspack_als():
    from irspack import IALSRecommender

    options = {"alpha0": 1 / ALPHA, "reg": L2 / ALPHA, "nu": 0, "loss_type": "ORIGINAL"}
    seconds, model = measure_best_time(
        lambda: IALSRecommender(PAIRS, 64, train_epochs=5, n_threads=2, **options).learn()
    )
    vectors = {"left": model.get_user_embedding(), "right": model.get_item_embedding()}
    np.savez(DATA_DIRECTORY / "als irspack", seconds=seconds, **vectors)


def measure_lightfm_triplets():
    from lightfm import LightFM

    interactions = PAIRS.sign().tocoo()
    model = LightFM(64, loss="bpr", random_state=0)
    seconds, _ = measure_best_time(
        lambda: model.fit_partial(interactions, num_threads=2), EPOCH_COUNT
    )
    customer_vectors = np.column_stack([model.user_embeddings, np.ones(PAIRS.shape[0])])
    product_vectors = np.column_stack([model.item_embeddings, model.item_biases])
    np.savez(
        DATA_DIRECTORY / "triplet LightFM",
        seconds=seconds,
        left=customer_vectors,
        right=product_vectors,
    )


def measure_xlearn_fm():
    """Time an epoch from the difference of two fits, which excludes reading the files."""
    os.environ.setdefault("USER", "benchmark")  # xLearn names its log file after USER
    import xlearn

    for split in ("train", "test"):
        rows = sparse.load_npz(DATA_DIRECTORY / f"{split}.npz")
        labels = np.load(DATA_DIRECTORY / f"{split}.npy")
        dump_svmlight_file(sparse.csr_matrix(rows), labels, str(DATA_DIRECTORY / f"{split}.txt"))
    model = xlearn.create_fm()
    model_path = str(DATA_DIRECTORY / "model")
    model.setTrain(str(DATA_DIRECTORY / "train.txt"))
    model.setQuiet()
    model.disableNorm()
    options = {"task": "binary", "k": 32, "nthread": 2, "lr": 0.2}
    one_epoch_seconds, all_epochs_seconds = (
        measure_best_time(
            lambda epoch_count=epoch_count: model.fit(options | {"epoch": epoch_count}, model_path),
            2,
        )[0]
        for epoch_count in (1, EPOCH_COUNT)
    )
    model.setTest(str(DATA_DIRECTORY / "test.txt"))
    model.predict(model_path, str(DATA_DIRECTORY / "scores.txt"))
    scores = np.loadtxt(DATA_DIRECTORY / "scores.txt")
    np.savez(
        DATA_DIRECTORY / "fm xLearn",
        seconds=(all_epochs_seconds - one_epoch_seconds) / (EPOCH_COUNT - 1),
        scores=scores,
    )


if __name__ == "__main__":
    for measure_peer in (
        measure_implicit_als,
        measure_irspack_als,
        measure_lightfm_triplets,
        measure_xlearn_fm,
    ):
        measure_peer()
