"""The file for e-mail tools."""

import pandas as pd
import pytest

from recsys.core.workspace.paths import Workspace
from recsys.outputs.publisher import export_files
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.batch_scorer import score_all_customers
from support.histories import build_history, build_purchase_log
from support.scoring import export_best_sellers

CUSTOMERS = """id,email,accepts email marketing
1,Ann@Example.com,yes
2,bob@example.com,no
3,,yes
4,both@example.com,yes
5,BOTH@example.com,no
6,twice@example.com,yes
7,twice@example.com,yes
"""
PRODUCTS = pd.DataFrame(
    {
        "id": range(20),
        "link": "https://shop.example/p?id=1#top",
        "name": "Ü" * 200,
        "price": 3.5,
        "image": "https://cdn.example/" + "x" * 250,
    }
)


@pytest.fixture(scope="module")
def export_email(tmp_path_factory):
    """Return a function that exports the same lists with the given `outputs` settings."""
    log = build_purchase_log(**{str(n): [n] for n in range(1, 8)})
    history = build_history(log, PRODUCTS, CUSTOMERS, lists={"news": {"k": 2}})
    result = score_all_customers(BestSellers(), 1, history)

    def export_with_settings(**outputs):
        outputs |= {"email": "m.csv", "email_tracking": {"utm_source": "news letter"}}
        workspace = Workspace(tmp_path_factory.mktemp("email"))
        export_files(result, history.with_settings({"outputs": outputs}), workspace, [], True)
        return pd.read_csv(workspace.root / "m.csv", dtype=str, keep_default_na=False)

    return export_with_settings


def test_klaviyo_gets_each_consenting_address_once(export_email):
    rows = export_email(email_tool="klaviyo", email_list="news")
    assert rows.iloc[:, 0].tolist() == ["Ann@Example.com", "twice@example.com"]
    assert (rows.product_2_price[0], rows.product_count[0]) == ("3.50", "2")
    assert "product_3_id" not in rows
    expected = "https://shop.example/p?id=1&utm_source=news+letter&rec=news.1.champion#top"
    assert rows.product_1_url[0] == expected


def test_generic_export_gets_each_consenting_customer(export_email):
    assert export_email().customer_id.tolist() == ["1", "3", "6", "7"]


def test_mailchimp_export_respects_limits(export_email):
    rows = export_email(email_tool="mailchimp")
    assert list(rows)[:4] == ["Email Address", "customer_id", "P1_NAME", "P1_URL"]
    assert rows.shape == (2, 26)
    assert rows.map(lambda value: len(value.encode())).max(axis=None) <= 255
    assert (rows.P6_NAME[0], rows.P6_IMAGE[0]) == ("Ü" * 127, "")


def test_shared_address_gets_most_restricted_list(tmp_path):
    history = build_history(
        build_purchase_log(x=["pie"]),
        "id,allergens\npie,nuts\njam,milk\n",
        "id,email,avoids\n1,a@x.org,none\n2,a@x.org,nuts\n3,b@x.org,nuts\n4,b@x.org,milk\n",
        rules={"restrictions": [{"customer": "avoids", "avoids": "allergens"}]},
        outputs={"email": "m.csv", "email_tool": "klaviyo"},
        input={"everyone_consents": True},
    )
    assert export_best_sellers(history, tmp_path, "m.csv").customer_id.tolist() == ["2"]


def test_unknown_consent_exports_no_rows(tmp_path):
    history = build_history(
        build_purchase_log(**{"ann@x.org": ["pie"], "bob@x.org": ["jam"]}),
        outputs={"email": "m.csv"},
    )
    assert export_best_sellers(history, tmp_path, "m.csv").empty
