"""Sample the ranker's training pairs: the purchases, and a fraction of the negatives."""

import numpy as np

from recsys.core.arrays import FloatArray
from recsys.data.history import CustomerHistory
from recsys.data.history.pairs import Pairs
from recsys.evaluation.windows import LabelWindow
from recsys.kernels.similarity import normalize_rows
from recsys.ranking.candidates import Candidates

_BROWSED_LABEL = 0.2  # the label of a product that was viewed, wished for or carted, and not bought


def sample_labelled_pairs(
    candidates: Candidates, window: LabelWindow, rng: np.random.Generator
) -> tuple[Pairs, FloatArray]:
    """Return the sampled pairs and their float32 labels.

    A customer who neither bought nor browsed any candidate gets no rows.
    """
    settings = window.history.settings.training
    customers = candidates.customers
    ground_truth = window.get_ground_truth(customers.attribute_rows)
    pool = candidates.pairs
    browsed = Pairs.from_matrix(window.browse_matrix[customers.attribute_rows])
    negative_count = max(1, round(settings.negative_share * pool.row_lengths.mean()))
    negatives = pool.filter(rng.random(len(pool)) < settings.negative_share)
    positives = ground_truth.filter(ground_truth.is_in(pool))
    if settings.negatives == "uniform":
        positives = ground_truth.filter(window.history.on_offer[ground_truth.products])
        negatives = _sample_uniform_negatives(customers, window, negative_count, rng)
    elif settings.negatives == "hard":
        # With hard negatives alone, every row outside those categories would be a positive.
        negatives = negatives.union(
            _sample_hard_negatives(customers, window, 1 + negative_count // 2, rng)
        )
    is_active = (positives.row_lengths > 0) | (browsed.filter(browsed.is_in(pool)).row_lengths > 0)
    is_excluded = negatives.is_in(candidates.eligible.excluded_pairs)
    is_usable = window.available_mask[negatives.products] & ~is_excluded
    pairs = positives.union(negatives.filter(is_usable & is_active[negatives.row_indices]))
    browse_labels = _BROWSED_LABEL * pairs.is_in(browsed)
    return pairs, np.maximum(pairs.is_in(ground_truth), browse_labels, dtype=np.float32)


def _sample_uniform_negatives(
    customers: CustomerHistory, window: LabelWindow, count: int, rng: np.random.Generator
) -> Pairs:
    """Draw `count` available products for each customer, uniformly and with replacement."""
    products = rng.choice(np.flatnonzero(window.history.on_offer), (customers.shape[0], count))
    return Pairs.from_padded_unique(products, window.history.shape[1])


def _sample_hard_negatives(
    customers: CustomerHistory, window: LabelWindow, count: int, rng: np.random.Generator
) -> Pairs:
    """Draw `count` products from each customer's categories, weighted by share of their history.

    Customers with no category get uniform negatives.
    """
    categories = window.history.category_field
    if categories is None:
        return _sample_uniform_negatives(customers, window, count, rng)
    shares = normalize_rows(customers.strength(60) @ categories.matrix, 1)
    category_products = categories.matrix.T.tocsr()
    products = rng.choice(np.flatnonzero(window.history.on_offer), (customers.shape[0], count))
    rows = np.flatnonzero(np.diff(shares.indptr))
    # Each such row sums to 1, so the n-th of them spans [n, n + 1) of the running total.
    points = np.arange(len(rows))[:, None] + rng.random((len(rows), count))
    entry_indices = shares.data.cumsum(dtype=np.float64).searchsorted(points)
    first_entries = shares.indptr[rows, None]
    last_entries = shares.indptr[rows + 1, None] - 1
    category_codes = shares.indices[entry_indices.clip(first_entries, last_entries)]
    category_starts = category_products.indptr[category_codes]
    category_ends = category_products.indptr[category_codes + 1]
    products[rows] = category_products.indices[rng.integers(category_starts, category_ends)]
    return Pairs.from_padded_unique(products, window.history.shape[1])
