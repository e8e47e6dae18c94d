"""Detect attributes that may summarize behaviour, and so leak the future into earlier days.

A products or customers file is one day's snapshot, but training windows start weeks before it.
"""

import re

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history.attributes import MULTI_VALUE_COLUMNS, split_values
from recsys.data.history.events import EventArrays

_TIME_VARYING_NAME_PATTERN = re.compile(
    r"(^|_)(total|spen[dt]|sales|sold|orders?|purchases?|revenue|ltv|clv|lifetime|last|recen\w+"
    r"|frequency|rfm|segment|tier|vip|churn\w*|best_?sell\w+|popular\w*|rank|ratings?|reviews?"
    r"|views?|visits?|score|trending|featured|status|availab\w+|stock|published|active|online"
    r"|visib\w+|discontinued|avg|average|mean|basket)(_|$)"
)
_CONSTANT_NAME_PATTERN = re.compile(
    r"(^|_)(age|birth\w*|year|household|children|kids|income|size|weight|grams|length|width|height"
    r"|depth|volume|calories|pages)(_|$)"
)
_DATE_PATTERN = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
_MAX_CARDINALITY = 20
_MIN_RANK_CORRELATION = 0.5
_MIN_AUC_MARGIN = 0.35  # the distance of the ROC AUC from 0.5
_MIN_Z_SCORE = 4


def find_leaky_attributes(
    frame: pd.DataFrame, log: EventArrays, row_indices: IntArray
) -> frozenset[str]:
    """Return the columns of `frame` that may leak. `row_indices` has each event's row, or -1.

    Numeric columns are leaky unless known to be constant; categorical ones only on evidence.
    """
    names = [name for name in frame if name not in (c.NAME, c.CATEGORY, c.PARENT_ID)]
    activity = _compute_activity_percentiles(log, row_indices, len(frame)) if names else []
    return frozenset(name for name in names if _is_leaky(name, frame[name].dropna(), activity))


def _is_leaky(name: str, column: pd.Series, activity: list[FloatArray]) -> bool:
    if name == c.PRICE or _TIME_VARYING_NAME_PATTERN.search(name):
        return True
    distinct_count = column.nunique()
    if pd.api.types.is_numeric_dtype(column):
        if distinct_count > 2:
            if not _CONSTANT_NAME_PATTERN.search(name):
                return True
            return any(_is_correlated(column, percentiles) for percentiles in activity)
    elif len(column) and column[:1000].astype("str").str.match(_DATE_PATTERN).mean() > 0.5:
        return not _CONSTANT_NAME_PATTERN.search(name)
    if distinct_count > _MAX_CARDINALITY and name not in MULTI_VALUE_COLUMNS:
        return False
    values = split_values(name, column).astype("category")
    return any(_has_separating_value(values, percentiles) for percentiles in activity)


def _compute_activity_percentiles(
    log: EventArrays, row_indices: IntArray, row_count: int
) -> list[FloatArray]:
    """Return each row's percentile by event count, purchases, spend and recent purchases."""
    has_row = row_indices >= 0
    rows = row_indices[has_row]
    age = log.age_days[has_row]
    is_sale = log.kind[has_row] == c.EventKind.PURCHASE
    spend = np.nan_to_num(log.price * log.quantity)[has_row] * is_sale
    weightings = [None, is_sale, spend, is_sale & (age <= 7), is_sale & (age <= 28)]
    totals = [np.bincount(rows, weights, row_count) for weights in weightings]
    return [(pd.Series(total).rank().to_numpy() - 0.5) / row_count for total in totals]


def _is_correlated(column: pd.Series, percentiles: FloatArray) -> bool:
    activity = pd.Series(percentiles[column.index], column.index)
    correlation = abs(column.rank().corr(activity)) if activity.nunique() > 1 else 0
    z_score = correlation * np.sqrt(len(column))
    return bool(correlation >= _MIN_RANK_CORRELATION and z_score >= _MIN_Z_SCORE)


def _has_separating_value(values: pd.Series, percentiles: FloatArray) -> bool:
    """Return True if one of `values`, such as "VIP", separates the most or least active rows."""
    groups = (
        pd.Series(percentiles[values.index])
        .groupby(values.cat.codes.to_numpy())
        .agg(["mean", "size"])
    )
    # Clip, because a row may repeat a value.
    other_share = (1 - groups["size"] / len(percentiles)).clip(0)
    auc_margin = (groups["mean"] - 0.5).abs() / other_share.clip(1e-9)
    z_score = auc_margin * np.sqrt(12 * groups["size"] * other_share)
    return bool(((auc_margin >= _MIN_AUC_MARGIN) & (z_score >= _MIN_Z_SCORE)).any())
