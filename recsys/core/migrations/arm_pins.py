"""Recover the aliases that earlier releases hashed to assign customers to arms."""

import sqlite3
from contextlib import closing
from pathlib import Path

from recsys.core.identifiers import canonicalize_id


def read_hashed_aliases(lists_file: Path) -> list[str]:
    """Return the ids in `lists_file` that an earlier release hashed in a non-canonical form."""
    if not lists_file.exists():
        return []
    try:
        with closing(
            sqlite3.connect(f"{lists_file.resolve().as_uri()}?mode=ro", uri=True)
        ) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            if "customer_keys" in tables:  # this release published the lists
                return []
            table = "spellings" if "spellings" in tables else "recommendations"  # as in format 1
            rows = connection.execute(f"SELECT DISTINCT customer_id FROM {table}")
            return [alias for (alias,) in rows if alias != canonicalize_id(alias)]
    except sqlite3.DatabaseError:  # corrupt or empty; the next publication recreates it
        return []
