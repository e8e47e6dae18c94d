"""A factorization machine over customer, product and context fields."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import AliasChoices, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse

from recsys.core.arrays import FloatArray
from recsys.data.history import CustomerHistory, History
from recsys.kernels.threads import prefetch_items
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.cold_start import estimate_attention
from recsys.recommenders.context_features import (
    CONTEXT_COUNT,
    compute_context_shares,
    encode_contexts,
)
from recsys.recommenders.methods.fm_trainer import ExampleGroups, FMTrainer
from recsys.recommenders.product_terms import build_tfidf_matrix
from recsys.recommenders.recent_products import build_recency_matrix, compute_half_life_events
from recsys.recommenders.sampling import sample_weighted_indices
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Scores

# An epoch draws this many events, or `_EPOCH_SAMPLE_FRACTION` of the log if that is more.
_BASE_EVENTS_PER_EPOCH = 100_000
_EPOCH_SAMPLE_FRACTION = 0.025
_ATTENTION_HALF_LIFE_DAYS = 10
_ATTENTION_SMOOTHING = 0.01  # keeps the logarithm finite for a product with no events


class FM(Recommender):
    """A factorization machine over recent products, attributes, name tokens and context.

    It predicts a customer's next product, with other events from about that time as negatives.

    Parameters
    ----------
    factors : int, default 64
        The number of latent factors.
    epochs : int, default 4
        The number of passes over the training data.
    events_per_epoch : int, optional
        The maximum events sampled per epoch. By default 100,000, or 2.5% of the log if more.
    negatives : int, default 63
        The number of negatives for each positive.
    learning_rate : float, default 0.35
        AdaGrad's initial step size.
    l2 : float, default 0.025
        The L2 penalty.
    half_life : float, default 150
        The half-life of an event's weight, in days.
    attributes : bool, default True
        Whether to use the products' words and attributes, and the customers' attributes.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.FM(factors=8, epochs=1).fit(history)
    """

    group = "other_customers"
    space = {
        "factors": [32, 64, 128],
        "epochs": (2, 12),
        "learning_rate": (0.1, 2.0),
        "l2": (1e-3, 0.2),
        "half_life": (14.0, 730.0),
        "attributes": [True, False],
    }

    factors: PositiveInt = 64
    epochs: PositiveInt = 4
    events_per_epoch: PositiveInt | None = None
    negatives: PositiveInt = Field(63, validation_alias=AliasChoices("negatives", "rivals"))
    learning_rate: PositiveFloat = 0.35
    l2: NonNegativeFloat = 0.025
    half_life: PositiveFloat = 150
    attributes: bool = True
    seed: int = 0

    def fit_scorer(self, history: History) -> Scorer:
        events = history.events.interactions
        rng = np.random.default_rng(self.seed)
        sampling_weights = events.compute_interest() * events.compute_decay(self.half_life)
        half_life_events = compute_half_life_events(events)
        context_weights = np.bincount(encode_contexts(events), sampling_weights, CONTEXT_COUNT)
        context_shares = context_weights / (sampling_weights.sum() + 1e-20)
        trainer = FMTrainer(
            *self._build_feature_matrices(history), context_shares, self.factors, rng
        )
        losses = []
        group_size = self.negatives + 1
        group_count = -(-self._count_epoch_examples(sampling_weights) // group_size)  # rounded up
        example_count = group_count * group_size
        if example_count:
            sampled_indices = sample_weighted_indices(
                sampling_weights, example_count * self.epochs, rng
            )
            epoch_samples = (sampled_indices[epoch :: self.epochs] for epoch in range(self.epochs))
            epochs = prefetch_items(
                ExampleGroups.from_events(events, event_indices, group_size, half_life_events, rng)
                for event_indices in epoch_samples
            )
            losses = [
                trainer.train_epoch(examples, self.learning_rate, self.l2) for examples in epochs
            ]
        # Negatives were sampled by popularity, so add log-popularity to the learned log-odds.
        biases = np.log(
            estimate_attention(history, _ATTENTION_HALF_LIFE_DAYS) + _ATTENTION_SMOOTHING
        )
        return FMScorer(
            ProductVectors.from_history(history, trainer.product_tower.embed_rows(), biases),
            trainer.customer_tower.embeddings.vectors,
            trainer.context_tower.embed_rows(),
            context_shares,
            half_life_events,
            self.half_life,
            losses,
        )

    def report(self, history: History) -> dict[str, pd.DataFrame]:
        return {"curve": pd.DataFrame({"training_loss": self.fit_cached(history).epoch_losses})}

    def _build_feature_matrices(self, history: History) -> tuple[Any, Any]:
        """Return the sparse feature matrices of the products and of the customers."""
        id_features = sparse.eye_array(history.shape[1], format="csr", dtype=np.float32)
        if not self.attributes:
            return id_features, history.customer_attributes.matrix[:, :0]
        product_features = sparse.hstack([id_features, build_tfidf_matrix(history)], "csr")
        return product_features, history.customer_attributes.matrix

    def _count_epoch_examples(self, sampling_weights: FloatArray) -> int:
        """Return the effective sample size of `sampling_weights`, capped at the epoch's limit."""
        squared_weight_sum = np.square(sampling_weights).sum(dtype=float)
        effective_size = sampling_weights.sum(dtype=float) ** 2 / (squared_weight_sum + 1e-30)
        default_limit = max(_BASE_EVENTS_PER_EPOCH, _EPOCH_SAMPLE_FRACTION * effective_size)
        return int(min(effective_size, self.events_per_epoch or default_limit))


@dataclass(frozen=True)
class FMScorer(Scorer):
    """The fitted FM, as one summed vector per product and per context."""

    product_vectors: ProductVectors
    attribute_vectors: FloatArray  # one row per customer attribute value; empty if unused
    context_vectors: FloatArray
    global_context_shares: FloatArray  # each context's share of all events
    half_life_events: float
    half_life: float
    epoch_losses: list[float]

    def embed(self, customers: CustomerHistory) -> FloatArray:
        """Return each customer's vector, from their recent products and their attributes."""
        recency_matrix = build_recency_matrix(customers.events.interactions, self.half_life_events)
        vectors: FloatArray = (recency_matrix @ self.product_vectors.vectors)[:, :-1]
        if len(self.attribute_vectors):
            vectors += (
                customers.customer_attributes.matrix[customers.attribute_rows]
                @ self.attribute_vectors
            )
        return vectors

    def compute_context_shares(self, customers: CustomerHistory) -> FloatArray:
        return compute_context_shares(customers.events.interactions, self.half_life)

    def score(self, customers: CustomerHistory) -> Scores:
        context_vectors = self.compute_context_shares(customers) @ self.context_vectors
        return self.product_vectors.score_vectors(self.embed(customers) + context_vectors)
