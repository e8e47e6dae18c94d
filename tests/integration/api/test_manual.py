"""The examples in the README and in the public docstrings run."""

import doctest
import inspect

import pandas as pd
import pytest

import recsys
from recsys.outputs.database import publish_to_workspace
from support.manual import PUBLIC_OBJECTS, is_member, read_code_blocks
from support.scoring import score_in_memory
from support.shop import Shop


@pytest.fixture(scope="module")
def example_globals(bakery, history, tmp_path_factory):
    """The names that the reference says its examples take as given."""
    shop = Shop(tmp_path_factory.mktemp("examples"))
    shop.ingest(bakery.events)
    publish_to_workspace(score_in_memory(recsys.BestSellers(), history), shop.workspace.lists_file)
    frames = {name: getattr(bakery, name) for name in ("events", "products", "customers")}
    return frames | {"history": history, "directory": shop.directory, "pd": pd, "recsys": recsys}


@pytest.mark.parametrize("name", [name for name in PUBLIC_OBJECTS if not is_member(name)])
def test_docstring_examples_run(name, example_globals):
    docstrings = [
        inspect.cleandoc(public_object.__doc__)
        for key, public_object in PUBLIC_OBJECTS.items()
        if key == name or key.startswith(f"{name}.")
    ]
    examples = doctest.DocTestParser().get_doctest(
        "\n\n".join(docstrings), example_globals | {"__name__": "example"}, name, None, 0
    )
    failed_count, attempted_count = doctest.DocTestRunner().run(examples)
    assert attempted_count and not failed_count


def test_readme_example_runs(bakery, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bakery.events.head(3000).to_csv("orders.csv", index=False)
    bakery.products.to_csv("products.csv", index=False)
    variables = {}
    exec(read_code_blocks("README.md", "python")[0], variables)
    assert variables["lists"].groupby("customer_id").size().eq(10).all()
