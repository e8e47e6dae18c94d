"""Compare ids exactly in SQL, on servers that by default ignore case or accents."""

from collections.abc import Collection

import sqlalchemy as sa

from recsys.core.io.database import MYSQL_DIALECTS


def get_binary_collation(dialect: sa.Dialect) -> str | None:
    """Return the server's binary collation, or None if its default already compares exactly."""
    if dialect.name not in MYSQL_DIALECTS:
        return "Latin1_General_100_BIN2" if dialect.name == "mssql" else None
    if getattr(dialect, "is_mariadb", False):
        return "utf8mb4_nopad_bin"
    if (dialect.server_version_info or ()) >= (8, 0, 17):
        return "utf8mb4_0900_bin"
    return "utf8mb4_bin"  # ignores trailing spaces, but older servers have no NO PAD collation


def apply_binary_collation(
    column: sa.ColumnElement[str], dialect: sa.Dialect
) -> sa.ColumnElement[str]:
    """Cast `column` to text that compares exactly, regardless of its declared collation."""
    collation = get_binary_collation(dialect)
    return sa.cast(column, sa.Unicode()).collate(collation) if collation else column


def build_id_filter(
    column: sa.ColumnElement[str], ids: Collection[str], dialect: sa.Dialect
) -> sa.ColumnElement[bool]:
    """Build `column IN ids`: an inexact test that can use the index, AND an exact test."""
    if not (collation := get_binary_collation(dialect)):
        return column.in_(ids)
    values: list[sa.ColumnElement[str]] = [sa.literal(id_, sa.Unicode()) for id_ in ids]
    if dialect.name in MYSQL_DIALECTS and not all(map(str.isascii, ids)):
        # Without this, MySQL rejects a character that the column's charset lacks.
        values = [value.collate(collation) for value in values]
    # Collating only the values is not enough: MySQL 8 still returns the inexact matches.
    return column.in_(values) & apply_binary_collation(column, dialect).in_(values)
