"""Customers and products as sparse rows over one set of features."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys.core.arrays import AnyArray, FloatArray, IntArray
from recsys.data.history import History
from recsys.data.history.attributes import EntityAttributes


class FieldMatrix:
    """Id and attribute features. `matrix` has a row per customer, then a row per product."""

    def __init__(self, history: History, include_attributes: bool = True) -> None:
        self.field_sizes: dict[str, int] = {}
        sides = [
            self._build_entity_rows("customer", history.customer_attributes, include_attributes),
            self._build_entity_rows("product", history.catalogue, include_attributes),
        ]
        self.matrix: Any = sparse.block_diag(sides, "csr", np.float32)
        self.product_row_offset, self.customer_feature_count = sides[0].shape

    def _build_entity_rows(
        self, entity: str, attributes: EntityAttributes, include_attributes: bool
    ) -> Any:
        fields = attributes.fields if include_attributes else {}
        self.field_sizes[entity] = len(attributes.is_listed)
        self.field_sizes |= {f"{entity}.{key}": len(field.values) for key, field in fields.items()}
        id_features = sparse.eye_array(len(attributes.is_listed), format="csr", dtype=np.float32)
        return (
            sparse.hstack([id_features, attributes.matrix], "csr")
            if include_attributes
            else id_features
        )

    @property
    def feature_fields(self) -> AnyArray:
        """The field name of each feature."""
        return np.repeat(list(self.field_sizes), list(self.field_sizes.values()))

    def build_pair_rows(self, customer_indices: IntArray, product_indices: IntArray) -> Any:
        """Build one sparse feature row for each (customer, product) pair."""
        return (
            self.matrix[customer_indices] + self.matrix[self.product_row_offset + product_indices]
        )

    def split_customer_vectors(self, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Split per-feature `vectors` into those of customer ids and of customer attributes."""
        id_vectors = vectors[: self.product_row_offset]
        attribute_vectors = vectors[self.product_row_offset : self.customer_feature_count]
        return id_vectors, attribute_vectors

    @property
    def product_rows(self) -> Any:
        return self.matrix[self.product_row_offset :]
