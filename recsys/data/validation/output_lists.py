"""Validate recommendation lists before they are published."""

from collections.abc import Iterable

import pandas as pd

from recsys.core import columns as c
from recsys.core.errors import RecsysError
from recsys.core.workspace.paths import Workspace
from recsys.data.validation.errors import CriticalExpectationError
from recsys.data.validation.suites import SuiteRunner


def validate_output_lists(
    chunks: Iterable[pd.DataFrame], workspace: Workspace, top_k: int, is_live: bool = True
) -> None:
    """Raise RecsysError if the lists fail their suite. A customer's rows must be in one chunk."""
    suite = SuiteRunner("lists", workspace, is_live)
    try:
        for lists in filter(len, chunks):
            failures = suite.validate_rows(
                lists.assign(pair=_compute_pair_keys(lists)), top_k=top_k
            )
            if len(failures):
                raise CriticalExpectationError(failures.iloc[0], code="critical_expectation")
    except CriticalExpectationError as failure:
        raise RecsysError(
            f"The new lists failed a check and were not published: {failure}.",
            code="invalid_lists",
            failure=str(failure),
        ) from None


def _compute_pair_keys(lists: pd.DataFrame) -> pd.Series:
    """Return an integer key for each distinct pair of a list and a product."""
    pair_keys = pd.Series(0, lists.index)
    for name in lists.filter([c.CUSTOMER_ID, c.FOR_VALUE, c.PRODUCT_ID]):
        categorical = lists[name].astype("category").cat
        pair_keys = pair_keys * len(categorical.categories) + categorical.codes
    return pair_keys
