"""A row validator for tests whose subject is not validation."""

import pandas as pd

from recsys.core import columns as c
from recsys.data.store.schema import ROW_ERROR

_KINDS_WITHOUT_PRODUCT = ["login", "search", "browse", "return"]


def is_trivially_valid(table, rows):
    """Return True only if no readable row of `rows` can fail the built-in suite of `table`."""
    rows = rows.filter(rows[ROW_ERROR].is_null())
    if table != "events":
        required = [c.KEY_COLUMNS[table], *[c.STOCK] * (table == "stock")]
        return set(required) <= set(rows.column_names) and bool(
            rows.select(required).to_pandas().notna().all(axis=None)
        )
    names = [c.TIMESTAMP, c.EVENT, c.PRODUCT_ID, c.QUANTITY, c.PRICE, c.RATING]
    events = rows.select(names).to_pandas()
    now = pd.Timestamp.now("UTC").tz_localize(None)
    is_valid = (
        events.timestamp.between(now - pd.Timedelta(days=14_000), now)
        & events.event.isin(c.STORED_KINDS)
        & (events.product_id.notna() | events.event.isin(_KINDS_WITHOUT_PRODUCT))
        & ~((events.quantity < 0) | (events.price < 0))
        & (events.rating.notna() | (events.event != "rating"))
    )
    return bool(is_valid.all())


class LazySuiteValidator:
    """Gives the results of SuiteValidator, but runs the suites only on parts that may fail them."""

    def __init__(self, workspace):
        self._workspace = workspace

    def __call__(self, table, rows):
        if not self._workspace.expectations_directory.exists() and is_trivially_valid(table, rows):
            return rows
        from recsys.data.validation.input_rows import SuiteValidator  # slow to import

        return SuiteValidator(self._workspace, write_data_docs=False)(table, rows)
