"""Ids stay exact in each database, including tables that the first release created."""

from contextlib import contextmanager
from datetime import date

import pandas as pd
import pytest
import sqlalchemy as sa

from recsys.core.columns import OUTPUT_TABLES, TRACING_COLUMNS
from recsys.core.errors import DatabaseError, TransientError
from recsys.core.io.collations import build_id_filter
from recsys.core.io.database import open_transaction
from recsys.core.logs import warn_once
from recsys.lookup import list_for
from recsys.outputs.database import erase_from_database, publish_to_database
from recsys.scoring.tables.recommendation_set import RecommendationSet
from support.services import run_pgbouncer

SIMILAR_IDS = ["aB3x", "Ab3X", "rene", "rené", "strasse", "straße"]
UNUSUAL_IDS = ["🥐", "🥖", "Жан", "x" * 699 + "a", "x" * 699 + "b"]
# MariaDB's error codes.
ACCESS_DENIED = 1045
NO_SUCH_TABLE = 1146
DATA_TOO_LONG = 1406


def build_lists(customers, without_list=(), **column_values):
    """Build lists with one product, whose id is the customer's, and "rye" as the fallback."""
    row = {"rank": 1, "score": 0.1, "reason": "good", "reason_code": "popular"}
    row |= {"as_of": "2024-01-01", "model_version": 1, "is_repeat": 0} | column_values
    row |= dict.fromkeys(TRACING_COLUMNS, "a")
    tables = {
        "recommendations": pd.DataFrame({"customer_id": customers, "product_id": customers} | row),
        "fallback": pd.DataFrame({"product_id": ["rye"]} | row),
        "no_list": pd.DataFrame({"customer_id": list(without_list)} | row),
    }
    return RecommendationSet(date(2024, 1, 1), 1, tables, {})


def read_products(url, *customers):
    return [row["product_id"] for customer in customers for row in list_for(customer, url, "")]


def execute_sql(url, *statements):
    """Return the first column of the last statement's rows."""
    with open_transaction(url) as connection:
        for statement in statements:
            result = connection.execute(sa.text(statement))
        return result.scalars().all() if result.returns_rows else None


def publish_with_default_types(url, recommendations, table_options):
    """Create and fill the tables as the first release did."""
    types = {"rank": "INT", "model_version": "INT", "score": "DOUBLE", "reason": "TEXT"}
    with open_transaction(url) as connection:
        for name in list(OUTPUT_TABLES)[:7]:
            columns = [
                column
                for column in OUTPUT_TABLES[name]
                if column not in ("is_repeat", *TRACING_COLUMNS)
            ]
            clauses = [f"`{column}` {types.get(column, 'VARCHAR(255)')}" for column in columns]
            clauses.append(f"INDEX {name}_by_{columns[0]} (`{columns[0]}`)")
            connection.exec_driver_sql(
                f"CREATE TABLE {name} ({', '.join(clauses)}) {table_options}"
            )
            if name in recommendations.shop_tables:
                rows = recommendations.shop_tables[name][columns]
                rows.to_sql(name, connection, if_exists="append", index=False)


@contextmanager
def create_account(url, privileges):
    execute_sql(url, "CREATE USER writer IDENTIFIED BY 'p@ss'", f"GRANT {privileges} TO writer")
    try:
        yield url.replace("root@", "writer:p%40ss@")
    finally:
        execute_sql(url, "DROP USER writer")


@pytest.fixture
def warning_log(caplog):
    warn_once.cache_clear()
    return caplog


def test_similar_ids_stay_distinct(url):
    ids = [*SIMILAR_IDS, *UNUSUAL_IDS, "ann"]
    publish_to_database(build_lists([*ids, "ann "], without_list=["bob"], reason="🥐"), url)
    assert read_products(url, *ids) == ids
    assert read_products(url, "AB3X", "bob", "BOB") == ["rye", "rye"]
    reasons = execute_sql(url, "SELECT reason FROM recommendations WHERE customer_id = 'ann'")
    assert reasons == ["🥐"]
    assert erase_from_database({"aB3x", "rené", "🥐", "ann "}.__contains__, url) == 4
    remaining_ids = ["Ab3X", "rene", "🥖", "ann"]
    assert read_products(url, "aB3x", *remaining_ids) == ["rye", *remaining_ids]


def test_nan_score_is_null(url):
    longest_prefix = "p" * 30
    publish_to_database(build_lists(["ann"], score=float("nan")), url, longest_prefix)
    assert list_for("ann", url, longest_prefix)[0]["score"] is None


@pytest.mark.parametrize("charset", ["utf8mb4", "utf8mb3", "latin1"])
def test_case_insensitive_tables_match_exactly(mariadb, charset):
    lists = build_lists(SIMILAR_IDS, without_list=["bob"])
    publish_with_default_types(mariadb, lists, f"CHARSET {charset}")
    assert read_products(mariadb, *SIMILAR_IDS) == SIMILAR_IDS
    assert read_products(mariadb, "AB3X", "🥐", "bob", "BOB") == ["rye"] * 3
    for customer_id in ("Ab3X", "rené"):
        assert erase_from_database(customer_id.__eq__, mariadb) == 1
    assert read_products(mariadb, *SIMILAR_IDS[:4]) == ["aB3x", "rye", "rene", "rye"]


@pytest.mark.parametrize(("table_options", "customer"), [(None, "🥐"), ("CHARSET latin1", "C7")])
def test_lookup_uses_index(mariadb, table_options, customer):
    lists = build_lists([f"C{number}" for number in range(500)])
    if table_options:
        publish_with_default_types(mariadb, lists, table_options)
    else:
        publish_to_database(lists, mariadb)
    with open_transaction(mariadb) as connection:
        condition = build_id_filter(
            sa.column("customer_id"), [customer, customer + " "], connection.dialect
        )
        where = condition.compile(connection, compile_kwargs={"literal_binds": True})
        connection.exec_driver_sql("FLUSH STATUS")
        connection.exec_driver_sql(f"SELECT * FROM recommendations WHERE {where}")
        status = connection.exec_driver_sql("SHOW STATUS LIKE 'Handler_read_rnd_next'").one()
    assert int(status.Value) < 500


@pytest.mark.parametrize("table_options", ["CHARSET utf8mb4", "CHARSET latin1 ENGINE MyISAM"])
def test_conversion_preserves_database_objects(mariadb, table_options, warning_log):
    publish_with_default_types(mariadb, build_lists(SIMILAR_IDS), table_options)
    execute_sql(
        mariadb,
        "CREATE TABLE goods AS SELECT CAST('aB3x' AS CHAR(9)) AS sku",
        "CREATE VIEW shop_view AS SELECT r.* FROM recommendations r JOIN goods ON sku = product_id",
    )
    with create_account(mariadb, "SELECT ON recommendations") as reader_url:
        with pytest.raises(DatabaseError) as raised:
            publish_to_database(build_lists(["x" * 701]), mariadb)
        assert raised.value.values == {"driver_code": DATA_TOO_LONG}
        assert execute_sql(reader_url, "SELECT product_id FROM recommendations") == SIMILAR_IDS
    assert execute_sql(mariadb, "SELECT customer_id FROM shop_view") == ["aB3x"]
    with create_account(mariadb, "SELECT, INSERT, DELETE ON shop.*") as writer_url:
        publish_to_database(build_lists(UNUSUAL_IDS, reason="🥐"), writer_url)
    assert read_products(mariadb, *UNUSUAL_IDS) == UNUSUAL_IDS
    assert not warning_log.text  # the writer had nothing left to alter


def test_writer_without_alter_privilege_logs_statements(mariadb, warning_log):
    publish_with_default_types(mariadb, build_lists(["ann"]), "")
    with create_account(mariadb, "SELECT, INSERT, DELETE ON shop.*") as writer_url:
        publish_to_database(build_lists(["aB3x"]), writer_url)
        for lists in (build_lists(SIMILAR_IDS), build_lists(["bob"], without_list=["BOB"])):
            with pytest.raises(DatabaseError) as raised:
                publish_to_database(lists, writer_url)
            assert raised.value.code == "inexact_collation"
    assert read_products(mariadb, "aB3x", "Ab3X") == ["aB3x", "rye"]
    scripts = [message.partition("can run: ")[2] for message in warning_log.messages]
    execute_sql(mariadb, *(statement for script in scripts for statement in script.split("; ")))
    publish_to_database(build_lists(SIMILAR_IDS), mariadb)
    assert execute_sql(mariadb, "SELECT 1 FROM recommendations WHERE customer_id = 'aB3x'") == [1]


def test_open_reader_postpones_only_conversion(mariadb, warning_log):
    publish_with_default_types(mariadb, build_lists(["ann"]), "")
    with open_transaction(mariadb) as reader:
        reader.exec_driver_sql("SELECT * FROM recommendations")
        publish_to_database(build_lists(["bob"]), mariadb)
    assert "Lock wait timeout" in warning_log.text
    assert read_products(mariadb, "ann", "bob") == ["rye", "bob"]


def get_primary_keys(url):
    with open_transaction(url) as connection:
        constraints = sa.inspect(connection).get_multi_pk_constraint().values()
    return [constraint["constrained_columns"] for constraint in constraints]


def test_tables_have_primary_keys(url):
    publish_to_database(build_lists(["ann"]), url)
    assert get_primary_keys(url) == [["row_id"]] * len(OUTPUT_TABLES)


def test_mariadb_tables_gain_primary_keys(mariadb):
    publish_with_default_types(mariadb, build_lists(["ann", "bob"]), "")
    publish_to_database(build_lists(["ann"]), mariadb)
    assert get_primary_keys(mariadb) == [["row_id"]] * len(OUTPUT_TABLES)


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("operation", ["publish", "erase"])
def test_replicated_keyless_tables_are_writable(url, operation):
    publish_to_database(build_lists(["ann", "bob"]), url)
    execute_sql(url, *(f"ALTER TABLE {name} DROP row_id" for name in OUTPUT_TABLES))
    execute_sql(url, "CREATE PUBLICATION replica FOR ALL TABLES")
    try:
        if operation == "publish":
            publish_to_database(build_lists(["bob"]), url)
        else:
            erase_from_database("ann".__eq__, url)
    finally:
        execute_sql(url, "DROP PUBLICATION replica")
    assert read_products(url, "ann", "bob") == ["rye", "bob"]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_publish_through_transaction_pooler(url):
    parsed_url = sa.make_url(url)
    with run_pgbouncer(parsed_url.port) as port:
        pooled_url = str(parsed_url.set(port=port))
        for customer in ("ann", "bob", "cy"):
            publish_to_database(build_lists([customer]), pooled_url)
        assert read_products(pooled_url, "bob", "cy") == ["rye", "cy"]


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_case_insensitive_column_is_rejected(url):
    column_type = "TEXT COLLATE NOCASE"
    if url.startswith("postgres"):
        execute_sql(url, "CREATE EXTENSION citext")
        column_type = "CITEXT"
    columns = f"customer_id {column_type}, as_of TEXT, model_version INT"
    execute_sql(url, f"CREATE TABLE recommendations ({columns})")
    publish_to_database(build_lists(["ann"]), url)
    with pytest.raises(DatabaseError, match="customer_id in recommendations confuses ids"):
        publish_to_database(build_lists(SIMILAR_IDS), url)
    assert execute_sql(url, "SELECT customer_id FROM recommendations") == ["ann"]


def test_non_strict_connection_preserves_data(mariadb):
    url = f"{mariadb}?charset=latin1&autocommit=true&init_command=SET sql_mode='', default_storage_engine=MyISAM"
    publish_to_database(build_lists(UNUSUAL_IDS), url)
    with pytest.raises(DatabaseError) as raised:
        publish_to_database(build_lists(["ann", "x" * 701]), url)
    assert raised.value.values == {"driver_code": DATA_TOO_LONG}
    assert "customer_id" in str(raised.value)
    assert read_products(url, *UNUSUAL_IDS) == UNUSUAL_IDS


def test_postgres_latin1_rejects_unencodable_ids(postgres):
    engine = sa.create_engine(postgres, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(
            "CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
        )
    url = postgres.replace("postgresql+psycopg", "postgres").removesuffix("postgres") + "latin"
    publish_to_database(build_lists(SIMILAR_IDS), url)
    with pytest.raises(DatabaseError) as raised:
        publish_to_database(build_lists(UNUSUAL_IDS), url)
    assert raised.value.values == {"driver_code": "22P05"}  # untranslatable_character
    assert "0xf0" in raised.value.detail and "0xf0" not in str(raised.value)
    assert read_products(url, *SIMILAR_IDS) == SIMILAR_IDS


@pytest.mark.parametrize("scheme", ["mysql", "mariadb", "mariadb+pymysql"])
def test_each_scheme_reaches_mariadb(mariadb, scheme):
    url, ids = mariadb.replace("mysql+pymysql", scheme), SIMILAR_IDS + UNUSUAL_IDS
    publish_to_database(build_lists(ids), url)
    assert read_products(url, *ids) == ids


def test_mariadb_errors_name_cause_without_password(mariadb):
    wrong_password = mariadb.replace("root@", "root:secret@")
    for url, error_class, values, cause in [
        (wrong_password, TransientError, {"driver_code": ACCESS_DENIED}, "Access denied"),
        (wrong_password + "?sslmode=require", DatabaseError, {"options": ["sslmode"]}, "sslmode"),
        (mariadb, DatabaseError, {"driver_code": NO_SUCH_TABLE}, "doesn't exist"),
    ]:
        with pytest.raises(DatabaseError) as raised:
            list_for("ann", url)
        assert (type(raised.value), raised.value.values) == (error_class, values)
        assert cause in str(raised.value)  # the driver's text is passed on
        assert "secret" not in f"{raised.value} {raised.value.detail}"
