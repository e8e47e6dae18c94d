"""Convert the list tables that the first release created on MySQL, MariaDB or SQL Server.

It used the server's default text type, collation and engine. With those, ids that differ in case or
accents compare equal, some characters cannot be stored, and there may be no transactions.
"""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn, CreateIndex, DropIndex

from recsys.core.columns import REASON


def has_inexact_ids(
    connection: sa.Connection, table_name: str, id_columns: Collection[str], collation: str | None
) -> bool:
    """Return True if the table needs `build_conversion_sql`.

    `collation` is the server's exact collation, or None if its default one is exact.
    """
    inspector = sa.inspect(connection)
    if not collation or not inspector.has_table(table_name):
        return False
    if connection.dialect.name == "mssql":
        return any(
            column["name"] in id_columns and not isinstance(column["type"], sa.Unicode)
            for column in inspector.get_columns(table_name)
        )
    quoted_name = connection.dialect.identifier_preparer.quote(table_name)
    columns = connection.exec_driver_sql(f"SHOW FULL COLUMNS FROM {quoted_name}").all()
    if any(column.Field in id_columns and column.Collation != collation for column in columns):
        return True
    return "InnoDB" not in inspector.get_table_options(table_name).values()


def build_conversion_sql(
    table: sa.Table, id_columns: Collection[str], dialect: sa.Dialect
) -> list[str]:
    """Return the statements that give the stored table the text types that `table` declares."""
    alter = f"ALTER TABLE {dialect.identifier_preparer.format_table(table)}"
    if dialect.name != "mssql":
        changes = ", ".join(
            f"MODIFY {CreateColumn(column).compile(dialect=dialect)}"
            for column in table.c
            if column.name in (*id_columns, REASON)
        )
        return [f"{alter} {changes}, ENGINE=InnoDB, ROW_FORMAT=DYNAMIC"]
    # The default collation stays: SQL Server rejects the shop's joins across two collations.
    [index] = table.indexes
    return [
        str(DropIndex(index).compile(dialect=dialect)).strip(),
        *(
            f"{alter} ALTER COLUMN {column.name} NVARCHAR({column.type.length}) NULL"
            for column in table.c
            if column.name in id_columns and isinstance(column.type, sa.String)
        ),
        str(CreateIndex(index).compile(dialect=dialect)),
    ]
