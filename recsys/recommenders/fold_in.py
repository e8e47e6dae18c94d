"""Fold-in: derive customers' vectors from their events, for methods that learn one per id."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys.core.arrays import FloatArray
from recsys.core.serializable import Serializable
from recsys.data.history import CustomerHistory, History
from recsys.recommenders.base import Scorer
from recsys.recommenders.scorers import ProductVectors
from recsys.recommenders.scores import Scores
from recsys.recommenders.sparse_fields import FieldMatrix

_HALF_LIFE_DAYS = 60
_MAX_SAMPLE_CUSTOMERS = 20_000  # for fitting the regression
_RELATIVE_L2 = 1e-3  # relative to the inputs' mean variance


@dataclass(frozen=True)
class FoldInEncoder(Serializable):
    """An encoder of a customer as a weighted sum of product vectors and attribute vectors.

    `product_vectors` comes from a ridge regression of the learned customer id vectors on the
    vectors of the products that each customer interacted with.
    """

    product_vectors: FloatArray
    attribute_vectors: FloatArray  # empty if the method does not use attributes

    @classmethod
    def fit(
        cls,
        history: History,
        customer_vectors: FloatArray,
        product_vectors: FloatArray,
        attribute_vectors: FloatArray | None = None,
    ) -> Self:
        """Regress `customer_vectors` on `product_vectors`, over a sample of active customers."""
        active_indices = np.flatnonzero(history.events.interactions.sum_by_customer())
        sample_indices = active_indices[:: 1 + len(active_indices) // _MAX_SAMPLE_CUSTOMERS]
        basis = np.column_stack([product_vectors, np.ones(len(product_vectors))])
        inputs = _compute_interest_shares(history.of(sample_indices)) @ basis
        gram = inputs.T @ inputs
        gram += (_RELATIVE_L2 * gram.trace() / len(gram) + 1e-9) * np.eye(len(gram))
        coefficients = basis @ np.linalg.solve(gram, inputs.T @ customer_vectors[sample_indices])
        attribute_vectors = customer_vectors[:0] if attribute_vectors is None else attribute_vectors
        return cls(coefficients.astype(np.float32), attribute_vectors.astype(np.float32))

    def embed(self, customers: CustomerHistory) -> FloatArray:
        """Estimate each customer's vector from their interactions and attributes."""
        vectors: FloatArray = _compute_interest_shares(customers) @ self.product_vectors
        if len(self.attribute_vectors):
            attributes = customers.customer_attributes.matrix[customers.attribute_rows]
            vectors += attributes @ self.attribute_vectors
        return vectors


@dataclass(frozen=True)
class FoldInScorer(Scorer):
    customer_encoder: FoldInEncoder
    product_vectors: ProductVectors

    @classmethod
    def from_estimator(cls, history: History, fields: FieldMatrix, model: Any) -> Self:
        """Create a scorer from `model`, a factorization machine fitted on rows of `fields`."""
        customer_features = sparse.eye_array(
            fields.customer_feature_count, fields.matrix.shape[1], format="csr"
        )
        left, right = model.factorize(customer_features, fields.product_rows)
        # The last two columns hold each side's bias. A customer's does not affect ranks.
        id_vectors, attribute_vectors = fields.split_customer_vectors(left[:, :-2])
        product_vectors = right[:, :-2]
        encoder = FoldInEncoder.fit(history, id_vectors, product_vectors, attribute_vectors)
        return cls(encoder, ProductVectors.from_history(history, product_vectors, right[:, -1]))

    def score(self, customers: CustomerHistory) -> Scores:
        return self.product_vectors.score_vectors(self.customer_encoder.embed(customers))


def _compute_interest_shares(customers: CustomerHistory) -> Any:
    """Return each customer's interest share per product, shrunk to 0 for sparse histories."""
    interest = customers.strength(_HALF_LIFE_DAYS).log1p()
    interest.data /= np.repeat(interest.sum(axis=1) + 1, np.diff(interest.indptr))
    return interest
