"""File ingestion: behaviour that depends on the store or the History as well as a reader."""

import gzip

import pandas as pd
import pytest

from recsys.core.errors import InputError
from recsys.operations.report.data_summary import summarize_data
from recsys.recommenders.methods.best_sellers import BestSellers
from support.histories import HEADER
from support.scoring import get_purchased_pairs, score_in_memory
from support.shop import select_event_rows
from support.source_samples import (
    CSV,
    EXPECTED_ROWS,
    ROW_COLUMNS,
    ROWS,
    URL_PATTERNS,
    format_log_line,
)


def test_ingest_directory_then_glob(shop):
    frame = pd.DataFrame(ROWS).astype({"customer_id": str})
    shop.write_file(gzip.compress(frame[1:].to_csv(index=False).encode()), "logs/a.csv.gz")
    shop.write_file("not a log", "logs/notes.md")
    frame[:1].to_parquet(shop.directory / "logs/b.parquet")
    shop.ingest(shop.directory / "logs")
    assert select_event_rows(shop, *ROW_COLUMNS) == EXPECTED_ROWS
    assert shop.ingest(shop.directory / "logs/*.parquet").counts["events"].duplicate == 1


def test_ingest_partitions_with_equal_content(shop):
    for event_type in ("view", "cart"):
        shop.write_file("date,user,sku\n2024-03-13,c,a\n", f"lake/event={event_type}/part-0.csv")
    shop.ingest(shop.directory / "lake")
    assert select_event_rows(shop, "event") == [("cart",), ("view",)]


def test_ingest_error_names_file(shop):
    file = shop.write_file("", "bad.csv")
    with pytest.raises(InputError) as caught:
        shop.ingest(file)
    assert (caught.value.code, caught.value.path) == ("empty_file", file)
    assert str(file) in str(caught.value)


def test_ingest_header_only(shop):
    assert shop.ingest(HEADER, HEADER.strip(), CSV).counts["events"].read == 2


def test_ingest_access_log(shop):
    log = (
        format_log_line(1, "/about")
        + format_log_line(3, "/p/rye")
        + format_log_line(4, "/login", user="ann")
        + format_log_line(5, "/buy?sku=rye")
        + "not a log line\n"
    )
    summary = shop.configure(input={"urls": URL_PATTERNS}).ingest(
        shop.write_file(log, "access.log")
    )
    counts = summary.counts["events"]
    assert (counts.stored, counts.ignored, counts.quarantined) == (3, 1, 1)
    assert get_purchased_pairs(shop.load_history()) == {("ann", "rye")}


def test_ingest_keeps_inferred_date_order(shop):
    shop.ingest(HEADER + "01/02/2024,a,b,view,,,\n", HEADER + "13/02/2024,a,b,view,,,\n")
    shop.configure(input={"day_first": False}).ingest(HEADER + "03/04/2024,a,b,view,,,\n")
    assert shop.read_events().timestamp.dt.strftime("%m-%d").tolist() == ["02-01", "02-13", "03-04"]


def test_ingest_product_attributes(shop):
    products = "SKU;Title;Price;In stock;Weight (kg);Maker ID;Tags\ncrème;Cream;1,50;no;0,25;7;a|b\nx;X;2;yes;1;7;b\ny;Y;2;3;1;8;a\n"
    shop.ingest(
        HEADER + "2024-03-13,c,crème,view,,,\n2024-03-13,c,12E3,view,,,\n", products=products
    )
    catalogue = shop.load_history().catalogue
    assert catalogue.frame.iloc[1].to_dict() == {
        "name": "Cream",
        "price": 1.5,
        "stock": 0,
        "weight_kg": 0.25,
        "maker_id": "7",
        "tags": "a|b",
        "for_sale": 1,
    }
    assert catalogue.text_fields["tags"].matrix.toarray().tolist() == [
        [0, 0],
        [0.5, 0.5],
        [0, 1],
        [1, 0],
    ]


def test_ingest_reports_renamed_columns(shop):
    summary = shop.ingest("timestamp,Client,SKU,Colour\n2024-01-05,7,a,red\n")
    assert "Columns read: Client as customer_id, SKU as product_id" in summary.format_log_lines()


def test_ingest_without_customers(shop):
    tickets = [["rye", "jam"]] * 6 + [["rye"]] + [["pie"]] * 3
    shop.ingest(
        "date,time,ticket_number,article,Quantity,unit_price\n"
        + "".join(
            f'2024-01-05,08:3{number},{number}.0,{article},1.0,"0,90 €"\n'
            for number, articles in enumerate(tickets)
            for article in articles
        )
    )
    history = shop.load_history()
    recommendations = score_in_memory(BestSellers(), history)
    assert recommendations.main_list_table.empty
    assert recommendations.fallback_table.product_id.tolist() == ["rye", "jam", "pie"]
    pairs = recommendations.shop_tables["bought_together"].query("reason_code == 'bought_with'")
    product_pairs = pairs[["with_product_id", "product_id"]].to_numpy().tolist()
    assert product_pairs == [["jam", "rye"], ["rye", "jam"]]
    assert "names no customers" in summarize_data(history, shop.settings).notes[-1]


def test_ingest_stock_overrides_catalogue(shop):
    stock = "sku,store,on hand\na,north,0\na,south,2\nb,north,0\nb,south,-1\n"
    shop.ingest(
        HEADER + "2024-01-01,c,a,view,,,\n", products="id,stock\na,0\nb,5\nc,1\n", stock=stock
    )
    assert shop.load_history().on_offer.tolist() == [True, False, True]


def test_error_detail_names_unknown_events(shop):
    with pytest.raises(InputError) as caught:
        shop.ingest(HEADER + "2024-01-01,a,b,zoomed,,,\n" * 9)
    assert "'zoomed'" in caught.value.detail and "zoomed" not in str(caught.value)
