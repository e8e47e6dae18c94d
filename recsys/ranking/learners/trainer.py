"""Fit the ranker's learner twice: a backtest version, and the live one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xgboost as xgb
from scipy import special

from recsys.core.arrays import FloatArray
from recsys.core.memory import FORWARD_BATCH_ROWS, release_memory
from recsys.core.settings.schema import Settings
from recsys.kernels.threads import map_parallel, split_rows
from recsys.models.deepfm_network import compute_mean_loss
from recsys.models.fm.sgd import Loss
from recsys.ranking.learners.boosting import fit_booster
from recsys.ranking.learners.ensemble import BlendLearner, Learner, TreeLearner
from recsys.ranking.learners.mlp import RankerNetwork, fit_network
from recsys.ranking.training_set import TrainingSet

# Bounds on the number of rows that a blend's trees train on.
_MIN_TREE_ROWS = 30_000
_MAX_TREE_ROWS = 100_000
_PRIOR_TREE_WEIGHT = 0.3  # of the trees in a blend, where there is no evidence
_PRIOR_PURCHASE_COUNT = 300  # purchases in a window that count as much as that prior


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit:
    """A blend's fitted networks, and the rows for its trees, which tuning refits many times."""

    full_set: TrainingSet  # for the live trees
    training_set: TrainingSet  # for the backtest trees
    validation_set: TrainingSet  # for early stopping, and for fitting the trees' blend weight
    networks: tuple[RankerNetwork, ...] = ()  # live and backtest; empty for trees alone
    validation_margins: FloatArray | None = None  # of the backtest network


def fit_networks(
    full_set: TrainingSet,
    training_set: TrainingSet,
    validation_set: TrainingSet,
    settings: Settings,
    scratch_directory: Path,
) -> NetworkFit:
    """Fit the live network on `full_set` and the backtest one on `training_set`, for a blend."""
    if settings.training.learner != "blend":
        return NetworkFit(full_set, training_set, validation_set)
    live, backtest = map_parallel(
        lambda rows: fit_network(rows, settings.seed), [full_set, training_set]
    )
    release_memory(full_set.feature_matrix.size)
    full_set = _sample_by_probability(full_set, live, _MAX_TREE_ROWS)
    full_set = full_set.to_memory_mapped(scratch_directory)
    training_set = _sample_by_probability(training_set, backtest, _MAX_TREE_ROWS)
    training_set = training_set.to_memory_mapped(scratch_directory)
    validation_set = _sample_by_probability(validation_set, backtest, _MAX_TREE_ROWS // 3)
    validation_set = validation_set.to_memory_mapped(scratch_directory)
    return NetworkFit(
        full_set,
        training_set,
        validation_set,
        (live, backtest),
        _predict_network_margins(backtest, validation_set.feature_matrix),
    )


def fit_learners(fit: NetworkFit, settings: Settings) -> list[Learner]:
    """Fit the trees, and return the live learner and the backtest learner."""
    backtest = fit_booster(
        fit.training_set, settings, settings.training.max_trees, fit.validation_set
    )
    live = fit_booster(fit.full_set, settings, backtest.num_boosted_rounds())
    names = list(fit.full_set.specs)
    trees = [TreeLearner(names, bytes(booster.save_raw("ubj"))) for booster in (live, backtest)]
    if fit.validation_margins is None:
        return [*trees]
    tree_weight = _fit_tree_weight(fit.validation_margins, backtest, fit.validation_set)
    return [BlendLearner(*pair, tree_weight) for pair in zip(fit.networks, trees, strict=True)]


def _fit_tree_weight(
    network_margins: FloatArray, booster: xgb.Booster, validation_set: TrainingSet
) -> float:
    """Return the trees' blend weight with the least validation loss, shrunk to the prior."""
    tree_margins = booster.inplace_predict(validation_set.feature_matrix, predict_type="margin")
    difference = tree_margins - network_margins
    weights = np.linspace(0, 1, 11)
    losses = [
        compute_mean_loss(
            Loss.LOGISTIC, network_margins + weight * difference, validation_set.labels
        )
        for weight in weights
    ]
    best_weight = weights[np.argmin(losses)]
    purchase_count = (validation_set.labels == 1).sum()
    return float(
        (purchase_count * best_weight + _PRIOR_PURCHASE_COUNT * _PRIOR_TREE_WEIGHT)
        / (purchase_count + _PRIOR_PURCHASE_COUNT)
    )


def _predict_network_margins(network: RankerNetwork, rows: FloatArray) -> FloatArray:
    batch_margins = map_parallel(
        lambda batch: network.predict_margins(network.input_layer.compute_preactivations(batch)),
        split_rows(rows, 2 * FORWARD_BATCH_ROWS),
    )
    return np.concatenate(batch_margins)


def _sample_by_probability(
    examples: TrainingSet, network: RankerNetwork, max_rows: int
) -> TrainingSet:
    """Sample up to `max_rows` rows by predicted probability, as trees score only top candidates.

    Sampling depends on features and never on labels, so it does not bias the odds.
    """
    rows = examples.feature_matrix
    sample_size = min(max_rows, max(_MIN_TREE_ROWS, len(rows) // 2))
    if len(rows) <= sample_size:
        return examples
    probabilities = special.expit(_predict_network_margins(network, rows))
    priority = probabilities / np.random.default_rng(0).random(len(rows))
    return examples[np.sort(np.argpartition(priority, -sample_size)[-sample_size:])]
