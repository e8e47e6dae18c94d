import pytest

from recsys.operations.report.data_summary import summarize_data
from support.catalogues import CUSTOMERS, WOOCOMMERCE, get_available_ids
from support.histories import build_history, build_purchase_log
from support.native_rows import write_file
from support.scoring import get_purchased_pairs


@pytest.mark.parametrize(
    ("logged_ids", "column", "expected"),
    [
        (["11", "12"], "product_id", {"11", "13", "18", "19"}),
        (["YES-1", "NO-1"], "sku", {"YES-1", "YES-2", "YES-3", "YES-4"}),
        (["Twine", "Trowel"], "name", {"Twine", "Rake", "Hat", "Hat - S"}),
        (["11", "12", "YES-2"], "product_id", {"11", "13", "18", "19"}),
    ],
)
def test_tables_join_by_shared_key(tmp_path, logged_ids, column, expected):
    history = build_history(
        build_purchase_log(c=logged_ids), write_file(tmp_path / "p.csv", WOOCOMMERCE)
    )
    assert get_available_ids(history) == expected
    summary = summarize_data(history, history.settings)
    assert f"100% of events join the products file, by its {column}" in summary.format_for_log()


def test_key_under_unknown_header_is_found():
    history = build_history(
        build_purchase_log(c=["k-1", "k-2"]), "id,Kürzel\n1,k-1\n2,k-2\n3,k-3\n"
    )
    assert get_available_ids(history) == {"k-1", "k-2", "k-3"}


def test_unrelated_ids_join_by_name():
    log = "date,customer,product_id,name\n2024-01-01,c,9001,Cap\n2024-01-01,c,9002,Mug\n"
    history = build_history(log, "sku,name\nC,Cap\nM,MUG\n")
    assert get_purchased_pairs(history) == {("c", "C"), ("c", "M")}


@pytest.mark.parametrize("listing_id", ["", "501"])
def test_added_sku_keeps_one_id(listing_id):
    header = "date,customer,sku,listing id,item name\n"
    log = f"{header}2024-01-01,a,,{listing_id},Canoe\n2024-01-09,b,CH,{listing_id},Canoe\n"
    assert get_purchased_pairs(build_history(log)) == {("a", "CH"), ("b", "CH")}


def test_aliases_resolve_across_tables():
    log = build_purchase_log(
        **{"ANN@example.com": ["'12"], "ann@example.com": ["a  b"], "7002": ["12"]}
    )
    history = build_history(log, "sku\n12\na\u00a0b\n", CUSTOMERS)
    assert history.shape == (2, 2)
    assert history.customer_attributes.is_listed.all()
    assert history.catalogue.is_listed.tolist() == [True, True]


@pytest.mark.parametrize(("logged_id", "listed_id"), [("1001", "01001"), ("01001", "1001")])
def test_ids_join_without_leading_zeros(logged_id, listed_id):
    history = build_history(
        build_purchase_log(**{logged_id: [logged_id]}),
        f"id,name\n{listed_id},Vest\n",
        f"id,age\n{listed_id},30\n",
    )
    assert (history.products.tolist(), history.customers.tolist()) == ([listed_id], [logged_id])


def test_views_join_purchases_by_name():
    history = build_history(
        "timestamp,customer_id,product_id,event,name\n2024-01-01,a,GG1,view,Mug\n"
        "2024-01-01,a,91,purchase,Mug\n2024-01-01,a,GG2,view,Cap\n"
    )
    assert history.products.tolist() == ["91", "GG2"]


@pytest.mark.parametrize(("pair_count", "id_count"), [(3, 3), (1, 2)])
def test_zero_padded_aliases_merge(pair_count, id_count):
    ids = [f"{zeros}{number}" for number in range(1, pair_count + 1) for zeros in ("00", "")]
    assert build_history(build_purchase_log(**{key: [key] for key in ids})).shape == (
        id_count,
        id_count,
    )
