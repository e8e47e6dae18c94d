"""Score XGBoost's trees with a kernel, which takes a fraction of the time of its own `predict`."""

import json
from typing import NamedTuple

import numpy as np
import xgboost as xgb

from recsys.core.arrays import FloatArray, IntArray
from recsys.kernels.jit import kernel

_BATCH_ROWS = 16  # traverse a tree together, which hides the latency of dependent loads


class FlatForest(NamedTuple):
    """All trees' nodes in flat arrays. A leaf is its own child, so traversal is branchless."""

    root_nodes: IntArray
    tree_depths: IntArray
    split_input_indices: IntArray  # 2 * feature index, plus 1 if a missing value goes right
    thresholds: FloatArray  # a row goes right if its value is >= this; NaN in a leaf
    left_children: IntArray  # the right child is the next node
    leaf_values: FloatArray
    base_margin: float

    @classmethod
    def from_booster(cls, booster: xgb.Booster) -> FlatForest:
        """Concatenate the nodes of all trees of `booster` into flat arrays."""
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        trees = model["trees"]
        node_counts = [len(tree["left_children"]) for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])
        left, right, feature, goes_left, value = (
            np.concatenate([tree[name] for tree in trees])
            for name in (
                "left_children",
                "right_children",
                "split_indices",
                "default_left",
                "split_conditions",
            )
        )
        is_leaf = left < 0
        assert (is_leaf | (right == left + 1)).all()
        left_children = np.where(is_leaf, np.arange(len(left)), left + roots.repeat(node_counts))
        forest = cls(
            roots.astype(np.uint32),
            np.array([_compute_tree_depth(tree["parents"]) for tree in trees]),
            np.where(is_leaf, 0, 2 * feature + 1 - goes_left).astype(np.uint32),
            np.where(is_leaf, np.nan, value).astype(np.float32),
            left_children.astype(np.uint32),
            value.astype(np.float32),
            0.0,
        )
        # XGBoost keeps its intercept as a probability, in a form that has changed between releases.
        row = np.zeros((1, booster.num_features()), np.float32)
        booster_margins = booster.inplace_predict(row, predict_type="margin")
        base_margins = booster_margins - forest.predict_margins(row)
        return forest._replace(base_margin=float(base_margins[0]))

    def predict_margins(self, rows: FloatArray) -> FloatArray:
        return _predict_margins(self, np.ascontiguousarray(rows.T, np.float32))


def _compute_tree_depth(parents: list[int]) -> int:
    depths = [0]
    for parent in parents[1:]:
        depths.append(depths[parent] + 1)
    return max(depths)


@kernel
def _predict_margins(forest: FlatForest, columns: FloatArray) -> FloatArray:
    roots, depths, input_indices, thresholds, left_children, leaf_values, base_margin = forest
    margins = np.empty(columns.shape[1], np.float32)
    # Two rows per feature: missing values are -inf in the first and +inf in the second.
    batch_inputs = np.zeros((2 * len(columns), _BATCH_ROWS), np.float32)
    nodes = np.empty(_BATCH_ROWS, np.uint32)
    sums = np.empty(_BATCH_ROWS, np.float32)
    for start in range(0, len(margins), _BATCH_ROWS):
        row_count = min(_BATCH_ROWS, len(margins) - start)
        for feature in range(len(columns)):
            column = columns[feature, start:]
            for row in range(row_count):
                is_missing = np.isnan(column[row])
                batch_inputs[2 * feature, row] = np.float32(-np.inf) if is_missing else column[row]
                batch_inputs[2 * feature + 1, row] = (
                    np.float32(np.inf) if is_missing else column[row]
                )
        sums[:] = base_margin
        for tree in range(len(roots)):
            nodes[:] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(_BATCH_ROWS):
                    node = nodes[row]
                    goes_right = batch_inputs[input_indices[node], row] >= thresholds[node]
                    nodes[row] = left_children[node] + goes_right
            for row in range(_BATCH_ROWS):
                sums[row] += leaf_values[nodes[row]]
        margins[start : start + row_count] = sums[:row_count]
    return margins
