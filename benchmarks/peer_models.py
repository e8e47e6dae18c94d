"""The tuned peer models. Each returns scores of shape (buyer_count, product_count) for a window.

Runs on Python 3.11.
"""

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from lightfm import LightFM
from peer_window import EvaluationWindow
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

MAX_DENSE_PRODUCTS = 6000  # models that invert a square matrix use only the most popular


def score_popularity(window: EvaluationWindow, half_life: float) -> np.ndarray:
    return np.asarray(window.build_matrix(half_life).log1p().sum(0))


def score_buy_again(window: EvaluationWindow, half_life: float) -> np.ndarray:
    """Rank the customer's own recent products first, then best-sellers."""
    history = window.build_matrix(half_life)[window.buyer_indices]
    return history.toarray() + compute_tie_breaker(window)


def score_neighbours(
    window: EvaluationWindow, half_life: float, history_weight: float, neighbour_count: int
) -> np.ndarray:
    """Mix the customer's decayed history with that of the nearest customers, as in TIFU-KNN."""
    profile = normalize(window.build_matrix(half_life))
    similarities = (profile[window.buyer_indices] @ profile.T).toarray()
    thresholds = np.partition(similarities, -neighbour_count, axis=1)[:, [-neighbour_count]]
    similarities[similarities < thresholds] = 0
    neighbour_profile = normalize(sparse.csr_matrix(similarities), norm="l1") @ profile
    return (
        history_weight * profile[window.buyer_indices] + (1 - history_weight) * neighbour_profile
    ).toarray()


def score_als(
    window: EvaluationWindow, half_life: float, alpha: float, regularization: float
) -> np.ndarray:
    confidence = window.build_matrix(half_life).log1p() * alpha
    confidence.data += 1
    model = AlternatingLeastSquares(64, regularization, iterations=12, random_state=0)
    with threadpool_limits(1, "blas"):
        model.fit(confidence, show_progress=False)
    return model.user_factors[window.buyer_indices] @ model.item_factors.T


def score_ease(window: EvaluationWindow, half_life: float, regularization: float) -> np.ndarray:
    history = window.build_matrix(half_life).log1p()
    product_indices = np.argsort(-sum_axis(history, 0))[:MAX_DENSE_PRODUCTS]
    history = history[:, product_indices]
    inverse = np.linalg.inv(add_ridge_penalty(history.T @ history, regularization))
    weights = inverse / -np.diag(inverse)
    np.fill_diagonal(weights, 0)
    return expand_scores(window, product_indices, history[window.buyer_indices] @ weights)


def score_lightfm(window: EvaluationWindow, half_life: float, epochs: int) -> np.ndarray:
    weight = window.build_matrix(half_life).log1p().minimum(1).tocoo()
    model = LightFM(64, loss="warp", item_alpha=1e-6, user_alpha=1e-6, random_state=0)
    model.fit(weight, sample_weight=weight, epochs=epochs, num_threads=2)
    return model.user_embeddings[window.buyer_indices] @ model.item_embeddings.T + model.item_biases


def score_covisitation(window: EvaluationWindow, half_life: float, decay_days: float) -> np.ndarray:
    """Score by recent product-to-product transitions, a strong baseline in retail competitions."""
    log = window.build_daily_log().sort_values("age")
    log = log.drop_duplicates(["row", "column"]).groupby("row").head(60)
    ages = log.groupby("row").age
    recency_weights = compute_decay(log.age - ages.transform("min"), decay_days)
    shape = len(window.customer_ids), len(window.product_ids)
    history = sparse.csr_matrix((recency_weights, (log.row, log.column)), shape)
    transitions = compute_transitions(
        log.assign(size=ages.transform("size")), shape[1], half_life, decay_days
    )
    return (history[window.buyer_indices] @ transitions).toarray() + compute_tie_breaker(window)


def compute_transitions(
    log: pd.DataFrame, product_count: int, half_life: float, decay_days: float
) -> sparse.csr_matrix:
    """Compute product-to-product weights. Same-day pairs and long histories weigh less."""
    pairs = log[log.age < 6 * half_life].merge(log, on="row", suffixes=("", "_from"))
    pairs = pairs[(pairs.age_from >= pairs.age) & (pairs.column != pairs.column_from)]
    gap_days = pairs.age_from - pairs.age
    weight = (
        0.5 ** (pairs.age / half_life)
        * compute_decay(gap_days, decay_days)
        * np.where(gap_days, 1, 0.4)
    )
    coordinates = pairs.column_from, pairs.column
    transitions = sparse.csr_matrix(
        (weight / np.sqrt(pairs["size"]), coordinates), (product_count, product_count)
    )
    return sparse.diags((sum_axis(transitions, 1) + 1) ** -0.5) @ transitions


def score_next_basket(
    window: EvaluationWindow,
    half_life: float,
    decay_days: float,
    regularization: float,
    damping: float,
) -> np.ndarray:
    """Fit a ridge regression from a history to the next day's products (TALE; Park et al., 2025).

    Products in a history decay over `decay_days`, and training examples over `half_life`.
    """
    popularity = sum_axis(window.build_matrix(180), 0)
    product_indices = np.argsort(-popularity)[:MAX_DENSE_PRODUCTS]
    log = build_visit_log(window, product_indices)
    visits = log.drop_duplicates("visit").sort_values("visit")
    scale = sparse.diags((1 + popularity[product_indices]) ** -damping, dtype="float32")
    cutoff_visits = pd.DataFrame({"row": window.buyer_indices, "age": 0})
    visit_inputs, cutoff_inputs = (
        build_visit_histories(log, visit_table, len(product_indices), decay_days) @ scale
        for visit_table in (visits, cutoff_visits)
    )
    ones = np.ones(len(log), "float32")
    targets = sparse.csr_matrix((ones, (log.visit, log.column)), visit_inputs.shape)
    weight = sparse.diags(0.5 ** (visits.age.to_numpy() / half_life), dtype="float32")
    gram = add_ridge_penalty(visit_inputs.T @ weight @ visit_inputs, regularization)
    solution = linalg.solve(gram, cutoff_inputs.T.toarray(), assume_a="pos")
    scores = ((targets.T @ weight @ visit_inputs) @ solution).T + 1e-9 * popularity[product_indices]
    return expand_scores(window, product_indices, scores)


def build_visit_log(window: EvaluationWindow, product_indices: np.ndarray) -> pd.DataFrame:
    """Return the events on `product_indices`, numbered by visit, which is one customer's day."""
    log = window.build_daily_log().assign(
        column=pd.Index(product_indices).get_indexer(window.column)
    )
    log = log[log.column >= 0].drop_duplicates()
    return log.assign(visit=log.groupby(["row", "age"]).ngroup())


def build_visit_histories(
    log: pd.DataFrame, visits: pd.DataFrame, product_count: int, decay_days: float
) -> sparse.csr_matrix:
    """Build each visit's row of earlier products, decayed from the customer's previous visit."""
    numbered_visits = visits[["row", "age"]].assign(number=np.arange(len(visits)))
    pairs = numbered_visits.merge(log, on="row", suffixes=("_then", ""))
    pairs = pairs[pairs.age > pairs.age_then]
    gap_days = pairs.age - pairs.groupby("number").age.transform("min")
    weight = compute_decay(gap_days, decay_days).astype("float32")
    return sparse.csr_matrix((weight, (pairs.number, pairs.column)), (len(visits), product_count))


def compute_decay(days: pd.Series, decay_days: float) -> pd.Series:
    return np.maximum(np.exp(-days / decay_days), 0.2)


def sum_axis(matrix: sparse.spmatrix, axis: int) -> np.ndarray:
    return np.asarray(matrix.sum(axis)).ravel()


def add_ridge_penalty(gram: sparse.spmatrix, regularization: float) -> np.ndarray:
    return gram.toarray() + regularization * np.eye(gram.shape[0], dtype="float32")


def compute_tie_breaker(window: EvaluationWindow) -> np.ndarray:
    """Return popularity scores that are small enough to break only a model's ties."""
    sales = score_popularity(window, 14).astype(float)
    return 1e-9 * sales / sales.max()


def expand_scores(
    window: EvaluationWindow, product_indices: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Expand `scores` to all products, with -1 for those outside `product_indices`."""
    all_scores = np.full(window.purchase_mask.shape, -1, "float32")
    all_scores[:, product_indices] = scores
    return all_scores
