"""Explanations of a product's absence from a published list."""

from datetime import date

import pytest

from recsys.core.errors import CorruptFileError, RecsysError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.operations.explain import ExplanationReader, InteractionSummary
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_explanations
from support.histories import build_purchase_log
from support.scoring import score_events

PRODUCTS = """id,category,allergens,parent_id
rye,bread,none,
nut,spread,nuts,
jam,spread,none,
tea-s,drink,none,tea
tea-l,drink,none,tea
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    result = score_events(
        build_purchase_log(ann=["tea-s"]),
        products=PRODUCTS,
        customers="id,allergies\nann,nuts\n",
        repeats="exclude",
        rules={"restrictions": [{"customer": "allergies", "avoids": "allergens"}]},
        lists={"pages": {"per": "category"}, "best_sellers": {}},
    )
    workspace = Workspace(tmp_path_factory.mktemp("explained"))
    publish_to_workspace(result, workspace.lists_file)
    write_explanations(result, workspace)
    return workspace


@pytest.mark.parametrize(
    ("list_key", "product_id", "expected"),
    [
        (("recommendations", None), "nut", "restrictions"),
        (("recommendations", None), "tea", "a parent"),
        (("recommendations", None), "tea-l", "repeats are excluded"),
        (("pages", "BREAD"), "jam", "not of bread"),
    ],
)
def test_explain_absence_names_rule(workspace, list_key, product_id, expected):
    reader = ExplanationReader(workspace, Settings(), list_key, "ann")
    events = [InteractionSummary("tea-s", "Tea", "purchase", 1, date(2024, 1, 1))]
    assert expected in reader.explain_absence(reader.read_customer_row("ann"), product_id, events)


@pytest.mark.parametrize(
    ("list_key", "code"),
    [
        (("missing", None), "unknown_list"),
        (("best_sellers", None), "list_not_personal"),
        (("pages", None), "list_value_required"),
        (("pages", "toys"), "list_value_required"),
        (("discover", "bread"), "list_value_unexpected"),
    ],
)
def test_invalid_list_key_raises(workspace, list_key, code):
    with pytest.raises(RecsysError) as raised:
        ExplanationReader(workspace, Settings(), list_key, "ann")
    assert (raised.value.code, raised.value.values) == (code, {"list_name": list_key[0]})


def test_missing_explanations_file_raises(tmp_path):
    workspace = Workspace(tmp_path)
    with pytest.raises(RecsysError) as raised:
        ExplanationReader(workspace, Settings())
    assert raised.value.code == "no_published_lists"


def test_corrupt_explanations_file_raises(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.explanations_file.write_bytes(b"truncated")
    with pytest.raises(CorruptFileError) as raised:
        ExplanationReader(workspace, Settings())
    assert raised.value.path == workspace.explanations_file
