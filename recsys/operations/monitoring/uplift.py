"""Estimate each experiment arm's lift over the control, with anytime-valid intervals.

The intervals are confidence sequences: the probability that any of them ever excludes the true lift
is at most 5%. The boundary is Robbins' normal mixture, used asymptotically as by Waudby-Smith and
others (2024).
"""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.columns import EventKind
from recsys.core.settings.experiment import Experiment
from recsys.core.workspace.experiment_results import TreatmentEffect, UpliftResult
from recsys.data.history import CustomerHistory, History
from recsys.data.history.customer_history import EPOCH
from recsys.data.history.events import EventArrays
from recsys.data.history.id_lookup import is_in
from recsys.data.history.loader.revenue import compute_revenue
from recsys.scoring.arm_assignment import assign_arms

CONVERSION = "conversion"
REVENUE = "revenue"
_PRE_PERIOD_DAYS = 90
_WINSORIZE_QUANTILE = 0.99  # the quantile of buyers' spend at which it is capped
_MIN_BUYER_COUNT = 30  # expected in each arm; with fewer, the normal approximation is poor
_ERROR_RATE = 0.05
_Z_POWER = special.ndtri(0.8)
_SAMPLE_RATIO_MISMATCH_ALPHA = 0.001
# The boundary is tightest at about eight times its prior: four weeks of typical order volume.
_PRIOR_DAYS = 28 / 8


class OutcomeMetric(NamedTuple):
    adjusted_values: FloatArray  # shape (customer_count,), CUPED-adjusted for pre-period spend
    effective_sample_size: float  # proportional to the variance of the values' sum
    buyer_count: int  # customers with a positive outcome


@dataclass(frozen=True)
class CustomerOutcomes:
    """The outcomes of customers known before the experiment, whom no list can have acquired."""

    pre_period_spend: FloatArray  # over up to `_PRE_PERIOD_DAYS` before the start
    spend: FloatArray
    order_counts: FloatArray  # days with a purchase that was not returned
    prior_order_count: float  # expected total orders in `_PRIOR_DAYS`, at the pre-period rate

    @classmethod
    def from_history(
        cls, history: History, is_existing: BoolArray, start: date, end: date
    ) -> CustomerOutcomes:
        pre_period_start = max(start - timedelta(_PRE_PERIOD_DAYS), history.first_day)
        shard_totals = [
            _compute_period_totals(shard, pre_period_start, start, end)
            for shard in history.iter_shards()
        ]
        totals = np.hstack([np.zeros((4, 0)), *shard_totals])[:, is_existing]
        pre_period_spend, pre_period_orders, spend, order_counts = totals
        daily_order_count = pre_period_orders.sum() / max(1, (start - pre_period_start).days)
        prior_order_count = max(_MIN_BUYER_COUNT, _PRIOR_DAYS * daily_order_count)
        return cls(pre_period_spend, spend, order_counts, prior_order_count)

    @property
    @cached
    def metrics(self) -> dict[str, OutcomeMetric]:
        has_bought = self.order_counts > 0
        pre_period_spend = self.pre_period_spend
        covariates = np.column_stack(
            [_winsorize_spend(pre_period_spend), np.log1p(pre_period_spend), pre_period_spend > 0]
        )
        buyer_count = int(has_bought.sum())
        effective_sample_size = float(buyer_count / max(1 - has_bought.mean(), 1 / len(has_bought)))
        metrics = {
            CONVERSION: OutcomeMetric(
                _apply_cuped(has_bought, covariates), effective_sample_size, buyer_count
            )
        }
        has_paid = self.spend > 0
        if has_paid.any():
            values = _apply_cuped(_winsorize_spend(self.spend), covariates)
            paid_order_count = float(self.order_counts[has_paid].sum())
            metrics[REVENUE] = OutcomeMetric(values, paid_order_count, int(has_paid.sum()))
        return metrics


def compute_uplift(
    history: History, experiment: Experiment, start: date, end: date
) -> UpliftResult:
    """Compute the effects of `experiment` from `start` up to, but excluding, `end`."""
    customer_ids, is_existing = _find_existing_customers(history, start)
    arm_indices = assign_arms(customer_ids[is_existing], experiment, history.arm_pins)
    outcomes = CustomerOutcomes.from_history(history, is_existing, start, end)
    arm_sizes = np.bincount(arm_indices, minlength=len(experiment.arms))
    return UpliftResult(
        name=experiment.name,
        start=start,
        end=end,
        arm_sizes=dict(zip(experiment.arms, arm_sizes.tolist(), strict=True)),
        is_sample_ratio_valid=_is_sample_ratio_valid(arm_sizes, experiment),
        effects=compute_effects(experiment, arm_indices, outcomes),
    )


def compute_effects(
    experiment: Experiment, arm_indices: IntArray, outcomes: CustomerOutcomes
) -> list[TreatmentEffect]:
    """Compute each treatment arm's effect on each metric, against the first arm.

    `_ERROR_RATE` is split across arms and metrics (Bonferroni correction).
    """
    arm_sizes = np.bincount(arm_indices, minlength=len(experiment.arms))
    arm_names = list(experiment.arms)
    if arm_sizes.min() < 2:
        return []
    error_rate = _ERROR_RATE / 2 / (len(arm_names) - 1)
    effects = []
    is_sample_ratio_valid = _is_sample_ratio_valid(arm_sizes, experiment)
    for metric_name, metric in outcomes.metrics.items():
        z = _compute_sequential_boundary(
            metric.effective_sample_size, outcomes.prior_order_count, error_rate
        )
        for arm_index in range(1, len(arm_names)):
            control = metric.adjusted_values[arm_indices == 0]
            treated = metric.adjusted_values[arm_indices == arm_index]
            lift = treated.mean() - control.mean()
            effect = TreatmentEffect(
                arm=arm_names[arm_index], metric=metric_name, control_mean=control.mean(), lift=lift
            )
            expected_buyers = metric.buyer_count * arm_sizes[[0, arm_index]].min() / arm_sizes.sum()
            if is_sample_ratio_valid and expected_buyers >= _MIN_BUYER_COUNT:
                _set_confidence_interval(effect, _estimate_standard_error(control, treated), z)
            effects.append(effect)
    return effects


def _compute_sequential_boundary(
    effective_sample_size: float, prior_sample_size: float, error_rate: float
) -> float:
    """Return the boundary, in standard errors, that holds at all times with `error_rate`."""
    ratio = max(effective_sample_size, 1) / prior_sample_size
    return float(np.sqrt((1 + 1 / ratio) * np.log((1 + ratio) / error_rate**2)))


def _estimate_standard_error(control: FloatArray, treated: FloatArray) -> float:
    """Return the larger of the unpooled and pooled standard errors of the difference in means.

    A small arm without large spenders underestimates its own variance.
    """
    variances = np.array([control.var(ddof=1), treated.var(ddof=1)])
    sizes = np.array([len(control), len(treated)])
    pooled_variance = np.average(variances, weights=sizes)
    return float(np.sqrt(max((variances / sizes).sum(), (pooled_variance / sizes).sum())))


def _set_confidence_interval(effect: TreatmentEffect, standard_error: float, z: float) -> None:
    effect.low = effect.lift - z * standard_error
    effect.high = effect.lift + z * standard_error
    effect.min_detectable_effect = float((z + _Z_POWER) * standard_error)
    if not effect.low <= 0 <= effect.high:
        effect.conclusion = "up" if effect.lift > 0 else "down"


def _apply_cuped(values: BoolArray | FloatArray, covariates: FloatArray) -> FloatArray:
    """Subtract what `covariates` predict (CUPED), which reduces variance without adding bias."""
    centred = covariates - covariates.mean(axis=0)
    return np.asarray(values - centred @ np.linalg.lstsq(centred, values - values.mean())[0])


def _is_sample_ratio_valid(arm_sizes: IntArray, experiment: Experiment) -> bool:
    """Return False if a chi-squared test of `arm_sizes` finds a sample ratio mismatch."""
    expected = np.array(experiment.shares) * max(1, arm_sizes.sum())
    chi_squared = ((arm_sizes - expected) ** 2 / expected).sum()
    return bool(special.chdtrc(len(arm_sizes) - 1, chi_squared) >= _SAMPLE_RATIO_MISMATCH_ALPHA)


def _find_existing_customers(history: History, day: date) -> tuple[pd.Index, BoolArray]:
    """Return all customer ids, and a mask of those in the log or customers file by `day`."""
    shard_ids = []
    is_logged = [np.zeros(0, bool)]
    for shard in history.iter_shards():
        shard_ids.append(shard.customers)
        is_logged.append(shard.log.select_before((day - EPOCH).days).sum_by_customer() > 0)
    customer_ids = history.customers[:0].append(shard_ids)
    listed_ids = history.attribute_tables.customers.get_as_of(day).ids
    return customer_ids, np.concatenate(is_logged) | is_in(customer_ids, listed_ids)


def _compute_period_totals(
    shard: CustomerHistory, pre_period_start: date, start: date, end: date
) -> FloatArray:
    """Return spend and order count before `start`, then from it: shape (4, customer_count)."""
    pre_period_events = shard.select_events_between(pre_period_start, start)
    experiment_events = shard.select_events_between(start, end)
    return np.array(
        [
            _compute_spend(pre_period_events),
            _count_orders(pre_period_events),
            _compute_spend(experiment_events),
            _count_orders(experiment_events),
        ]
    )


def _compute_spend(events: EventArrays) -> FloatArray:
    revenue = compute_revenue(events.price, events.quantity)
    return events.sum_by_customer(revenue * (events.kind == EventKind.PURCHASE))


def _count_orders(events: EventArrays) -> FloatArray:
    purchases = events.select_rows(events.kind == EventKind.PURCHASE)
    first_row_indices = np.unique(purchases.basket, return_index=True)[1]
    return purchases.select_rows(first_row_indices).sum_by_customer()


def _winsorize_spend(spend: FloatArray) -> FloatArray:
    """Cap `spend` at one quantile for all arms, so that an outlier order cannot dominate."""
    return (
        spend.clip(max=np.quantile(spend[spend > 0], _WINSORIZE_QUANTILE)) if spend.any() else spend
    )
