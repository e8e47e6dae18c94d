"""Variants, such as the sizes of a shirt, and the parent product that they belong to."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.core.arrays import AnyArray, BoolArray, IntArray
from recsys.core.cache import cached
from recsys.core.serializable import Serializable
from recsys.data.history.pairs import Pairs


@dataclass(frozen=True)
class VariantGroups(Serializable):
    """The variant group of each product. A product with no parent or variants is its own group."""

    group_indices: IntArray  # by product
    group_ids: pd.Index  # by group: the parent's id, which need not be a product
    parent_indices: IntArray  # the product index of each product's parent, or -1

    @classmethod
    def from_parent_ids(cls, products: pd.Index, parent_ids: pd.Series | None) -> Self:
        product_ids = pd.Series(products)
        if parent_ids is None:
            parent_ids = pd.Series(None, product_ids.index, "str")
        group_indices, group_ids = pd.factorize(parent_ids.fillna(product_ids))
        parent_indices = products.get_indexer(parent_ids)
        parent_indices[parent_indices == product_ids.index] = -1
        # A product that is its own parent is an ordinary variant of its group.
        is_variant = np.append(parent_ids == product_ids, False)
        return cls(
            group_indices.astype(np.int32),
            group_ids,
            np.where(is_variant[parent_indices], -1, parent_indices),
        )

    @property
    @cached
    def membership_matrix(self) -> Any:
        """A sparse indicator matrix of products by variant groups."""
        return Pairs.from_padded(self.group_indices[:, None], len(self.group_ids)).to_matrix()

    def get_parent_values(self, values: AnyArray, default: Any) -> AnyArray:
        return np.where(self.parent_indices >= 0, values[self.parent_indices], default)

    def exclude_childless_parents(self, mask: BoolArray) -> BoolArray:
        """Return `mask` without the parents that have no variant in it."""
        is_parent, has_variant = np.zeros((2, len(mask) + 1), bool)
        is_parent[self.parent_indices] = True
        has_variant[self.parent_indices[mask]] = True
        return mask & (has_variant | ~is_parent)[:-1]

    def expand_to_groups(self, matrix: Any) -> Any:
        """Return a binary copy of `matrix` with each product's entry set for its whole group.

        If no group has several products, return `matrix` itself.
        """
        if len(self.group_ids) == len(self.group_indices):
            return matrix
        membership = self.membership_matrix
        expanded = (matrix @ membership @ membership.T).tocsr().sorted_indices()
        expanded.data[:] = 1
        return expanded
