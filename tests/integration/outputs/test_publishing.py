"""Publishing to SQLite, PostgreSQL and MariaDB is atomic, and keeps text as it is."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pandas as pd
import pytest
import sqlalchemy as sa

from recsys.core.io.database import open_transaction
from recsys.lookup import list_for
from recsys.outputs import email_export
from recsys.outputs.database import erase_from_database, publish_to_database
from recsys.outputs.files import write_csv, write_list_files
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.scoring.tables.recommendation_set import RecommendationSet
from support.histories import EVERYONE_CONSENTS, HEADER, build_history
from support.scoring import score_events, score_in_memory

CUSTOMER_COUNT = 130
ROW_COUNT = 10 * CUSTOMER_COUNT
FORMULA_ID = "=1+1"
INJECTION_NAME = '=HYPERLINK("x"),\n\'); DROP TABLE fallback; --'


@pytest.fixture(scope="module")
def result():
    """Each customer has one product that is due, and one offer."""
    lines = [
        f"2024-01-{day:02} 09:30,C{n:05},p{n % 15},purchase,,,\n"
        for n in range(CUSTOMER_COUNT)
        for day in (1, 8, 15)
    ]
    return score_events(
        HEADER + "".join(lines),
        BuyAgain(),
        as_of="2024-01-22",
        repeats="allow",
        input=EVERYONE_CONSENTS,
    )


def copy_with_version(result, version, day_offset=0, **replaced_tables):
    tables = {
        name: table.assign(model_version=version) for name, table in result.shop_tables.items()
    }
    as_of = result.as_of + timedelta(day_offset)
    return RecommendationSet(as_of, version, tables | replaced_tables, result.list_definitions)


def execute_sql(url, *statements):
    with open_transaction(url) as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_unsuccessful_publish_keeps_lists(result, url):
    publish_to_database(result, url, "recsys_")
    with pytest.raises(KeyError):
        publish_to_database(
            copy_with_version(result, 2, offers=pd.DataFrame({"broken": [1]})), url, "recsys_"
        )
    assert not publish_to_database(copy_with_version(result, 2, day_offset=-1), url, "recsys_")
    assert [row["model_version"] for row in list_for("C00000", url)] == [1] * 10
    assert len(list_for("C00000", url, name="buy_again")) == 1
    # Ten rows each in recommendations and discover, and one each in buy_again and offers.
    assert erase_from_database("C00000".__eq__, url, "recsys_") == 22


def test_concurrent_reader_sees_one_complete_version(result, url):
    publish_to_database(result, url)
    execute_sql(url, "CREATE VIEW shop_view AS SELECT * FROM recommendations")
    engine = sa.create_engine(url)
    observed_states = set()
    stop_event = threading.Event()
    assert sa.inspect(engine).get_indexes("recommendations")[0]["column_names"] == ["customer_id"]

    def poll_view():
        query = "SELECT count(*), min(model_version), max(model_version) FROM shop_view"
        while not stop_event.wait(0.002):
            with engine.connect() as connection:
                observed_states.add(tuple(connection.exec_driver_sql(query).one()))

    with ThreadPoolExecutor() as executor:
        polling = executor.submit(poll_view)
        try:
            for version in range(2, 7):
                publish_to_database(copy_with_version(result, version), url)
        finally:
            stop_event.set()
    polling.result()
    engine.dispose()
    assert len(observed_states) > 1
    assert all(count == ROW_COUNT and low == high for count, low, high in observed_states)


def test_publish_upgrades_only_own_tables(result, url):
    execute_sql(url, "CREATE TABLE products AS SELECT 'rye' AS product_id")
    publish_to_database(result, url)
    execute_sql(
        url,
        "ALTER TABLE recommendations DROP COLUMN is_repeat",
        "CREATE VIEW shop_view AS SELECT customer_id FROM recommendations",
    )
    assert "is_repeat" not in list_for("C00000", url, "")[0]
    publish_to_database(result, url)
    assert list_for("C00000", url, "")[0]["is_repeat"] == 1
    assert [row["is_repeat"] for row in list_for("C00000", url, "", "discover")] == [0] * 10
    assert len(list_for("stranger", url, "", "discover")) == 10
    assert len(pd.read_sql("SELECT * FROM shop_view", url)) == ROW_COUNT
    assert pd.read_sql("SELECT * FROM products", url).product_id.tolist() == ["rye"]


def test_erase_overwrites_free_pages_in_sqlite(result, tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    for _ in range(2):
        publish_to_database(result, url)
    assert erase_from_database("C00123".__eq__, url)
    assert b"C00123" not in (tmp_path / "shop.db").read_bytes()


@pytest.fixture(scope="module")
def injection_history():
    products = pd.DataFrame(
        {
            "id": [FORMULA_ID, "007", "x"],
            "name": [INJECTION_NAME, "Rye", "Fallback table"],
            "link": ["https://shop.example/1", None, None],
        }
    )
    lines = [
        f"2024-01-0{day},+44 {day},{product},purchase,,,\n"
        for day in (1, 2)
        for product in (FORMULA_ID, "007")
    ]
    log = HEADER + "".join(lines) + "2024-01-03,NA,x,purchase,,,\n"
    settings = {"reasons": {"similar_to": "{product}"}, "input": EVERYONE_CONSENTS}
    return build_history(log, products, repeats="allow", **settings)


def test_database_stores_injection_text_verbatim(injection_history, url):
    publish_to_database(score_in_memory(BuyAgain(), injection_history), url, "recsys_")
    assert {row["product_id"] for row in list_for("+44 1", url)} == {FORMULA_ID, "007", "x"}
    assert (
        INJECTION_NAME in pd.read_sql("SELECT * FROM recsys_similar_products", url).reason.tolist()
    )


def test_csv_escapes_only_formulas(injection_history, tmp_path):
    result = score_in_memory(BuyAgain(), injection_history)
    write_list_files(result, tmp_path / "out.csv")
    write_csv(email_export.iter_email_chunks(result, injection_history), tmp_path / "mail.csv")
    assert (
        f"'{INJECTION_NAME}" in pd.read_csv(tmp_path / "out.similar-products.csv").reason.tolist()
    )
    with (tmp_path / "mail.csv").open(newline="") as file:
        rows = {row["customer_id"]: row for row in csv.DictReader(file)}
    assert set(rows) == {"+44 1", "+44 2", "NA"}
    product_fields = [
        [rows["+44 1"][f"product_{rank}_{field}"] for field in ("id", "name", "url")]
        for rank in (1, 2, 4)
    ]
    product_url = "https://shop.example/1?rec=recommendations.2.champion"
    assert product_fields == [
        ["007", "Rye", ""],
        [f"'{FORMULA_ID}", f"'{INJECTION_NAME}", product_url],
        ["", "", ""],
    ]
