"""Database URLs, and the conversion of SQLite's errors."""

import pytest

from recsys.core.errors import DatabaseError, TransientError
from recsys.core.io.database import open_transaction, resolve_database_url


def test_source_url_accepts_any_backend():
    with pytest.raises(DatabaseError) as raised:
        resolve_database_url("oracle://")
    assert raised.value.code == "missing_driver"
    assert raised.value.values["package"] in ("cx_oracle", "oracledb")


@pytest.mark.parametrize("password", ["a@secret", "a@secret/b", "a@secret?b", "a@b:secret"])
def test_url_rejects_unescaped_password(password):
    with pytest.raises(DatabaseError) as raised:
        resolve_database_url(f"mysql://shop:{password}@127.0.0.1/shop")
    assert raised.value.code == "unescaped_password"
    assert "secret" not in str(raised.value)


def test_locked_database_is_transient(tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db?timeout=0"
    with open_transaction(url) as writer:
        writer.exec_driver_sql("BEGIN EXCLUSIVE")
        with pytest.raises(TransientError) as raised, open_transaction(url) as connection:
            connection.exec_driver_sql("CREATE TABLE orders (id)")
    assert raised.value.code == "lock_conflict"
    assert raised.value.values == {"driver_code": "SQLITE_BUSY"}


def test_missing_table_is_not_transient():
    with pytest.raises(DatabaseError) as raised, open_transaction("sqlite://") as connection:
        connection.exec_driver_sql("SELECT * FROM blocked_items")
    assert (type(raised.value), raised.value.code) == (DatabaseError, "statement_failed")
    assert "blocked_items" in str(raised.value)


def test_quoted_value_is_only_in_detail():
    with pytest.raises(DatabaseError) as raised, open_transaction("sqlite://") as connection:
        connection.exec_driver_sql("SELECT json_extract('{}', 'secret')")
    assert "secret" not in str(raised.value)
    assert "secret" in raised.value.detail
