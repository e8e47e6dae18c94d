"""The SQL source, on SQLite and on a real PostgreSQL and MariaDB."""

import uuid
from datetime import date

import pytest
import sqlalchemy as sa

from recsys.core.errors import DatabaseError
from recsys.core.settings.schema import Settings
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.readers import sql
from support.native_rows import (
    parse_event_tables,
    select_events,
)

QUERY = "SELECT *, CAST(id AS DECIMAL) AS serial FROM sales WHERE sku NOT LIKE '%:x' -- a remark"


def begin_transaction(url):
    return sa.create_engine(url, poolclass=sa.NullPool).begin()


@pytest.fixture
def sales_url(url):
    """The URL of a database with an empty table `sales`."""
    created_at = "`Created At`" if url.startswith("mysql") else '"Created At"'
    with begin_transaction(url) as connection:
        connection.exec_driver_sql(
            f"CREATE TABLE sales (id INT, {created_at} TIMESTAMP, user_id INT, sku TEXT, price NUMERIC(9, 3))"
        )
    return url


def insert_sales(url, *rows):
    with begin_transaction(url) as connection:
        for number, day in rows:
            connection.exec_driver_sql(
                f"INSERT INTO sales VALUES ({number}, '{day} 10:00:00', 7, '00{number}', 1.234)"
            )


def read_query(url, query="SELECT * FROM sales", cursor=None, start_cursor=None):
    """Return the native events of `query` from `start_cursor` on, and the next cursor."""
    settings = Settings(input={"sql": {"url": url, "query": query, "cursor": cursor}})
    reader = sql.QueryReader(
        settings.input.sql, HeaderMatcher("events", settings.input), start_cursor
    )
    tables = list(reader.read())  # ends the transaction, even if parsing fails
    return parse_event_tables(tables, settings), reader.next_cursor


@pytest.mark.parametrize("cursor", [None, "id", "serial"])
def test_read_resumes_from_cursor(sales_url, cursor):
    insert_sales(sales_url, (1, "2024-01-01"), (2, "2024-01-10"))
    events, start_cursor = read_query(sales_url, QUERY, cursor)
    assert select_events(events, "product_id", "price") == [("001", 1.234), ("002", 1.234)]
    insert_sales(sales_url, (3, "2024-01-09"), (4, "2024-01-11"))  # the first arrives late
    events, _ = read_query(sales_url, QUERY, cursor, start_cursor)
    assert select_events(events, "product_id") == [("002",), ("003",), ("004",)]


@pytest.mark.parametrize(
    ("url", "cursor"),
    [("sqlite", "id"), ("postgres", None), ("mariadb", "serial")],
    indirect=["url"],
)
def test_ingest_resumes_from_cursor(shop, sales_url, cursor):
    shop.configure(input={"sql": {"url": sales_url, "query": QUERY, "cursor": cursor}})
    insert_sales(sales_url, (1, "2024-01-01"), (2, "2024-01-10"))
    assert shop.ingest().counts["events"].stored == 2
    insert_sales(sales_url, (3, "2024-01-09"), (4, "2024-01-11"))  # the first arrives late
    counts = shop.ingest().counts["events"]
    assert (counts.read, counts.stored) == (3, 2)
    assert shop.read_events().product_id.tolist() == ["001", "003", "002", "004"]
    assert set(shop.read_events().price) == {1.234}


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_id_cursor_keeps_second_line(shop, sales_url):
    query = "SELECT id AS seq, \"Created At\", user_id, 'rye' AS sku, 1 AS order_id FROM sales"
    shop.configure(input={"sql": {"url": sales_url, "query": query, "cursor": "seq"}})
    for number in (1, 2, 3):
        insert_sales(sales_url, (number, "2024-01-01"))
        shop.ingest()
    assert len(shop.read_events()) == 3


def test_ingest_rereads_withdrawn_rows(shop, sales_url):
    shop.configure(input={"sql": {"url": sales_url, "query": "SELECT * FROM sales"}})
    for number, day in enumerate(["01", "10", "20"], 1):
        insert_sales(
            sales_url, (number, f"2024-01-{day}"), (number + 3, f"2024-01-{int(day) + 5:02}")
        )
        shop.ingest()
    shop.withdraw(2)
    assert len(shop.read_events()) == 5
    assert shop.ingest().counts["events"].stored == 1


@pytest.mark.parametrize(
    "url_template", ["nonsense:secret", "postgresql+psycopg://shop:secret@/none?host={directory}"]
)
def test_ingest_error_hides_password(shop, tmp_path, url_template):
    url = url_template.format(directory=tmp_path)  # the directory has no server socket
    with pytest.raises(DatabaseError) as caught:
        shop.configure(input={"sql": {"url": url, "query": "SELECT 1"}}).ingest()
    assert caught.value.path == "input.sql"
    assert "secret" not in str(caught.value)


def test_read_error_detail_quotes_value(sales_url):
    insert_sales(sales_url, (1, "2024-01-01"))
    failing_expression = {
        "sqlite": "json_extract('{}', 'x' || sku)",
        "postgresql": "CAST('x' || sku AS INT)",
        "mysql": "ExtractValue('<a/>', CONCAT('/a[', '$x001'))",
    }[sa.make_url(sales_url).get_backend_name()]
    with pytest.raises(DatabaseError) as caught:
        read_query(sales_url, f"SELECT *, {failing_expression} AS extra FROM sales")
    assert "x001" in caught.value.detail and "x001" not in str(caught.value)


def test_read_mysql_special_values(mariadb):
    rows = [("2024-01-02", f"C{number}", "🥐") for number in range(200)]
    with begin_transaction(mariadb) as connection:
        connection.exec_driver_sql("SET sql_mode = ''")
        connection.exec_driver_sql(
            "CREATE TABLE sales (created_at DATETIME, user_id TEXT, sku TEXT)"
        )
        connection.exec_driver_sql(
            "INSERT INTO sales VALUES (%s, %s, %s)", [*rows, ("0000-00-00", "ann", "rye")]
        )
    url = mariadb.replace("+pymysql", "") + "?charset=utf8"
    events, _ = read_query(url)
    assert select_events(events[:200], "product_id") == [("🥐",)] * 200
    assert events["timestamp"][200:].to_pylist() == [None]


def test_read_binary_ids(url):
    # The first id is also valid UTF-8, and the last is text with a UUID's byte length.
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127), "customer-0000001"]
    columns = [sa.Column("time", sa.Date), sa.Column("user_id", sa.LargeBinary)]
    sales = sa.Table("sales", sa.MetaData(), *columns, sa.Column("sku", sa.Text))
    with begin_transaction(url) as connection:
        sales.create(connection)
        for day, id_bytes in enumerate([ids[0].bytes, ids[1].bytes, ids[2].encode()], 1):
            connection.execute(sales.insert().values((date(2024, 1, day), id_bytes, "rye")))
    events, _ = read_query(url)
    assert events["customer_id"].to_pylist() == list(map(str, ids))
