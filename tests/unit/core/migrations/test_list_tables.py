"""The conversion for SQL Server. The integration tier runs that for MariaDB on a real server."""

from sqlalchemy.dialects import mssql

from recsys.core.columns import OUTPUT_TABLES
from recsys.core.migrations.list_tables import build_conversion_sql
from recsys.outputs.database_schema import ID_COLUMNS, build_list_table


def test_sql_server_conversion_recreates_index():
    dialect = mssql.dialect()
    table = build_list_table("no_list", OUTPUT_TABLES["no_list"], dialect)
    assert build_conversion_sql(table, ID_COLUMNS, dialect) == [
        "DROP INDEX no_list_by_customer_id ON no_list",
        "ALTER TABLE no_list ALTER COLUMN customer_id NVARCHAR(700) NULL",
        "CREATE INDEX no_list_by_customer_id ON no_list (customer_id)",
    ]
