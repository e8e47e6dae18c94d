"""Uplift intervals stay valid when read every day. The shop is simulated."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import recsys
from recsys.cli.main import app
from recsys.core.settings.schema import Settings
from recsys.core.workspace.experiment_log import ExperimentLog
from recsys.data.simulation.bakery import DEFAULT_END_DATE, Bakery
from recsys.data.simulation.storefront import Storefront
from recsys.operations.monitoring.uplift import CustomerOutcomes, compute_effects, compute_uplift
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.arm_assignment import assign_arms
from support.histories import HEADER
from support.scoring import FAST_METHODS, score_in_memory

Z_POWER = 0.8416  # the normal quantile for a power of 80%


def build_settings(vendor_share, **options):
    arms = {
        "vendor": {"share": vendor_share, "external": True},
        "champion": {"share": 1 - vendor_share},
    }
    return Settings(
        experiment={"since": DEFAULT_END_DATE, "arms": arms} | options, methods=FAST_METHODS
    )


def simulate_days(storefront, day_count, settings):
    """Show the same lists for `day_count` days. Return them, and the History after that."""
    history = recsys.History.from_frames(storefront.events)
    lists = score_in_memory(BuyAgain(), history, settings).main_list_table
    for _ in range(day_count):
        storefront.simulate_day(lists)
    return lists, recsys.History.from_frames(storefront.events)


def is_significant_at_fixed_horizon(effect):
    if effect.low is None:
        return False
    standard_error = (effect.min_detectable_effect - (effect.high - effect.lift)) / Z_POWER
    return abs(effect.lift) > 1.96 * standard_error


def test_daily_readouts_keep_false_positive_rate():
    """The lists are clicked and change no purchase, so each salt is one more A/A test."""
    storefront = Storefront(Bakery(day_count=56), conversion_rate=0)
    _, history = simulate_days(storefront, 60, Settings(methods=FAST_METHODS))
    known_customers = history.before(DEFAULT_END_DATE).known
    end_dates = [DEFAULT_END_DATE + timedelta(day_count) for day_count in range(1, 61)]
    outcomes = [
        CustomerOutcomes.from_history(history, known_customers, DEFAULT_END_DATE, end_date)
        for end_date in end_dates
    ]
    positives, naive_positives = [], []
    for salt in range(300):
        experiment = build_settings(0.2 if salt % 2 else 0.5, salt=str(salt)).experiment
        arms = assign_arms(history.customers[known_customers], experiment, {})
        estimates = [
            effect for day in outcomes for effect in compute_effects(experiment, arms, day)
        ]
        positives.append(any(effect.conclusion != "inconclusive" for effect in estimates))
        naive_positives.append(any(map(is_significant_at_fixed_horizon, estimates)))
    assert np.mean(positives) <= 0.05
    assert np.mean(naive_positives) > 0.25


def test_daily_intervals_cover_true_effect():
    storefront = Storefront(Bakery(customer_count=3000, day_count=42), conversion_rate=0.5)
    settings = build_settings(0.5)
    lists, history = simulate_days(storefront, 28, settings)
    events = storefront.events
    sales = events[(events.event == "purchase") & (events.timestamp >= str(DEFAULT_END_DATE))]
    sales = sales[sales.customer_id.isin(lists.customer_id) & (sales.product_id != "DELIVERY")]
    treated_count = lists.customer_id.nunique()
    for end in (DEFAULT_END_DATE + timedelta(n) for n in range(1, 29)):
        period = sales[sales.timestamp < str(end)]
        is_caused = period.order_id.str.startswith("list-")
        converted_count = period.customer_id.nunique() - period.customer_id[~is_caused].nunique()
        conversion, revenue = compute_uplift(
            history, settings.experiment, DEFAULT_END_DATE, end
        ).effects
        assert conversion.low <= converted_count / treated_count <= conversion.high
        assert revenue.low <= period.price[is_caused].sum() / treated_count <= revenue.high
    assert revenue.conclusion == "up"


def test_uplift_command_prints_results(shop):
    workspace, customer_ids = shop.workspace, pd.Index([f"c{n}" for n in range(1000)])
    workspace.settings_file.write_text(
        '[currency]\nmain = "EUR"\n[holdout]\nshare = 0.2\nsince = 2024-02-01\n'
    )
    settings = Settings.load(workspace.settings_file)
    is_control = assign_arms(customer_ids, settings.configured_experiment, {}) == 0
    lines = [
        f"2024-01-05,{customer_id},a,view,,,\n2024-02-02,{customer_id},a,purchase,1,10,\n"
        for customer_id in customer_ids
    ]
    lines += [
        f"2024-02-03,{customer_id},a,return,1,10,\n" for customer_id in customer_ids[is_control]
    ]
    shop.ingest(HEADER + "".join(lines) + "2024-02-05,newcomer,a,purchase,1,999,\n")

    def run_uplift(*options):
        arguments = ["uplift", *options, "--workspace", str(workspace.root)]
        return " ".join(CliRunner().invoke(app, arguments, env={"COLUMNS": "80"}).stdout.split())

    stdout = run_uplift()
    assert "champion +100.00 pp" in stdout
    assert "revenue in EUR" in stdout
    assert "champion +10.00 +10.00 to +10.00 0.00 up" in stdout
    arm_sizes = f"{is_control.sum()} in holdout, {(~is_control).sum()} in champion"
    assert f"{arm_sizes}, which is as planned" in stdout

    ExperimentLog(workspace, settings).record_publication(date(2024, 2, 1))
    changed_settings = settings.copy_with_changes({"holdout": {"share": 0.5}})
    ExperimentLog(workspace, changed_settings).record_publication(date(2024, 2, 3))
    assert "2024-02-03 to 2024-02-05" in run_uplift()
    assert "2024-02-01 to 2024-02-02" in run_uplift("--from", "2024-02-01")
