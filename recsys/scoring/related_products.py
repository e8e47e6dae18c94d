"""Product-to-product similarities, for product pages and for reasons."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.memory import BLOCK_SIZE
from recsys.core.serializable import Serializable
from recsys.data.history import History
from recsys.data.history.pairs import Pairs
from recsys.kernels.similarity import find_neighbours, prune_rows
from recsys.kernels.threads import map_parallel, split_rows
from recsys.recommenders.methods.look_alikes import LookAlikes, compute_content_similarities
from recsys.recommenders.methods.similar_names import SimilarNames, compute_name_embeddings
from recsys.recommenders.registry import create_configured_method, fit_configured_method
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Eligibility, TopK

_REASON_NEIGHBOUR_COUNT = 12  # neighbours that a reason may name
_MIN_DESCRIPTION_COSINE = 0.4  # for a reason to call two products similar
_MIN_CUSTOMER_COUNT = 3  # with fewer, a product's collaborative vector is ignored
_PRIOR_CUSTOMER_COUNT = 20  # recent customers at which a vector gets half weight
_BASKET_HALF_LIFE_DAYS = 180
_MIN_SHARED_BASKETS = 1.5  # time-decayed count of the baskets with both products
_PRIOR_BASKET_COUNT = 5  # added to each product's count, to shrink coincidences
# Thresholds relative to the number of shared baskets expected by chance.
_MIN_LIFT = 1.2
_MIN_Z_SCORE = 2
_MAX_PAGES_PER_PRODUCT = 100  # bought-together lists that one product may appear in


class RelatedProducts(Serializable):
    """Sparse (product, product) similarities, and nearest-neighbour arrays padded with -1."""

    max_neighbour_count: int  # the maximum number of related products in a matrix row
    bought_together: Any
    similar: Any
    basket_neighbours: IntArray
    description_neighbours: IntArray

    def __init__(self, history: History) -> None:
        self.max_neighbour_count = max(30, 2 * history.settings.top_k)
        baskets = history.baskets.to_matrix(_BASKET_HALF_LIFE_DAYS)
        by_basket = self.bought_together = _compute_basket_similarity(
            baskets, self.max_neighbour_count
        )
        if (
            history.settings.rules.one_variant
            and len(history.variant_groups.group_ids) < history.shape[1]
        ):
            self.bought_together = _compute_parent_basket_similarity(
                history, baskets, self.max_neighbour_count
            )
        by_description = _compute_description_similarity(history)
        by_content = by_description.maximum(
            _compute_name_similarity(history, self.max_neighbour_count)
        )
        by_customers = _compute_collaborative_similarity(history, self.max_neighbour_count)
        self.similar = prune_rows((by_content + by_customers).tocsr(), self.max_neighbour_count)
        # Reasons must not name a delisted product.
        for_sale = sparse.diags_array(history.for_sale.astype(np.float32))
        self.basket_neighbours = _find_nearest_neighbours(by_basket @ for_sale)
        self.description_neighbours = _find_nearest_neighbours(
            by_description * (by_description > _MIN_DESCRIPTION_COSINE) @ for_sale
        )


def _compute_basket_similarity(baskets: Any, neighbour_count: int) -> Any:
    """Return the cosine similarity over `baskets`, for pairs that co-occur significantly.

    Unlike an association rule's confidence, it does not favour products that are in most baskets.
    """
    basket_counts = baskets.sum(axis=0)
    scale = 1 / np.sqrt(basket_counts + _PRIOR_BASKET_COUNT)
    neighbours = find_neighbours(
        baskets.T.tocsr(), (baskets.sign() * scale).tocsr(), neighbour_count
    )
    pairs = Pairs.from_matrix(neighbours)
    shared_counts = neighbours.data / scale[pairs.products]
    cooccurrence_counts = baskets.T @ (np.diff(baskets.indptr) - 1)  # other products in its baskets
    expected = (
        cooccurrence_counts[pairs.row_indices] * basket_counts[pairs.products] / basket_counts.sum()
    )
    threshold = np.maximum(_MIN_LIFT * expected, expected + _MIN_Z_SCORE * np.sqrt(expected))
    is_significant = shared_counts >= np.maximum(threshold, _MIN_SHARED_BASKETS)
    similarities = pairs.filter(is_significant).to_matrix(
        (neighbours.data * scale[pairs.row_indices])[is_significant]
    )
    return prune_rows(similarities.T.tocsr(), _MAX_PAGES_PER_PRODUCT).T.tocsr()


def _compute_parent_basket_similarity(history: History, baskets: Any, neighbour_count: int) -> Any:
    """Compute basket similarity by variant group, as single variants may sell too rarely.

    Each group is represented by its best-selling variant, preferring available ones.
    """
    groups = history.variant_groups
    group_baskets = (
        (baskets.sign() @ groups.membership_matrix)
        .sign()
        .multiply(baskets.max(axis=1).toarray()[:, None])
    )
    order = np.lexsort((-baskets.sum(axis=0), ~history.on_offer)).astype(np.int32)
    best_variants = order[np.unique(groups.group_indices[order], return_index=True)[1]]
    representatives = Pairs.from_padded(best_variants[:, None], history.shape[1]).to_matrix()
    group_similarity = _compute_basket_similarity(group_baskets.tocsr(), neighbour_count)
    return groups.membership_matrix @ group_similarity @ representatives


def _compute_description_similarity(history: History) -> Any:
    method = create_configured_method(LookAlikes.name, history.settings)
    assert isinstance(method, LookAlikes)
    if not method.is_applicable(history):
        return sparse.csr_array(history.shape[1:] * 2)
    return compute_content_similarities(history, method.neighbours)


def _compute_name_similarity(history: History, neighbour_count: int) -> Any:
    """Return the similarity of name embeddings, or an empty matrix without a text model."""
    method = create_configured_method(SimilarNames.name, history.settings)
    assert isinstance(method, SimilarNames)
    if not method.is_applicable(history):
        return sparse.csr_array(history.shape[1:] * 2)
    return _compute_vector_similarity(
        history, compute_name_embeddings(history, method.factors), neighbour_count
    )


def _compute_collaborative_similarity(history: History, neighbour_count: int) -> Any:
    product_count = history.shape[1]
    customer_counts = np.bincount(
        history.events.interactions.pairs.products, minlength=product_count
    )
    if customer_counts.max() < _MIN_CUSTOMER_COUNT:
        return sparse.csr_array((product_count, product_count))
    # With few customers a product's vector is mostly noise, so shrink it in favour of content.
    evidence = history.attention(_BASKET_HALF_LIFE_DAYS) * (customer_counts >= _MIN_CUSTOMER_COUNT)
    shrinkage = np.sqrt(evidence / (evidence + _PRIOR_CUSTOMER_COUNT))
    vectors = normalize(fit_configured_method("als", history).product_vectors.vectors)
    vectors = vectors * shrinkage[:, None]
    return _compute_vector_similarity(history, vectors, neighbour_count)


def _compute_vector_similarity(history: History, vectors: FloatArray, neighbour_count: int) -> Any:
    products = ProductVectors.from_history(history, vectors)
    product_count = history.shape[1]

    def find_block_neighbours(product_indices: IntArray) -> Any:
        self_pairs = Pairs.from_padded(product_indices[:, None], product_count)
        top = products.score_vectors(vectors[product_indices]).select_top_k(
            neighbour_count, Eligibility(history.on_offer, self_pairs)
        )
        return top.pairs.to_matrix(top.scores[top.product_indices >= 0].clip(0))

    blocks = split_rows(np.arange(product_count, dtype=np.int32), BLOCK_SIZE)
    return sparse.vstack(map_parallel(find_block_neighbours, blocks), "csr")


def _find_nearest_neighbours(matrix: Any) -> IntArray:
    nonzero = (matrix * (matrix != 0)).sorted_indices()
    top = TopK.from_pairs(Pairs.from_matrix(nonzero), nonzero.data, _REASON_NEIGHBOUR_COUNT)
    return top.product_indices
