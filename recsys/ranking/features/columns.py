"""Named feature columns and their metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from recsys.core.arrays import AnyArray, FloatArray, IntArray
from recsys.core.serializable import Serializable
from recsys.data.history.pairs import Pairs
from recsys.recommenders.base import FeatureGroup


@dataclass(frozen=True)
class FeatureSpec(Serializable):
    """A feature's metadata."""

    group: FeatureGroup
    direction: int = 0  # monotone constraint: 1 for increasing, -1 for decreasing, 0 for none
    drift: bool = True  # whether drift checks monitor it; for customer and product features
    candidate_source: str | None = None  # the name of the method that it comes from

    def create_columns(self, columns: dict[str, AnyArray]) -> FeatureColumns:
        return FeatureColumns(columns, dict.fromkeys(columns, self))


@dataclass(frozen=True, eq=False)
class FeatureColumns(Serializable):
    """Features of customers, of products or of pairs."""

    values: dict[str, AnyArray] = field(default_factory=dict)
    specs: dict[str, FeatureSpec] = field(default_factory=dict)

    def __or__(self, other: FeatureColumns) -> Self:
        return type(self)(self.values | other.values, self.specs | other.specs)

    def __getitem__(self, name: str) -> AnyArray:
        return self.values[name]

    def prefix_names(self, prefix: str) -> Self:
        """Return the columns as float32, each named `prefix.name`."""
        values = {
            f"{prefix}.{name}": column.astype(np.float32, copy=False)
            for name, column in self.values.items()
        }
        return type(self)(values, {f"{prefix}.{name}": spec for name, spec in self.specs.items()})

    def take(self, rows: IntArray) -> Self:
        return replace(
            self, values={name: column.take(rows) for name, column in self.values.items()}
        )


@dataclass(frozen=True)
class BlockFeatures:
    """The customer, product and pair features of `pairs`, in one block of customers."""

    pairs: Pairs
    customer_columns: FeatureColumns
    product_columns: FeatureColumns
    pair_columns: FeatureColumns

    @property
    def specs(self) -> dict[str, FeatureSpec]:
        return self.customer_columns.specs | self.product_columns.specs | self.pair_columns.specs

    def select_pairs(self, pairs: Pairs) -> Self:
        """Return the features of `pairs`, which must be a subset of `self.pairs`."""
        pair_indices = pairs.find_indices_in(self.pairs).astype(np.intp)
        return replace(self, pairs=pairs, pair_columns=self.pair_columns.take(pair_indices))

    def to_matrix(self, names: Sequence[str]) -> FloatArray:
        """Return a column-major float32 matrix of shape (len(pairs), len(names)).

        A feature that this history cannot supply is NaN, which the ranker accepts.
        """
        columns = np.empty((len(names), len(self.pairs)), np.float32)
        products = self.pairs.products.astype(np.intp)
        for column, name in zip(columns, names, strict=True):
            if name in self.product_columns.values:
                self.product_columns[name].take(products, out=column, mode="clip")
            elif name in self.customer_columns.values:
                column[:] = self.customer_columns[name].repeat(self.pairs.row_lengths)
            else:
                column[:] = self.pair_columns.values.get(name, np.nan)
        return columns.T
