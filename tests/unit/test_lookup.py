"""One customer's list from a workspace."""

import pytest

from recsys.core.errors import RecsysError
from recsys.lookup import list_for
from recsys.outputs.database import publish_to_workspace
from support.histories import HEADER
from support.scoring import score_events


@pytest.fixture(scope="module")
def workspace_directory(tmp_path_factory):
    result = score_events(
        HEADER + "2024-01-01,ann,rye,view,,,\n",
        products="id,allergens,category\nrye,gluten,bread\n",
        customers="id,avoids\nann,gluten\n",
        rules={"restrictions": [{"customer": "avoids", "avoids": "allergens"}]},
        lists={"pages": {"per": "category"}},
    )
    directory = tmp_path_factory.mktemp("published")
    publish_to_workspace(result, directory / "lists.db")
    return directory


def test_fully_restricted_customer_gets_no_fallback(workspace_directory):
    assert list_for("ann", workspace_directory) == []
    assert len(list_for("stranger", workspace_directory)) == 1


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("missing", None, "unknown_list"),
        ("pages", None, "list_value_required"),
        ("discover", "bread", "list_value_unexpected"),
    ],
)
def test_invalid_list_key_raises(workspace_directory, name, value, code):
    with pytest.raises(RecsysError) as raised:
        list_for("ann", workspace_directory, name=name, value=value)
    assert (raised.value.code, raised.value.values) == (code, {"list_name": name})


def test_unpublished_workspace_raises(tmp_path):
    with pytest.raises(RecsysError) as raised:
        list_for("ann", tmp_path)
    assert raised.value.code == "no_published_lists"
