"""`forget` erases a customer from every file of a workspace, and from later ingests."""

import pandas as pd
import pytest

from recsys.core.errors import RecsysError
from recsys.core.io.atomic_write import get_temporary_path
from recsys.core.settings.schema import Settings
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.operations.erasure.workflow import (
    IncompleteErasureError,
    erase_customer,
    finish_pending_erasure,
)
from recsys.operations.monitoring.live_metrics import save_list_sample
from recsys.operations.registry.registry import ModelRegistry
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_explanations, write_list_files
from recsys.recommenders.methods.buy_again import BuyAgain
from support.histories import build_purchase_log
from support.scoring import score_in_memory
from support.shop import select_event_rows
from support.trained_ranker import register_evaluation, train_and_evaluate

LOG = """\
timestamp,customer_id,visitor_id,product_id,event
2024-01-01 09:00,,ann-phone,rye,view
2024-01-01 10:00,ann@example.com,ann-phone,rye,purchase
2024-01-02 10:00,ann@example.com,kiosk,pie,purchase
2024-01-03 10:00,joann@example.com,kiosk,pie,purchase
2024-01-03 11:00,joann@example.com,kiosk,rye,purchase
never,ann@example.com,,pie,view
never,joann@example.com,,pie,view
ann@example.com,shifted
"""
CUSTOMERS = (
    "email,age\nann@example.com,30\njoann@example.com,40\njoann@example.com,41\n,1\nx,1\ny,1\nz,1\n"
)


def find_occurrences(directory, *texts):
    """Yield the top-level name in `directory` of each file whose data has any of `texts`."""
    for file in (path for path in directory.rglob("*") if path.is_file()):
        read_table = {".parquet": pd.read_parquet, ".arrow": pd.read_feather}.get(file.suffix)
        content = read_table(file).to_csv().encode() if read_table else file.read_bytes()
        if any(text in content.replace(b"joann", b"") for text in texts):
            yield file.relative_to(directory).parts[0]


def test_forget_erases_everywhere(shop):
    workspace, settings = shop.workspace, shop.settings
    shop.ingest(LOG, customers=CUSTOMERS)
    register_evaluation(train_and_evaluate(shop.load_history()), ModelRegistry(workspace, settings))
    recommendations = score_in_memory(BuyAgain(), shop.load_history(), Settings(repeats="allow"))
    publish_to_workspace(recommendations, workspace.lists_file)
    write_explanations(recommendations, workspace)
    write_list_files(recommendations, workspace.backfill_directory / "2024-01-04/lists.parquet")
    save_list_sample(recommendations, shop.load_history(), settings, workspace)
    for name in ("out.csv", "out.jsonl"):
        write_list_files(recommendations, workspace.root / name, OutputManifest(workspace))
    assert set(find_occurrences(workspace.root, b"ann@", b"ann-phone")) == {
        "store",
        "quarantine",
        "lists.db",
        "out.csv",
        "out.jsonl",
        "explanations.arrow",
        "backfill",
        "monitoring",
    }
    assert erase_customer("Ann@example.com", workspace, settings) == {
        "quarantine": 1,
        "store": 4,
        "lists": 12,
    }
    assert not set(find_occurrences(workspace.root, b"ann@", b"ann-phone"))
    shop.ingest(LOG + "2024-01-04,,ann-phone,pie,view\n", customers=CUSTOMERS + "w,2\n")
    assert not set(find_occurrences(workspace.root, b"ann@", b"ann-phone"))
    assert shop.read_events().customer_id.tolist() == ["joann@example.com"] * 2
    assert "joann@example.com" in set(pd.read_csv(workspace.root / "out.csv").customer_id)


@pytest.mark.parametrize(
    ("stored_id", "requested_id"),
    [
        ("Özlem@example.com", "O\u0308ZLEM@example.com"),
        ("顧客-zlem", "顧客-zlem"),
        ("=zlem()", "=zlem()"),
    ],
)
def test_forget_erases_withdrawn_versions(shop, stored_id, requested_id):
    header = "timestamp,customer_id,product_id,order_id,address,note\n"
    erased_rows = f"2024-01-01 10:00,{stored_id},rye,1,12 Hidden Lane,\n"
    note = f"a gift for {stored_id}." if "@" in stored_id else stored_id
    other_rows = f"2024-01-02 10:00,bob,pie,2,,{note}\n2024-01-02 11:00,bob,rye,3,,\n"
    swapped_row = f"{stored_id},2024-01-01,rye,4,,\n"
    shop.configure(input={"keep_columns": ["address", "note"]})
    for rows in (
        erased_rows + other_rows + swapped_row,
        erased_rows.replace("rye", "pie") + other_rows,
    ):
        shop.ingest(
            shop.write_file(header + rows, "orders.csv"),
            customers=f"id,age\n{stored_id},{len(rows)}\nbob,2\n",
        )
    shop.withdraw("orders.csv")
    recommendations = score_in_memory(BuyAgain(), shop.load_history(), Settings(repeats="allow"))
    publish_to_workspace(recommendations, shop.workspace.lists_file)
    write_list_files(
        recommendations, shop.workspace.root / "out.csv", OutputManifest(shop.workspace)
    )
    locations = set(find_occurrences(shop.workspace.root, b"zlem", b"Hidden"))
    assert locations >= {"store", "quarantine", "lists.db", "out.csv"}
    erase_customer(requested_id, shop.workspace, shop.settings)
    shop.withdraw("orders.csv", undo=True)
    assert not set(find_occurrences(shop.workspace.root, b"zlem", b"Hidden"))
    shop.configure(time_zone="Asia/Tokyo", input=shop.settings.input).ingest(
        header + erased_rows + other_rows + swapped_row
    )
    assert not set(find_occurrences(shop.workspace.root, b"zlem", b"Hidden"))
    assert shop.read_events().customer_id.tolist() == ["bob", "bob"]


def test_forget_survives_remapping(shop):
    log = "time,user,mail,sku\n2024-01-01,7,ann@example.com,p\n2024-01-01,8,bob@example.com,p\n"
    shop.ingest(log)
    erase_customer("7", shop.workspace, shop.settings)
    shop.configure(input={"columns": {"customer_id": "mail"}}).ingest(log)
    assert shop.read_events().customer_id.tolist() == ["bob@example.com"]
    assert not set(find_occurrences(shop.workspace.root, b"ann@"))


def test_forget_is_case_sensitive(shop):
    shop.ingest("time,user,sku\n2024-01-01,ab,p\n2024-01-01,AB,p\nnever,AB,p\n")
    erased_counts = erase_customer("ab", shop.workspace, shop.settings)
    assert (erased_counts["store"], erased_counts["quarantine"]) == (1, 0)


def test_forget_preserves_other_bytes(shop):
    shop.ingest(LOG.replace("ann@example.com", "ann"))
    shop.configure(outputs={"files": ["lists.csv"]})
    expected = '"customer_id","rank","reason"\n"bob",1,"Two\n""ann"",1,lines"\r\n"cy",1,\n'
    file = shop.workspace.resolve_path("lists.csv")
    file.write_text(expected + '"ann",1,"Also\ntwo"\n', newline="")
    assert erase_customer("ann", shop.workspace, shop.settings)["lists"] == 1
    assert file.read_text(newline="") == expected


def list_events(shop):
    return select_event_rows(shop, "customer_id", "product_id")


def test_forget_keeps_matching_product_id(shop):
    log = "time,user,sku,order_id\n2024-01-01,A10023,A10077,1\n2024-01-02,A10024,A10023,A10023\n"
    shop.ingest(log, products="sku,name\nA10023,A10023\nA10077,Pie\n")
    erase_customer("A10023", shop.workspace, shop.settings)
    shop.configure(time_zone="Asia/Tokyo").ingest(log + "2024-01-03,A10025,A10023,3\n")
    assert list_events(shop) == [("A10024", "A10023"), ("A10025", "A10023")]
    assert shop.read_events().order_id[0] == "A10023"
    assert shop.load_history().product_names.tolist() == ["A10023", "Pie"]


@pytest.mark.parametrize("key", ["1042", "Ann@example.com", "ann-phone", "L-77"])
def test_forget_erases_linked_guest_rows(shop, key):
    log = """\
    timestamp,customer_id,email,loyalty_card,visitor_id,product_id
    2024-01-01,1042,ann@example.com,L-77,ann-phone,rye
    2024-01-02,,ANN@example.com,,,pie
    2024-01-02,,,L-77,,bun
    2024-01-03,,,,ann-phone,jam
    2024-01-04,,,,1042,tea
    2024-01-05,1043,bob@example.com,,,pie
    """
    shop.ingest(log)
    erase_customer(key, shop.workspace, shop.settings)
    shop.ingest(log + "2024-01-06,1043,ann@example.com,,ann-phone,rye\n")
    assert list_events(shop) == [("", "tea"), ("1043", "pie"), ("1043", "rye")]
    assert not set(find_occurrences(shop.workspace.root, b"ann@", b"ANN@", b"L-77"))


def test_forget_distinguishes_cards_from_ids(shop):
    log = "time,user,sku\n2024-01-01,1,rye\n2024-01-01,700,pie\n2024-01-01,800,pie\n"
    customers = "id,loyalty_card,age\n1,700,30\n2,800,40\n3,1,50\n"
    shop.ingest(log, customers=customers)
    erase_customer("1", shop.workspace, shop.settings)
    shop.ingest(customers=customers + "4,900,60\n")
    assert shop.load_history().customer_attributes.frame.age.tolist() == [30, 40, 60]
    assert list_events(shop) == [("700", "pie"), ("800", "pie")]


def test_forget_refuses_shared_key(shop):
    customers = "id,email\nann,home@example.com\nbob,home@example.com\n"
    shop.ingest(build_purchase_log(ann=["rye"], bob=["pie"]), customers=customers)
    with pytest.raises(RecsysError) as raised:
        erase_customer("home@example.com", shop.workspace, shop.settings)
    assert raised.value.code == "shared_key"
    erase_customer("ann", shop.workspace, shop.settings)
    assert shop.load_history().customer_attributes.frame.email.tolist() == ["home@example.com"]


def test_forget_keeps_restrictions_of_others(shop):
    shop.configure(rules={"restrictions": [{"customer": "allergies", "avoids": "allergens"}]})
    shop.ingest(
        build_purchase_log(peanuts=["rye"], bob=["pie"]), customers="id,allergies\nbob,peanuts\n"
    )
    erase_customer("peanuts", shop.workspace, shop.settings)
    assert shop.load_history().customer_attributes.frame.allergies.tolist() == ["peanuts"]


def test_forget_continues_after_corrupt_output(shop):
    shop.ingest(build_purchase_log(ann=["rye"], bob=["pie"]))
    recommendations = score_in_memory(BuyAgain(), shop.load_history())
    corrupt_path, intact_path = shop.directory / "a.parquet", shop.directory / "b.csv"
    for file in (corrupt_path, intact_path):
        write_list_files(recommendations, file, OutputManifest(shop.workspace))
    content = corrupt_path.read_bytes()
    corrupt_path.write_bytes(b"")
    with pytest.raises(IncompleteErasureError) as raised:
        erase_customer("ann", shop.workspace, shop.settings)
    assert list(raised.value.values["failures"]) == [str(corrupt_path)]
    assert set(pd.read_csv(intact_path).customer_id) == {"bob"}

    corrupt_path.write_bytes(content)
    finish_pending_erasure(shop.store, shop.workspace)
    assert set(pd.read_parquet(corrupt_path).customer_id) == {"bob"}
    assert not shop.store.manifest.pending_erasure


def test_forget_deletes_temporary_output_file(shop):
    shop.ingest(build_purchase_log(ann=["rye"], bob=["pie"]))
    file = shop.directory / "out" / "lists.csv"
    write_list_files(
        score_in_memory(BuyAgain(), shop.load_history()), file, OutputManifest(shop.workspace)
    )
    temporary_path = file.rename(get_temporary_path(file))  # as after a kill before the rename
    erase_customer("ann", shop.workspace, shop.settings)
    assert not temporary_path.exists()


def test_forget_redacts_address_in_long_value(shop):
    """A search that is quadratic in the value's length would time out."""
    description = f"{'x' * 1_000_000} @ ann@example.com"
    shop.ingest(build_purchase_log(bob=["rye"]), products=f"sku,name,body\nrye,Rye,{description}\n")
    erase_customer("ann@example.com", shop.workspace, shop.settings)
    assert not set(find_occurrences(shop.workspace.root, b"ann@"))


@pytest.mark.parametrize("key", ["001", "1"])
def test_forget_matches_unpadded_id(shop, key):
    shop.ingest(
        build_purchase_log(**{f"{zeros}{n}": ["rye"] for n in (1, 2, 3, 4) for zeros in ("00", "")})
    )
    erase_customer(key, shop.workspace, shop.settings)
    assert set(shop.read_events().customer_id) == {"002", "003", "004", "2", "3", "4"}
