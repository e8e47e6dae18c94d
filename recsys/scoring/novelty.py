"""Determine which products may be labelled as new."""

from datetime import timedelta

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray
from recsys.data.history import History
from recsys.recommenders.cold_start import compute_added_mask
from recsys.recommenders.registry import create_configured_method, fit_configured_method

_MIN_ABSENT_DAYS = 14  # of the log before a product's first event
_SIGNIFICANCE_LEVEL = 0.01
_NO_DECAY_HALF_LIFE_DAYS = 1e6  # long enough to disable the decay


def find_new_products(history: History) -> BoolArray:
    """Return a mask of the products that are new by their listing date, or else their events."""
    listed_days = _get_days_listed(history)
    is_recent = _find_recently_seen(history)
    has_evidence = _find_recently_added(history) | _find_unlikely_absences(history)
    is_dated_new = listed_days <= _get_max_new_age_days(history)
    return np.where(np.isnan(listed_days), is_recent & has_evidence, is_dated_new)


def find_old_products(history: History) -> BoolArray:
    """Return a mask of the products whose date in the catalogue is too early to be new."""
    return np.asarray(_get_days_listed(history) > _get_max_new_age_days(history))


def _get_max_new_age_days(history: History) -> float:
    return float(create_configured_method("new_products", history.settings).model_dump()["days"])


def _get_days_listed(history: History) -> FloatArray:
    """Return the days since each product's date in the catalogue, or NaN."""
    frame = history.catalogue.frame.reindex(columns=[c.FIRST_DAY_LISTED])
    texts = frame[c.FIRST_DAY_LISTED].astype("str")
    ages = pd.Timestamp(history.effective_date) - pd.to_datetime(texts, format="ISO8601")
    return np.asarray(ages.dt.days.to_numpy(float))


def _find_recently_seen(history: History) -> BoolArray:
    return np.asarray(np.isfinite(fit_configured_method("new_products", history).values))


def _find_recently_added(history: History) -> BoolArray:
    """Return a mask of the products that an earlier products file lacked, and this one has."""
    earlier_day = history.as_of - timedelta(_get_max_new_age_days(history))
    earlier_catalogue = history.attribute_tables.products.get_as_of(earlier_day)
    return np.asarray(
        history.catalogue.has_row & compute_added_mask(history) & ~earlier_catalogue.is_listed
    )


def _find_unlikely_absences(history: History) -> BoolArray:
    """Return a mask of the products with too many buyers for an earlier absence to be chance.

    If a product was always for sale, each buyer after the first is recent with probability
    `recent_share`.
    """
    log_days = max(1, (history.as_of - history.first_day).days)
    recent_share = min(_get_max_new_age_days(history), log_days / 2) / log_days
    further_buyers = history.popularity(_NO_DECAY_HALF_LIFE_DAYS).round() - 1
    is_unlikely = further_buyers * np.log(recent_share) < np.log(_SIGNIFICANCE_LEVEL)
    return np.asarray(is_unlikely & (history.first_seen <= log_days - _MIN_ABSENT_DAYS))
