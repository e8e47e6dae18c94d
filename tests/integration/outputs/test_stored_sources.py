"""Outputs that depend on the store: its sources are never overwritten, and erasure reaches them."""

import pytest

from recsys.core.errors import RecsysError
from recsys.operations.erasure.workflow import erase_customer
from recsys.outputs.target_checks import check_output_targets
from support.histories import build_purchase_log
from support.scoring import export_best_sellers


def test_output_may_not_replace_source(shop):
    log = shop.write_file(build_purchase_log(ann=["rye"]), "log.csv")
    fallback_path = shop.write_file(build_purchase_log(bob=["rye"]), "out.fallback.csv")
    shop.ingest(log, fallback_path, products=shop.write_file("id,price\nrye,3\n", "products.csv"))
    (log.parent / "link.csv").symlink_to(log)
    for name in ("log.csv", "link.csv", "products.csv", "out.csv"):
        with pytest.raises(RecsysError) as raised:
            check_output_targets(
                [log.parent / name], shop.workspace, shop.settings, shop.store.manifest
            )
        assert raised.value.code == "output_is_source"
    assert raised.value.path == fallback_path


def test_forget_removes_customer_from_email_export(shop):
    shop.configure(outputs={"email": "m.csv", "email_tool": "klaviyo"})
    customers = "id,email,newsletter\n1,Ann@Example.com,yes\n2,bob@example.com,yes\n"
    shop.ingest(
        build_purchase_log(**{"1": ["rye"], "2": ["pie"], "3": ["jam"]}), customers=customers
    )
    root = shop.workspace.root
    assert export_best_sellers(shop.load_history(), root, "m.csv").customer_id.tolist() == [
        "1",
        "2",
    ]
    erase_customer("1", shop.workspace, shop.settings)
    assert "Ann@" not in (root / "m.csv").read_text()
    assert export_best_sellers(shop.load_history(), root, "m.csv").customer_id.tolist() == ["2"]
