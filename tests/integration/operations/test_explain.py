"""`recsys explain`, on the current format and on format 1."""

import re

import pyarrow as pa
import pytest
from pyarrow import feather
from typer.testing import CliRunner

from recsys.cli.main import app
from recsys.core.feature_descriptions import describe_feature
from recsys.core.workspace.paths import Workspace
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_explanations
from support.release_archives import extract_archive
from support.scoring import score_in_memory


def run_explain(workspace, *arguments):
    arguments = ["explain", *arguments, "--workspace", str(workspace.root)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_explain_describes_published_list(trained_ranker, shop, small_bakery):
    shop.configure(rules={"blocked_products": ["P003"], "max_per_category": 2})
    products = small_bakery.products.assign(stock=40 * (small_bakery.products.product_id != "P005"))
    shop.ingest(small_bakery.events, products=products, customers=small_bakery.customers)
    result = score_in_memory(trained_ranker, shop.load_history())
    publish_to_workspace(result, shop.workspace.lists_file)
    write_explanations(result, shop.workspace)
    customer = small_bakery.events.query("event == 'purchase'").customer_id.mode()[0]

    stdout = run_explain(shop.workspace, customer)
    rows = result.main_list_table[result.main_list_table.customer_id == customer]
    assert len(rows) == 10
    for row in rows.itertuples():
        assert f"({row.product_id}): {row.reason}" in stdout
    for expected in ("purchase", "proposed by buy_again", "its category is full"):
        assert expected in stdout
    printed_descriptions = re.findall(r"^ +\+\d\.\d\d (.+)$", stdout, re.MULTILINE)
    product_features = [
        name for name in trained_ranker.specs if name.startswith(("pair.", "source.", "product."))
    ]
    assert set(printed_descriptions) & set(map(describe_feature, product_features))

    causes = {"P003": "blocked", "P005": "out of stock", "DELIVERY": "a fee", "zz": "no such"}
    for product, cause in causes.items():
        stdout = run_explain(shop.workspace, customer, product)
        assert re.search(f"{product} is not listed: .*{cause}", stdout)


@pytest.fixture
def format_1_workspace(tmp_path):
    return Workspace(extract_archive("workspace-format-1", tmp_path) / "workspace")


def test_explain_reads_format_1(format_1_workspace):
    stdout = run_explain(format_1_workspace, "C00001")
    assert "from version 1 (ranker)" in stdout
    assert "\n10. " in stdout
    assert "out of stock" in run_explain(format_1_workspace, "C00001", "P001")

    table = feather.read_table(format_1_workspace.explanations_file)
    is_holdout = pa.array([customer == "C00001" for customer in table["customer_id"].to_pylist()])
    table = table.set_column(table.schema.get_field_index("held"), "held", is_holdout)
    feather.write_feather(table, format_1_workspace.explanations_file)
    assert "from version 1 (best-sellers)" in run_explain(format_1_workspace, "C00001")
