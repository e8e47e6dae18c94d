"""Evaluate previously published lists against the purchases that followed.

Each run saves a sample of its lists, with the baselines' lists for the same customers.
"""

import logging
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.errors import CorruptFileError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.logs import warn_once
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.history import History
from recsys.data.history.id_lookup import canonicalize_ids, find_indices, get_canonical_index
from recsys.data.history.pairs import Pairs
from recsys.data.history.sampling import argsort_by_hash
from recsys.evaluation.metrics import (
    compute_diversity_metrics,
    compute_hit_mask,
    compute_ranking_metrics,
)
from recsys.evaluation.padded_lists import build_padded_lists
from recsys.evaluation.windows import compute_ground_truth
from recsys.recommenders.registry import create_configured_method
from recsys.scoring.arm_assignment import assign_arms
from recsys.scoring.list_definitions import resolve_list_definitions
from recsys.scoring.tables.recommendation_set import RecommendationSet

logger = logging.getLogger(__name__)

PUBLISHED_METHOD = "published"
_SAMPLE_SIZE = 10_000
_SAMPLE_COLUMNS = [c.CUSTOMER_ID, c.RANK, c.PRODUCT_ID, c.FOR_VALUE]


def save_list_sample(
    recommendations: RecommendationSet, history: History, settings: Settings, workspace: Workspace
) -> dict[str, float]:
    """Save a sample of the lists, and return their row counts, diversity and churn."""
    metrics = {
        f"{name}/rows": float(recommendations.count_rows(name))
        for name in recommendations.list_definitions
    }
    customer_indices = _sample_customers(history, settings)
    if not len(customer_indices):
        return metrics
    earlier_files = [file for day, file in _list_sample_files(workspace) if day < history.as_of]
    previous = _read_sample(earlier_files[-1]) if earlier_files else None
    samples = _build_baseline_lists(history, customer_indices)
    customer_ids = history.customers[customer_indices]
    for name in recommendations.personal_list_names:
        method = PUBLISHED_METHOD if name == c.MAIN_LIST else f"{PUBLISHED_METHOD}/{name}"
        prefix = "" if name == c.MAIN_LIST else f"{name}/"
        chunks = (chunk.filter(_SAMPLE_COLUMNS) for chunk in recommendations.iter_chunks(name))
        sample = pd.concat(
            _cast_to_strings(chunk[chunk[c.CUSTOMER_ID].isin(customer_ids)]) for chunk in chunks
        )
        samples[method] = sample
        previous_rows = None if previous is None else previous[previous.method == method]
        if len(sample):
            list_metrics = _compute_list_metrics(sample, previous_rows, history, customer_indices)
            metrics |= {prefix + key: value for key, value in list_metrics.items()}
    frames = [_cast_to_strings(rows).assign(method=method) for method, rows in samples.items()]
    path = workspace.monitoring_directory / f"{history.as_of}.parquet"
    with write_atomically(path) as temporary_path:
        pd.concat(frames).to_parquet(temporary_path, index=False)
    return metrics


def evaluate_matured_samples(
    history: History, settings: Settings, workspace: Workspace
) -> Iterator[tuple[date, dict[str, float]]]:
    """Yield each method's NDCG for each sampled day whose horizon has passed.

    A day's sample file is deleted after the caller has consumed its result.
    """
    for day, file in _list_sample_files(workspace):
        if day + timedelta(settings.horizon_days) > history.as_of:
            return
        if (lists := _read_sample(file)) is None:
            continue
        customer_indices = _find_customer_indices(lists, history)
        ndcg_by_method = {}
        ground_truths = {
            repeats: compute_ground_truth(history, day, repeats, customer_indices)
            for repeats in (True, False)
        }
        for method, method_rows in lists.groupby("method"):
            ground_truth = ground_truths[_should_count_repeats(str(method), history)]
            if len(ground_truth):
                padded_lists = _build_padded_lists(method_rows, history, customer_indices).values()
                ndcg_by_method[str(method)] = fmean(
                    compute_ranking_metrics(padded, ground_truth)["ndcg"].mean()
                    for padded in padded_lists
                )
        if ndcg_by_method:
            yield day, ndcg_by_method
        file.unlink()


def _should_count_repeats(method: str, history: History) -> bool:
    """Return False if `method` excludes repeats, and so is evaluated on first purchases only."""
    definition = resolve_list_definitions(history).get(method.removeprefix(f"{PUBLISHED_METHOD}/"))
    if definition and definition.repeats and method.startswith(PUBLISHED_METHOD):
        return definition.repeats != "exclude"
    return history.allows_repeats(history.settings.repeats)


def _build_baseline_lists(history: History, customer_indices: IntArray) -> dict[str, pd.DataFrame]:
    settings = history.settings
    lists_by_method = {}
    allows_repeats = history.allows_repeats(settings.repeats)
    for name in c.BASELINES:
        lists = build_padded_lists(
            create_configured_method(name, settings),
            history,
            customer_indices,
            settings.top_k,
            allows_repeats,
        )
        lists_by_method[name] = _build_list_frame(lists.product_indices, customer_indices, history)
    return lists_by_method


def _compute_list_metrics(
    rows: pd.DataFrame,
    previous_rows: pd.DataFrame | None,
    history: History,
    customer_indices: IntArray,
) -> dict[str, float]:
    """Return the diversity of `rows`, and their churn relative to `previous_rows`.

    A list that is built per value of a column counts as one list for each value.
    """
    padded_by_value = _build_padded_lists(rows, history, customer_indices)
    stacked = np.vstack(list(padded_by_value.values()))
    metrics = compute_diversity_metrics(stacked, int(history.on_offer.sum()))
    previous_by_value = (
        {}
        if previous_rows is None
        else _build_padded_lists(previous_rows, history, customer_indices)
    )
    churn_masks = [
        _compute_churn_mask(padded, previous_by_value[value], history)
        for value, padded in padded_by_value.items()
        if value in previous_by_value
    ]
    is_new = np.concatenate([[], *churn_masks])
    if len(is_new):
        metrics["churn"] = float(is_new.mean())
    return metrics


def _cast_to_strings(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.astype({name: "str" for name in rows if name != c.RANK})


def _read_sample(file: Path) -> pd.DataFrame | None:
    """Read a sample, or delete `file` and return None if it is empty or corrupt."""
    try:
        if len(lists := pd.read_parquet(file)):
            return lists
    except ValueError, OSError:
        warn_once(logger, str(CorruptFileError(file, "That day's lists are not evaluated.")))
    file.unlink()
    return None


def _list_sample_files(workspace: Workspace) -> list[tuple[date, Path]]:
    files = workspace.monitoring_directory.glob("[!.]*.parquet")
    return sorted((date.fromisoformat(file.stem), file) for file in files)


def _sample_customers(history: History, settings: Settings) -> IntArray:
    """Return the sorted indices of a sample of the customers that the champion serves.

    Sampling by a hash of the id keeps the sample stable between runs.
    """
    sample_indices = argsort_by_hash(history.customers)[:_SAMPLE_SIZE]
    if experiment := settings.get_active_experiment(history.as_of):
        is_champion_arm = np.array([arm.is_champion for arm in experiment.arms.values()])
        arm_indices = assign_arms(history.customers[sample_indices], experiment, history.arm_pins)
        sample_indices = sample_indices[is_champion_arm[arm_indices]]
    return np.sort(sample_indices)


def _find_customer_indices(lists: pd.DataFrame, history: History) -> IntArray:
    listed_ids = canonicalize_ids(lists[c.CUSTOMER_ID]).drop_duplicates()
    indices = find_indices(listed_ids, get_canonical_index(history.customers))
    return np.sort(indices[indices >= 0])


def _build_padded_lists(
    lists: pd.DataFrame, history: History, customer_indices: IntArray
) -> dict[str, IntArray]:
    """Return the product indices of `lists` by list value.

    Each array is int32, has shape (customer count, maximum rank), and is padded with -1.
    """
    values = _cast_to_strings(lists.reindex(columns=[c.FOR_VALUE]))[c.FOR_VALUE].fillna("")
    padded_by_value = {}
    customer_ids = history.customers[customer_indices]
    max_rank = lists[c.RANK].max()
    for value, value_rows in lists.groupby(values.to_numpy()):
        row_indices = find_indices(
            canonicalize_ids(value_rows[c.CUSTOMER_ID]), get_canonical_index(customer_ids)
        )
        product_indices = history.products.get_indexer(value_rows[c.PRODUCT_ID].astype("str"))
        padded = np.full((len(customer_indices), max_rank), -1, np.int32)
        is_known = row_indices >= 0
        padded[row_indices[is_known], value_rows[c.RANK].to_numpy()[is_known] - 1] = (
            product_indices[is_known]
        )
        padded_by_value[str(value)] = padded
    return padded_by_value


def _build_list_frame(
    padded: IntArray, customer_indices: IntArray, history: History
) -> pd.DataFrame:
    row_indices, slots = np.nonzero(padded >= 0)
    return pd.DataFrame(
        {
            c.CUSTOMER_ID: history.customers[customer_indices[row_indices]],
            c.RANK: slots + 1,
            c.PRODUCT_ID: history.products[padded[row_indices, slots]],
        }
    )


def _compute_churn_mask(padded: IntArray, previous: IntArray, history: History) -> BoolArray:
    """Return whether each listed product is new, for customers with a list in `previous`."""
    is_retained = compute_hit_mask(padded, Pairs.from_padded(previous, history.shape[1]))
    return np.asarray(~is_retained[(padded >= 0) & (previous >= 0).any(axis=1, keepdims=True)])
