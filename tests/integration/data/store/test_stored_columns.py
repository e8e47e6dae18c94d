"""Which columns of an event log and of a customers file are stored."""

import pandas as pd
import pytest

from recsys.data.ingest.store_rewrites import prune_columns

HEADER = "timestamp,customer_id,email,product_id,phone,address,card_number,till\n"
ROW = "2024-01-01 10:00,ann,ann@example.com,rye,555,12 Example Road,4111,{till}\n"
UNUSED_COLUMNS = ["address", "card_number", "phone", "till"]


def read_stored_column_names(shop):
    files = (shop.workspace.store_directory / "sources").glob("events*")
    return {name for file in files for name in pd.read_parquet(file) if not name.startswith("__")}


def test_unused_columns_are_not_stored(shop):
    shop.ingest(HEADER + ROW.format(till=1))
    assert read_stored_column_names(shop) == {"timestamp", "customer_id", "email", "product_id"}


def test_keep_columns_can_be_mapped_later(shop):
    shop.configure(input={"keep_columns": ["Till"]}).ingest(HEADER + ROW.format(till=1))
    shop.configure(input={"columns": {"section": "till"}})
    assert shop.read_events().section.tolist() == ["1"]


def test_prune_columns_keeps_events(shop):
    rows = HEADER + ROW.format(till=1) + ROW.format(till=2)
    shop.configure(input={"keep_columns": UNUSED_COLUMNS}).ingest(rows)
    expected = shop.configure().read_events()
    assert prune_columns(shop.store) == UNUSED_COLUMNS
    assert read_stored_column_names(shop).isdisjoint(UNUSED_COLUMNS)
    assert prune_columns(shop.store) == []
    shop.configure(input={"keep_removed": True})  # rebuilds the events from the pruned rows
    assert shop.read_events().equals(expected)
    assert shop.ingest(rows + "\n").counts["events"].stored == 0


def test_large_reexport_updates_consent(shop):
    header = "timestamp,customer_id,product_id,order_id,accepts_marketing\n"
    rows = [f"2024-01-01 10:00,c{number},rye,{number},yes\n" for number in range(300)]
    for last_row in (rows[-1], rows[-1].replace("yes", "no")):
        shop.ingest(shop.write_file(header + "".join(rows[:-1]) + last_row, "orders.csv"))
    history = shop.load_history()
    assert history.customers[~history.consents].tolist() == ["c299"]


@pytest.mark.parametrize(
    "row", ["2024-01-02,ann,rye,0,no", "2024-01-02,ann,rye,x,no", "x,ann,rye,1,no"]
)
def test_non_event_row_revokes_consent(shop, row):
    header = "timestamp,customer_id,product_id,quantity,accepts_marketing\n"
    other_rows = "".join(f"2024-01-02,c{number},rye,1,yes\n" for number in range(50))
    shop.ingest(f"{header}2024-01-01,ann,rye,1,yes\n{other_rows}{row}\n")
    history = shop.load_history()
    assert history.customers[~history.consents].tolist() == ["ann"]
    assert len(shop.read_events()) == 51


CUSTOMERS = "id,email,Phone,First Name,zip,age\nann,ann@example.com,555,Ann,N1,30\n"


def get_customer_columns(shop):
    return set(shop.load_history().customer_attributes.frame)


def test_customer_contact_columns_are_dropped(shop):
    shop.configure(input={"keep_columns": ["Phone"]})
    shop.ingest(HEADER + ROW.format(till=1), customers=shop.write_file(CUSTOMERS))
    assert get_customer_columns(shop) == {"email", "phone", "age"}
    shop.configure()
    assert prune_columns(shop.store) == ["phone"]
    assert get_customer_columns(shop) == {"email", "age"}
