"""Fit the ranker's gradient-boosted trees."""

from typing import Any

import numpy as np
import xgboost as xgb

from recsys.core.memory import release_memory
from recsys.core.settings.schema import Settings
from recsys.kernels.threads import get_thread_count
from recsys.models.deepfm_network import compute_mean_loss
from recsys.models.fm.sgd import Loss
from recsys.ranking.features.columns import FeatureSpec
from recsys.ranking.training_set import TrainingSet

_EARLY_STOPPING_INTERVAL_TREES = 20  # between evaluations of the validation loss
_MIN_RELATIVE_LOSS_REDUCTION = 0.001  # per interval; with less, training stops
_MAX_BIN_COUNT = 64  # more measured no better
_BINNING_SAMPLE_ROWS = 10_000  # enough to estimate the bin edges
_MIN_UNCONSTRAINED_PURCHASES = 8000  # below it, monotone constraints apply


def fit_booster(
    examples: TrainingSet,
    settings: Settings,
    max_trees: int,
    validation_set: TrainingSet | None = None,
) -> xgb.Booster:
    """Fit up to `max_trees` trees, with early stopping if there is a `validation_set`."""
    release_memory(examples.feature_matrix.size)
    dmatrix = _build_dmatrix(examples)
    is_small = (examples.labels == 1).sum() < _MIN_UNCONSTRAINED_PURCHASES
    booster = xgb.Booster(_build_booster_parameters(examples.specs, settings, is_small), [dmatrix])
    losses = {}
    margins = None
    for start in range(0, max_trees, _EARLY_STOPPING_INTERVAL_TREES):
        end = min(max_trees, start + _EARLY_STOPPING_INTERVAL_TREES)
        for tree_index in range(start, end):
            booster.update(dmatrix, tree_index)
        # XGBoost's own early stopping would score the window after every tree.
        if validation_set:
            margins = booster.inplace_predict(
                validation_set.feature_matrix,
                iteration_range=(start, end),
                predict_type="margin",
                base_margin=margins,
            )
            losses[end] = compute_mean_loss(Loss.LOGISTIC, margins, validation_set.labels)
            if losses[end] > (1 - _MIN_RELATIVE_LOSS_REDUCTION) * losses.get(start, np.inf):
                break
    return booster[: min(losses, key=losses.__getitem__)] if losses else booster


def _build_booster_parameters(
    specs: dict[str, FeatureSpec], settings: Settings, is_small: bool
) -> dict[str, Any]:
    directions = tuple(spec.direction for spec in specs.values())
    return {
        "objective": "binary:logistic",  # ranking objectives measured no better, and cost more
        "max_depth": settings.training.depth,
        "learning_rate": settings.training.learning_rate,
        "min_child_weight": settings.training.min_leaf_weight,
        "colsample_bytree": settings.training.feature_share,
        "reg_lambda": 20,
        "max_bin": _MAX_BIN_COUNT,
        "monotone_constraints": directions if is_small else None,
        "seed": settings.seed,
        "nthread": get_thread_count(),
    }


def _build_dmatrix(examples: TrainingSet) -> xgb.DMatrix:
    # Estimating bin edges is slow, so use a sample. A single thread makes them deterministic.
    stride = 1 + len(examples.feature_matrix) // _BINNING_SAMPLE_ROWS
    sample = examples.feature_matrix[::stride].copy()
    bins = xgb.QuantileDMatrix(sample, max_bin=_MAX_BIN_COUNT, nthread=1)
    matrix = xgb.QuantileDMatrix(
        examples.feature_matrix,
        examples.labels,
        max_bin=_MAX_BIN_COUNT,
        ref=bins,
        nthread=get_thread_count(),
    )
    matrix.set_weight(examples.sample_weights)
    return matrix
