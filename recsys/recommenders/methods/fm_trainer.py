"""Train the FM to predict a customer's next product, and its context.

The fields sum to three vectors: the customer's (recent products and attributes), the product's
(id, attributes and words) and the context's. A score is the sum of their three dot products. A
product has the same vector as a target and as part of a history.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history.events import EventArrays
from recsys.kernels.threads import split_rows
from recsys.kernels.top_k import CsrArrays, to_csr_arrays
from recsys.models.embeddings import EmbeddingTable, scatter_gradients, sum_embeddings
from recsys.recommenders.context_features import (
    CONTEXT_COUNT,
    build_context_features,
    encode_contexts,
)
from recsys.recommenders.recent_products import sample_previous_products

_EXAMPLES_PER_BATCH = 1024
_INITIAL_STD = 0.02
_TIME_JITTER_STD_DAYS = 40  # approximate time between events that are each other's negatives
_CONTEXT_LOSS_WEIGHT = 0.1  # with a higher weight, vectors memorize visits instead of preferences


@dataclass(frozen=True)
class ExampleGroups:
    """Examples of shape (group_count, group_size). A group's products are in-batch negatives."""

    customer_indices: IntArray
    product_indices: IntArray
    context_indices: IntArray
    history_product_indices: IntArray  # a sample of earlier products, along a third axis
    history_weights: FloatArray  # the weights of `history_product_indices`

    @classmethod
    def from_events(
        cls,
        events: EventArrays,
        event_indices: IntArray,
        group_size: int,
        half_life_events: float,
        rng: np.random.Generator,
    ) -> Self:
        """Group the events at the sorted `event_indices` by time, to control for trends."""
        previous_products, weights = sample_previous_products(
            events, event_indices, half_life_events, rng
        )
        sampled_events = events.select_rows(event_indices)
        order = np.argsort(
            sampled_events.time + _TIME_JITTER_STD_DAYS * rng.standard_normal(len(event_indices))
        )
        groups = rng.permutation(order.reshape(-1, group_size))
        examples = cls(
            sampled_events.customer,
            sampled_events.product,
            encode_contexts(sampled_events),
            previous_products,
            weights,
        )
        return examples[groups]

    def __len__(self) -> int:
        return len(self.product_indices)

    def __getitem__(self, index: slice | IntArray) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))


@dataclass(frozen=True)
class Tower:
    """The sparse features of products, customers or contexts, and the features' embeddings."""

    feature_matrix: CsrArrays
    embeddings: EmbeddingTable

    def embed_rows(self, row_indices: IntArray | None = None) -> FloatArray:
        """Return the summed embeddings of `row_indices`, or by default of all rows."""
        row_indices = (
            np.arange(len(self.feature_matrix[0]) - 1) if row_indices is None else row_indices
        )
        return sum_embeddings(self.feature_matrix, row_indices, self.embeddings.vectors)


class FMTrainer:
    """A mini-batch AdaGrad trainer of the three towers."""

    def __init__(
        self,
        product_features: Any,
        customer_features: Any,
        context_shares: FloatArray,
        factor_count: int,
        rng: np.random.Generator,
    ) -> None:
        """Create random towers. `context_shares` holds each context's share of the events."""
        self.product_tower, self.customer_tower, self.context_tower = (
            Tower(
                to_csr_arrays(features),
                EmbeddingTable.create_random(features.shape[1], factor_count, _INITIAL_STD, rng),
            )
            for features in (product_features, customer_features, build_context_features())
        )
        self._context_log_priors = np.log(context_shares + 1e-9, dtype=np.float32)

    def train_epoch(self, examples: ExampleGroups, learning_rate: float, l2: float) -> float:
        """Train on all `examples` once, and return the mean loss."""
        groups_per_batch = max(1, _EXAMPLES_PER_BATCH // examples.product_indices.shape[1])
        batches = split_rows(examples, groups_per_batch)
        total_loss = sum(self.train_batch(batch, learning_rate, l2) for batch in batches)
        return total_loss / examples.product_indices.size

    def train_batch(self, batch: ExampleGroups, learning_rate: float, l2: float) -> float:
        """Run one gradient step on `batch`, and return the summed product softmax loss."""
        products, histories, targets = _reindex_products(batch)
        customers = batch.customer_indices.ravel()
        contexts = batch.context_indices.ravel()
        product_vectors = self.product_tower.embed_rows(products)
        context_vectors = self.context_tower.embed_rows()
        customer_vectors = sum_embeddings(histories, np.arange(len(customers)), product_vectors)
        customer_vectors += self.customer_tower.embed_rows(customers)
        loss, customer_gradients, target_gradients, context_gradients = (
            self._compute_loss_and_gradients(
                customer_vectors,
                product_vectors[targets],
                context_vectors,
                contexts,
                batch.product_indices.shape[1],
            )
        )
        product_gradients = scatter_gradients(histories, customer_gradients, len(products))
        product_gradients += scatter_gradients(
            _encode_one_hot(targets), target_gradients, len(products)
        )
        _, history_columns, weights = histories
        history_counts = np.bincount(history_columns, weights, len(products))
        product_counts = history_counts + np.bincount(targets, None, len(products))
        context_counts = np.bincount(contexts, None, CONTEXT_COUNT)
        for tower, rows, gradients, counts in (
            (self.product_tower, products, product_gradients, product_counts),
            (self.customer_tower, customers, customer_gradients, np.ones(len(customers))),
            (self.context_tower, np.arange(CONTEXT_COUNT), context_gradients, context_counts),
        ):
            tower.embeddings.apply_gradients(
                tower.feature_matrix, rows, gradients, learning_rate, l2 * counts
            )
        return loss

    def _compute_loss_and_gradients(
        self,
        customer_vectors: FloatArray,
        target_vectors: FloatArray,
        context_vectors: FloatArray,
        context_indices: IntArray,
        group_size: int,
    ) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        """Return the loss, and the gradients of the customer, target and context vectors."""
        shape = (-1, group_size, customer_vectors.shape[1])
        queries = (customer_vectors + context_vectors[context_indices]).reshape(shape)
        candidates = target_vectors.reshape(shape)
        scores = queries @ candidates.transpose(0, 2, 1)
        loss = _compute_softmax_gradients_inplace(
            scores.reshape(-1, group_size), np.arange(len(target_vectors)) % group_size
        )
        query_gradients = (scores @ candidates).reshape(customer_vectors.shape)
        target_gradients = (scores.transpose(0, 2, 1) @ queries).reshape(target_vectors.shape)

        pair_vectors = customer_vectors + target_vectors
        context_logits = pair_vectors @ context_vectors.T + self._context_log_priors
        _compute_softmax_gradients_inplace(context_logits, context_indices)
        pair_gradients = context_logits @ (context_vectors * np.float32(_CONTEXT_LOSS_WEIGHT))
        context_gradients = (
            scatter_gradients(_encode_one_hot(context_indices), query_gradients, CONTEXT_COUNT)
            + context_logits.T @ pair_vectors
        )
        return (
            loss,
            query_gradients + pair_gradients,
            target_gradients + pair_gradients,
            context_gradients,
        )


def _reindex_products(batch: ExampleGroups) -> tuple[IntArray, CsrArrays, IntArray]:
    """Return the distinct products of `batch`, and its histories and targets reindexed to them.

    Each product's embedding is then summed only once.
    """
    is_used = batch.history_weights > 0
    codes, products = pd.factorize(
        np.append(batch.product_indices, batch.history_product_indices[is_used])
    )
    targets, history_columns = np.split(codes.astype(np.int32), [batch.product_indices.size])
    row_offsets = np.append(0, is_used.sum(axis=2).cumsum())
    return products, (row_offsets, history_columns, batch.history_weights[is_used]), targets


def _encode_one_hot(columns: IntArray) -> CsrArrays:
    return np.arange(len(columns) + 1), columns, np.ones(len(columns), np.float32)


def _compute_softmax_gradients_inplace(scores: FloatArray, target_columns: IntArray) -> float:
    """Overwrite `scores` with the softmax loss's gradients, and return the summed loss."""
    target_entries = np.arange(len(scores)), target_columns
    np.exp(scores.clip(-40, 40, out=scores), out=scores)
    scores /= (scores @ np.ones(scores.shape[1], np.float32))[:, None]
    loss = -np.log(scores[target_entries]).sum()
    scores[target_entries] -= 1
    return float(loss)
