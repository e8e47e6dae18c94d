"""Each arm of an experiment gets its own lists."""

import hashlib
from datetime import timedelta

import pandas as pd
import pytest

from recsys.core.errors import RecsysError, SettingsError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.lookup import list_for
from recsys.operations.explain import ExplanationReader
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_explanations
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.arm_assignment import assign_arms
from support.histories import build_history, build_purchase_log
from support.scoring import FAST_METHODS, group_products, score_customer_tables, score_in_memory

ARMS = {
    "champion": {"share": 0.4},
    "varied": {"share": 0.2, "rules": {"max_per_category": 1}},
    "popular": {"share": 0.2, "method": "best_sellers"},
    "vendor": {"share": 0.2, "external": True},
}
SETTINGS = Settings(
    experiment={"name": "spring", "since": DEFAULT_END_DATE, "arms": ARMS},
    outputs={"audiences": ["P039"], "audience_size": 60},
    methods=FAST_METHODS,
)
SMALL_LOG = build_purchase_log(**{f"c{n}": [f"p{n}"] for n in range(8)})


@pytest.fixture(scope="module")
def result(history):
    return score_in_memory(BuyAgain(), history, SETTINGS)


@pytest.fixture(scope="module")
def arms(result):
    return result.read_table("assignments").astype(str).set_index("customer_id").arm


def test_rows_name_assigned_arm(result, arms):
    assert len(arms) == 600
    assert arms.index.is_unique
    assert 200 < (arms == "champion").sum() < 280
    rows = result.main_list_table.astype(str)
    assert rows.arm.tolist() == arms[rows.customer_id].tolist()
    assert rows.trace_id.tolist() == ("recommendations." + rows["rank"] + "." + rows.arm).tolist()


def test_arms_apply_their_overrides(result, history, bakery):
    rows = result.main_list_table.astype(str)
    champion, varied, popular = (rows[rows.arm == arm] for arm in ("champion", "varied", "popular"))
    unsplit = score_customer_tables(BuyAgain(), history).main_list_table
    expected = group_products(unsplit, "customer_id")
    assert group_products(champion, "customer_id").items() <= expected.items()
    categories = bakery.products.set_index("product_id").category[varied.product_id].array
    assert not varied.assign(category=categories).duplicated(["customer_id", "category"]).any()
    assert popular.product_id.nunique() == 10


@pytest.mark.parametrize("table", ["buy_again", "offers", "audiences"])
def test_only_personal_arms_get_table(result, arms, table):
    assert set(arms[result.read_table(table).customer_id.astype(str)]) == {"champion", "varied"}


def test_audience_is_ranked_across_arms(result):
    assert result.read_table("audiences")["rank"].tolist() == list(range(1, 61))


def test_external_arm_differs_from_unknown_customer(result, arms, tmp_path):
    workspace = Workspace(tmp_path)
    external_customer_id = arms.index[arms == "vendor"][0]
    publish_to_workspace(result, workspace.lists_file)
    write_explanations(result, workspace)
    for name in ("recommendations", "discover"):
        assert list_for(external_customer_id, tmp_path, name=name) == []
    assert list_for("stranger", tmp_path)[2]["trace_id"] == "recommendations.3"
    for customer, code in (
        (external_customer_id, "external_arm"),
        ("stranger", "unknown_customer"),
    ):
        with pytest.raises(RecsysError) as raised:
            ExplanationReader(workspace, SETTINGS, customer_key=customer).read_customer_row(
                customer
            )
        assert raised.value.code == code


@pytest.mark.parametrize(
    "dates",
    [
        {"since": DEFAULT_END_DATE + timedelta(1)},
        {"since": "2024-02-01", "until": DEFAULT_END_DATE - timedelta(1)},
    ],
)
def test_experiment_is_inactive_outside_its_dates(dates):
    history = build_history(SMALL_LOG, as_of=DEFAULT_END_DATE, experiment={"arms": ARMS} | dates)
    result = score_customer_tables(BuyAgain(), history)
    assert not result.has_table("assignments")
    assert set(result.main_list_table.arm) == {"champion"}


@pytest.mark.parametrize(("since", "expected_count"), [("2024-01-02", 1), ("2024-01-03", 8)])
def test_holdout_gets_best_sellers_from_since(since, expected_count):
    holdout = {"share": 0.999, "since": since}
    history = build_history(SMALL_LOG, holdout=holdout, repeats="allow")
    result = score_customer_tables(BuyAgain(), history)
    lists = group_products(result.main_list_table, "customer_id").values()
    assert len(set(map(tuple, lists))) == expected_count


def test_holdout_assignment_is_stable_across_releases():
    ids = pd.Index([f"c{n}" for n in range(2000)])
    digests = [hashlib.sha256(f"holdout:{customer}".encode()).hexdigest() for customer in ids]
    expected = [int(digest[:16], 16) / 2**64 < 0.2 for digest in digests]
    experiment = Settings(holdout={"share": 0.2, "since": DEFAULT_END_DATE}).configured_experiment
    assert (assign_arms(ids, experiment, {}) == 0).tolist() == expected


@pytest.mark.parametrize(
    ("arm", "setting"),
    [
        ({"share": 0.3}, "experiment"),
        ({"share": 0.5, "method": "als", "version": 1}, "experiment.arms.b"),
        ({"share": 0.5, "method": "asl"}, "experiment.arms.b"),
    ],
)
def test_invalid_arm_names_its_setting(arm, setting):
    experiment = {"since": "2024-01-01", "arms": {"a": {"share": 0.5}, "b": arm}}
    history = build_history(SMALL_LOG)
    with pytest.raises(SettingsError) as raised:
        score_in_memory(BuyAgain(), history.with_settings({"experiment": experiment}))
    assert raised.value.setting == setting
