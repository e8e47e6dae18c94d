"""Eligibility statuses, and the columns from which `recsys explain` reads them."""

from enum import IntEnum

from recsys.core.columns import MAIN_LIST
from recsys.core.settings.lists import ListKey

# The fields of `ScoredList` that are stored for `recsys explain`.
EXPLANATION_FIELDS = (
    "products",
    "features",
    "effects",
    "considered",
    "considered_scores",
    "verdicts",
    "sources",
)


class EligibilityStatus(IntEnum):
    """The outcome of the rules for a product. The values are stored in explanations."""

    OUTRANKED = 0
    LISTED = 1
    LISTED_IN_RESERVED_SLOT = 2
    OUT_OF_STOCK = 3
    INACTIVE = 4
    BLOCKLISTED = 5
    RESTRICTED = 6
    ALREADY_PURCHASED = 7
    DUPLICATE_VARIANT = 8
    CATEGORY_CAP_REACHED = 9
    NOT_FOR_SALE = 10
    UNKNOWN_CATEGORY = 11
    FILTERED_OUT = 12
    REPEAT_CAP_REACHED = 13


STATUS_DESCRIPTIONS = {
    EligibilityStatus.OUTRANKED: "others scored higher",
    EligibilityStatus.LISTED: "listed",
    EligibilityStatus.LISTED_IN_RESERVED_SLOT: "listed in a reserved slot",
    EligibilityStatus.OUT_OF_STOCK: "out of stock",
    EligibilityStatus.INACTIVE: "nobody has looked at it or bought it for a long time",
    EligibilityStatus.BLOCKLISTED: "blocked in the settings",
    EligibilityStatus.RESTRICTED: (
        "against the customer's restrictions, or not stocked in their store"
    ),
    EligibilityStatus.ALREADY_PURCHASED: "it or another size was bought, and repeats are excluded",
    EligibilityStatus.DUPLICATE_VARIANT: "another variant is listed",
    EligibilityStatus.CATEGORY_CAP_REACHED: "its category is full",
    EligibilityStatus.NOT_FOR_SALE: "the products file does not list it as for sale",
    EligibilityStatus.UNKNOWN_CATEGORY: "its category is unknown, and some categories are blocked",
    EligibilityStatus.FILTERED_OUT: "it does not meet the list's filter",
    EligibilityStatus.REPEAT_CAP_REACHED: "the list has as many repeats as it may",
}


def get_explanation_column_name(key: ListKey, array: str) -> str:
    name, value = key
    return array if name == MAIN_LIST else f"{name}/{value or ''}/{array}"
