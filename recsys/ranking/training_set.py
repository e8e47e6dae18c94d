"""The labelled rows that the ranker learns from, for one window and for several."""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.io.memory_map import spill_array
from recsys.ranking.features.columns import FeatureSpec

_WINDOW_WEIGHT_HALF_LIFE_DAYS = 120


@dataclass(frozen=True)
class WindowExamples:
    """One window's labelled rows, each for a (customer, product) pair."""

    window_start: date
    specs: dict[str, FeatureSpec]  # of the columns, in order
    feature_matrix: FloatArray  # float32, shape (row_count, len(specs))
    labels: FloatArray
    customer_indices: IntArray
    product_indices: IntArray
    varying_specs: dict[str, FeatureSpec]  # the features that are not constant across rows
    coverage: dict[str, float]  # each candidate source's recall of the window's purchases

    def copy_features_to(self, target: FloatArray, names: list[str]) -> None:
        """Copy the features `names` into `target`, with NaN for those that this window lacks."""
        column_indices = {name: index for index, name in enumerate(self.specs)}
        self.feature_matrix.take([column_indices.get(name, 0) for name in names], 1, target, "clip")
        target[:, [name not in column_indices for name in names]] = np.nan


@dataclass(frozen=True)
class TrainingSet:
    """Several windows' rows as one table, the latest first."""

    specs: dict[str, FeatureSpec]
    feature_matrix: FloatArray
    labels: FloatArray
    window_start_ordinals: IntArray  # of each row's window, as an ordinal

    @classmethod
    def from_consumed_examples(
        cls, windows: list[WindowExamples], specs: dict[str, FeatureSpec], directory: Path
    ) -> Self:
        """Concatenate `windows`, emptying that list so that each is freed once it is copied."""
        row_counts = [len(window.labels) for window in windows]
        starts = np.repeat([window.window_start.toordinal() for window in windows], row_counts)
        labels = np.concatenate([window.labels for window in windows])
        rows = np.empty((len(labels), len(specs)), np.float32)
        for window_rows in np.split(rows, np.cumsum(row_counts)[:-1]):
            windows.pop(0).copy_features_to(window_rows, list(specs))
        return cls(specs, rows, labels, starts).to_memory_mapped(directory)

    def to_memory_mapped(self, directory: Path) -> Self:
        return replace(self, feature_matrix=spill_array(self.feature_matrix, directory))

    def __getitem__(self, rows: slice | IntArray) -> Self:
        return type(self)(
            self.specs,
            self.feature_matrix[rows],
            self.labels[rows],
            self.window_start_ordinals[rows],
        )

    def select_windows(self, starts: list[date]) -> Self:
        """Return the rows of the windows at `starts`, which must be consecutive."""
        row_indices = np.flatnonzero(
            np.isin(self.window_start_ordinals, [day.toordinal() for day in starts])
        )
        return self[row_indices[0] : row_indices[-1] + 1]

    @property
    def sample_weights(self) -> FloatArray:
        offset_days = self.window_start_ordinals - self.window_start_ordinals[0]
        return np.asarray(np.exp2(offset_days / _WINDOW_WEIGHT_HALF_LIFE_DAYS), np.float32)
