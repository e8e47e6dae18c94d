"""A shop's events, products and customers in the native layout. Runs on Python 3.11."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Tables:
    events: pd.DataFrame  # timestamp, customer_id, product_id, event[, quantity, price, order_id]
    products: pd.DataFrame | None = None
    customers: pd.DataFrame | None = None


def filter_tables_before(tables: Tables, cutoff: pd.Timestamp) -> Tables:
    """Return the events before `cutoff`, and the products and customers that they refer to."""
    past_events = tables.events[tables.events.timestamp < cutoff]

    def filter_referenced(table: pd.DataFrame | None, id_column: str) -> pd.DataFrame | None:
        return (
            None if table is None else table[table[id_column].isin(past_events[id_column].unique())]
        )

    return Tables(
        past_events,
        filter_referenced(tables.products, "product_id"),
        filter_referenced(tables.customers, "customer_id"),
    )


def write_tables(tables: Tables, directory: Path) -> dict[str, Path]:
    """Write each table that is not None as CSV, and return the paths by table name."""
    paths = {}
    for name in ("events", "products", "customers"):
        if (table := getattr(tables, name)) is not None:
            paths[name] = directory / f"{name}.csv"
            table.to_csv(paths[name], index=False)
    return paths
