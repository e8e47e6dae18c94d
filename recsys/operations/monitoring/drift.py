"""Measure the drift of recent customers' and products' features since a model was trained."""

import json
import logging
from datetime import date
from pathlib import Path
from statistics import fmean

import numpy as np

from recsys.core.arrays import FloatArray
from recsys.core.errors import CorruptFileError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.logs import warn_once
from recsys.core.workspace.paths import Workspace
from recsys.data.history import History
from recsys.ranking.features.builder import FeatureBuilder
from recsys.ranking.features.custom import resolve_custom_features

logger = logging.getLogger(__name__)

OVERALL_DRIFT_METRIC = "drift/features"  # the name of its series in MLflow
_FEATURE_GROUPS = ("customer", "product")  # prefixes of feature names
_RECENT_DAYS = 14
_SAMPLE_SIZE = 2000
_MIN_CUSTOMER_COUNT = 200  # with fewer, sampling noise looks like drift
_QUANTILE_LEVELS = (np.arange(50) + 0.5) / 50

FeatureProfile = dict[str, list[float]]  # each feature's quantiles


def save_feature_profile(history: History, workspace: Workspace) -> None:
    path = workspace.monitoring_directory / f"{history.as_of}.json"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(compute_feature_profile(history)), encoding="utf-8")


def compute_drift(
    workspace: Workspace, reference_date: date, current_date: date
) -> dict[str, float]:
    """Return each feature's Kolmogorov-Smirnov distance between the two dates' profiles.

    0 means no change and 1 means no overlap. The result is empty if a profile is missing.
    """
    files = [
        workspace.monitoring_directory / f"{day}.json" for day in (reference_date, current_date)
    ]
    if not all(file.exists() for file in files):
        return {}
    reference, current = map(_load_feature_profile, files)
    return {
        name: _compute_ks_distance(reference[name], current[name])
        for name in reference
        if name in current
    }


def summarize_drift(distances: dict[str, float]) -> dict[str, float]:
    """Return the mean of `distances`, overall and for each feature group, by series name."""
    prefix_by_series = {
        OVERALL_DRIFT_METRIC: "",
        **{f"drift/{name}_features": name for name in _FEATURE_GROUPS},
    }
    return {
        series: fmean(values)
        for series, prefix in prefix_by_series.items()
        if (values := [value for name, value in distances.items() if name.startswith(prefix)])
    }


def _load_feature_profile(file: Path) -> FeatureProfile:
    try:
        return dict(json.loads(file.read_bytes()))
    except ValueError:
        warn_once(
            logger, str(CorruptFileError(file, "Drift is not measured until the next training."))
        )
        return {}


def compute_feature_profile(history: History) -> FeatureProfile:
    """Return the quantiles of the drift-monitored features over a sample of recent activity.

    The result is empty with fewer than `_MIN_CUSTOMER_COUNT` recent customers.
    """
    events = history.events.interactions
    rng = np.random.default_rng(0)
    is_recent = events.age_days <= _RECENT_DAYS
    active_indices = np.flatnonzero(events.sum_by_customer(is_recent))
    if len(active_indices) < _MIN_CUSTOMER_COUNT:
        return {}
    customer_indices = np.sort(rng.permutation(active_indices)[:_SAMPLE_SIZE])
    product_indices = rng.choice(events.product[is_recent], _SAMPLE_SIZE)
    builder = FeatureBuilder.fit(
        history, resolve_custom_features(history.settings.training.features)
    )
    customer_features = builder.build_customer_features(history.of(customer_indices))
    features = customer_features | builder.product_features.take(product_indices)
    quantiles = {
        name: _compute_quantiles(features[name])
        for name, spec in features.specs.items()
        if spec.drift
    }
    return {name: values for name, values in quantiles.items() if len(set(values)) > 1}


def _compute_quantiles(values: FloatArray) -> list[float]:
    """Return the quantiles of `values`. NaN sorts lowest, so a changed null ratio is drift."""
    quantiles = np.quantile(np.nan_to_num(values, nan=-1e30), _QUANTILE_LEVELS, method="lower")
    return list(map(float, quantiles))


def _compute_ks_distance(reference: list[float], current: list[float]) -> float:
    cdfs = [
        np.searchsorted(quantiles, reference + current, "right") / len(quantiles)
        for quantiles in (reference, current)
    ]
    return float(np.abs(cdfs[0] - cdfs[1]).max())
