"""Whether a customer may be sent marketing."""

from enum import IntEnum

import numpy as np
import pandas as pd

from recsys.core.arrays import IntArray
from recsys.core.columns import NO_MARKETING

UNKNOWN_CONSENT_HINT = (
    'Map the column as consent = "..." under [input.customer_columns], or as accepts_marketing '
    "under [input.columns]. If everyone consents, set everyone_consents = true under [input]."
)


class ConsentStatus(IntEnum):
    UNKNOWN = 0
    GRANTED = 1
    REFUSED = 2


def resolve_consent(
    attributes: pd.DataFrame, rows: IntArray, logged_statuses: IntArray
) -> IntArray:
    """Return the ConsentStatus of the customers at `rows` of the customers file's `attributes`.

    If the file has a consent column, only it can grant consent; `logged_statuses` can only refuse.
    """
    if NO_MARKETING not in attributes:
        return logged_statuses
    refusals = attributes[NO_MARKETING].to_numpy()[rows]
    is_refused = (refusals == 1) | (logged_statuses == ConsentStatus.REFUSED)
    statuses = [ConsentStatus.REFUSED, ConsentStatus.GRANTED]
    return np.select([is_refused, refusals == 0], statuses, ConsentStatus.UNKNOWN)
