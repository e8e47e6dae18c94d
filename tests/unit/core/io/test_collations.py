"""Exact comparison of ids on the servers that the integration tier does not run."""

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, mysql
from sqlalchemy.schema import CreateTable

from recsys.core.columns import OUTPUT_TABLES
from recsys.core.io.collations import build_id_filter, get_binary_collation
from recsys.outputs.database_schema import build_list_table

SQL_SERVER_COLLATION = "COLLATE Latin1_General_100_BIN2"


@pytest.mark.parametrize(
    ("version", "expected"), [((8, 0, 17), "utf8mb4_0900_bin"), ((5, 7, 44), "utf8mb4_bin")]
)
def test_mysql_collation_follows_server_version(version, expected):
    dialect = mysql.dialect()
    dialect.server_version_info = version
    assert get_binary_collation(dialect) == expected


def test_sql_server_id_column_is_binary():
    dialect = mssql.dialect()
    statement = CreateTable(build_list_table("no_list", OUTPUT_TABLES["no_list"], dialect))
    sql = str(statement.compile(dialect=dialect))
    assert f"customer_id NVARCHAR(700) {SQL_SERVER_COLLATION}" in sql


def test_sql_server_id_filter_is_binary():
    dialect = mssql.dialect()
    condition = build_id_filter(sa.column("id"), ["Ж"], dialect)
    sql = str(condition.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    assert sql == f"id IN (N'Ж') AND (CAST(id AS NVARCHAR(max)) {SQL_SERVER_COLLATION}) IN (N'Ж')"
