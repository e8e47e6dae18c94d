"""The current price of each product, for list filters and the products table."""

from datetime import date

import pandas as pd

from recsys.core import columns as c
from recsys.core.cache import cached
from recsys.data.history import History


@cached
def compute_current_prices(history: History) -> pd.Series:
    """Return the products file's prices or, if it has none, the median of recent sales."""
    if c.PRICE in history.catalogue.frame:
        return _get_catalogue_prices(history.catalogue.frame, history.effective_date)
    paid = history.latest_sales.astype({"price": float}).groupby("product").price
    median = paid.quantile(0.5, interpolation="higher")  # an actual price, not a midpoint
    return median.round(2).reindex(range(history.shape[1]))


def _get_catalogue_prices(catalogue: pd.DataFrame, day: date) -> pd.Series:
    """Return the prices on `day`, using the regular price outside a sale price's dates."""
    if c.REGULAR_PRICE not in catalogue:
        return catalogue[c.PRICE]
    dates = catalogue.reindex(columns=[c.SALE_PRICE_START, c.SALE_PRICE_END])
    starts, ends = (column.astype("str").str[:10] for _, column in dates.items())
    regular_prices = pd.to_numeric(catalogue[c.REGULAR_PRICE], errors="coerce")
    return catalogue[c.PRICE].mask((starts > str(day)) | (ends < str(day)), regular_prices)
