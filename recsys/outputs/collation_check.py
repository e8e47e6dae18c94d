"""Reject lists whose distinct ids a table's collation treats as equal, like `aB3x` and `Ab3X`."""

from collections import defaultdict

import pandas as pd
import sqlalchemy as sa

from recsys.core.errors import DatabaseError
from recsys.outputs.database_schema import ID_COLUMNS
from recsys.scoring.tables.recommendation_set import RecommendationSet

_PROBE_VALUES = ["a", "A", "á"]


def check_ids_stay_distinct(
    connection: sa.Connection, tables: dict[str, sa.Table], recommendations: RecommendationSet
) -> None:
    """Raise DatabaseError if lookups in the filled `tables` would match another id's rows."""
    inexact_names: dict[str, list[str]] = defaultdict(list)  # table names by lookup column
    for name, table in tables.items():
        if table.c[0].name in ID_COLUMNS and not _has_exact_collation(connection, table.c[0]):
            inexact_names[table.c[0].name].append(name)
    for column_name, names in inexact_names.items():
        chunks = (chunk for name in names for chunk in recommendations.iter_chunks(name))
        ids = pd.concat(chunk[column_name].drop_duplicates().astype("str") for chunk in chunks)
        stored_ids = [sa.select(tables[name].c[0]) for name in names]
        if _count_distinct(connection, stored_ids) < ids.nunique():
            table_names = [tables[name].name for name in names]
            raise DatabaseError(
                f"the collation of {column_name} in {', '.join(table_names)} confuses ids that "
                "differ in case or accents, so nothing was published there. Give the column a "
                "binary collation, or drop the tables so that the next run creates them.",
                code="inexact_collation",
                tables=table_names,
            )


def _has_exact_collation(connection: sa.Connection, column: sa.ColumnElement[str]) -> bool:
    """Return True if the collation of `column` is case- and accent-sensitive.

    In a UNION, the column's collation also applies to the probe literals.
    """
    literals = (sa.select(sa.literal_column(f"'{value}'", sa.String)) for value in _PROBE_VALUES)
    selects = [sa.select(column).where(sa.false()), *literals]
    return _count_distinct(connection, selects) == len(_PROBE_VALUES)


def _count_distinct(connection: sa.Connection, selects: list[sa.Select[str]]) -> int:
    values = sa.union_all(*selects).subquery()
    return connection.scalar(sa.select(sa.func.count(values.c[0].distinct()))) or 0
