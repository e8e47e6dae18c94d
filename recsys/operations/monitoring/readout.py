"""Compute experiment uplift and click attribution from the store."""

from datetime import date

from recsys.core.errors import RecsysError
from recsys.core.workspace.experiment_log import ExperimentLog
from recsys.core.workspace.experiment_results import OnlineResults, UpliftResult
from recsys.core.workspace.paths import Workspace
from recsys.data.history import History
from recsys.data.history.load import load_net_price_history, open_event_relations
from recsys.operations.monitoring.attribution import compute_attribution
from recsys.operations.monitoring.uplift import REVENUE, compute_uplift


def compute_readout(
    history: History, workspace: Workspace, start: date | None = None
) -> OnlineResults:
    """Compute the uplift of the latest experiment, and the click attribution.

    With `start`, use the experiment that ran on that day, measured from that day.
    """
    results = OnlineResults(uplift=_compute_experiment_uplift(history, workspace, start))
    if history.impressions is not None:
        with open_event_relations(workspace, history) as relations:
            results.attribution = compute_attribution(relations, history)
    return results


def _compute_experiment_uplift(
    history: History, workspace: Workspace, start: date | None
) -> UpliftResult | None:
    experiment_log = ExperimentLog(workspace, history.settings)
    as_of = history.as_of
    periods = [
        period
        for period in experiment_log.periods
        if period.start < period.get_effective_end(as_of)
    ]
    if start:
        date_ranges = ", ".join(
            f"from {period.start} up to {period.get_effective_end(as_of)}" for period in periods
        )
        periods = [
            period for period in periods if period.start <= start < period.get_effective_end(as_of)
        ]
        if not periods:
            message = f"No experiment ran on {start}. Experiment periods: {date_ranges or 'none'}."
            raise RecsysError(message, code="no_experiment_on_date", start=start)
    if not periods:
        return None
    experiment = periods[-1].experiment
    start = start or periods[-1].start
    end = periods[-1].get_effective_end(as_of)
    uplift = compute_uplift(
        load_net_price_history(workspace, history, None), experiment, start, end
    )
    for effect in uplift.effects:
        effect.currency = history.currencies.main_currency if effect.metric == REVENUE else None
    for currency in history.currencies.unconverted_currencies:
        currency_history = load_net_price_history(workspace, history, currency)
        uplift.effects += [
            effect.model_copy(update={"currency": currency})
            for effect in compute_uplift(currency_history, experiment, start, end).effects
            if effect.metric == REVENUE
        ]
    return uplift
