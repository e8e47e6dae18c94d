"""The native names of columns and event kinds."""

from enum import IntEnum
from typing import Final, Literal

TIMESTAMP: Final = "timestamp"
CUSTOMER_ID: Final = "customer_id"
PRODUCT_ID: Final = "product_id"
EVENT: Final = "event"
QUANTITY: Final = "quantity"
PRICE: Final = "price"
CURRENCY: Final = "currency"
ORDER_ID: Final = "order_id"
RATING: Final = "rating"
DISCOUNT: Final = "discount"
LINE_DISCOUNT: Final = "line_discount"  # the amount off all units of a line
ORDER_DISCOUNT: Final = "order_discount"  # the amount off an order, its lines' discounts included
ORDER_SUBTOTAL: Final = "discounted_subtotal"  # the sum of an order's lines after all discounts
REFUNDED_QUANTITY: Final = "refunded_quantity"  # the units of a line that were refunded
REVENUE_ADJUSTMENTS: Final = (LINE_DISCOUNT, ORDER_DISCOUNT, ORDER_SUBTOTAL, REFUNDED_QUANTITY)
SECTION: Final = "section"
NAME: Final = "name"
VISITOR_ID: Final = "visitor_id"
ROW_ID: Final = "row_id"  # of the line or event itself, in its source
# Customer attributes that an event log may carry.
CONTACT_EMAIL: Final = "contact_email"
LOYALTY_CARD: Final = "loyalty_card"
CONTACT_KEYS: Final = (CONTACT_EMAIL, LOYALTY_CARD)
ACCEPTS_MARKETING: Final = "accepts_marketing"
UNSUBSCRIBED: Final = "unsubscribed"  # stored as ACCEPTS_MARKETING
# Read from order exports, and converted to returns.
STATUS: Final = "status"
PAYMENT_STATUS: Final = "payment_status"
CANCELLED_AT: Final = "cancelled_at"
IS_COMPLETE_ORDER: Final = "whole_order"  # set if an export has all lines of each order
# Columns of list rows, and of impressions and clicks, which store them as their section.
TRACE_ID: Final = "trace_id"
LIST_NAME: Final = "list_name"
RANK: Final = "rank"
IGNORED_KIND: Final = "ignore"  # the kind of events that are skipped and not stored

CATEGORY: Final = "category"
STOCK: Final = "stock"
STORE: Final = "store"
PARENT_ID: Final = "parent_id"
VARIANT: Final = "variant"  # distinguishes variants that share a product id
FILE_ID: Final = "file_id"  # the id in the products file, if the event log uses another
SELLS_WITHOUT_STOCK: Final = "sells_without_stock"  # stock is untracked, or back-orders are on
# Set for a product whose PRICE is a sale price. Dates are ISO text.
REGULAR_PRICE: Final = "regular_price"
SALE_PRICE_START: Final = "date_sale_price_starts"
SALE_PRICE_END: Final = "date_sale_price_ends"
FIRST_DAY_LISTED: Final = "first_day_listed"  # derived from columns such as created_at
LAST_DAY_FOR_SALE: Final = "last_day_for_sale"  # derived from columns such as expiration_date
CONSENT: Final = "consent"
NO_MARKETING: Final = "no_marketing"  # derived from columns such as consent and unsubscribed
FOR_SALE: Final = "for_sale"  # derived from columns such as status and published

SCORE: Final = "score"
REASON: Final = "reason"
REASON_CODE: Final = "reason_code"
WITH_PRODUCT_ID: Final = "with_product_id"  # the product on whose page a list is shown
IS_REPEAT: Final = "is_repeat"  # 1 if the customer has bought any variant of the product
ANCHOR_PRODUCT_ID: Final = "anchor_product_id"  # the viewed product that a list is based on
FOR_VALUE: Final = "for_value"  # the column value, in a list that has `per`
ARM: Final = "arm"
URL: Final = "url"
IMAGE: Final = "image"
KEY_DIGEST: Final = "key_digest"  # `identifiers.compute_key_digest`, in hexadecimal

MAIN_LIST: Final = "recommendations"
CHAMPION_ARM: Final = "champion"  # every customer's arm while no experiment runs
PROVENANCE_COLUMNS: Final = ["as_of", "model_version"]
LIST_COLUMNS: Final = [RANK, PRODUCT_ID, SCORE, REASON, REASON_CODE, *PROVENANCE_COLUMNS]
TRACING_COLUMNS: Final = [LIST_NAME, ARM, TRACE_ID]
# The columns of each table but the named lists'. A table is looked up by its first column, and
# gains columns only at its end.
OUTPUT_TABLES: Final = {
    MAIN_LIST: [CUSTOMER_ID, *LIST_COLUMNS, IS_REPEAT, *TRACING_COLUMNS],
    "fallback": [*LIST_COLUMNS, *TRACING_COLUMNS],
    # Customers who get no list, not even the fallback.
    "no_list": [CUSTOMER_ID, *PROVENANCE_COLUMNS],
    "similar_products": [WITH_PRODUCT_ID, *LIST_COLUMNS, *TRACING_COLUMNS],
    "bought_together": [WITH_PRODUCT_ID, *LIST_COLUMNS, *TRACING_COLUMNS],
    "offers": [
        CUSTOMER_ID,
        PRODUCT_ID,
        "weekday",
        "time_of_day",
        "responds_to_discounts",
        *PROVENANCE_COLUMNS,
    ],
    "audiences": [PRODUCT_ID, RANK, CUSTOMER_ID, SCORE, *PROVENANCE_COLUMNS],
    "products": [PRODUCT_ID, PARENT_ID, NAME, URL, IMAGE, PRICE, CURRENCY, *PROVENANCE_COLUMNS],
    # One row for each list, or for each value of its `per` column.
    "lists": [LIST_NAME, "source", "k", "per", FOR_VALUE, *PROVENANCE_COLUMNS],
    "list_fallbacks": [LIST_NAME, FOR_VALUE, *LIST_COLUMNS, ARM, TRACE_ID],
    "assignments": [CUSTOMER_ID, "experiment", ARM, *PROVENANCE_COLUMNS],
    # Aliases: customer ids that the event log writes in a non-canonical form.
    "spellings": ["canonical_id", CUSTOMER_ID, *PROVENANCE_COLUMNS],
    # Digests of e-mail addresses, loyalty cards and device ids.
    "customer_keys": [KEY_DIGEST, CUSTOMER_ID, *PROVENANCE_COLUMNS],
}
# Tables for the service. They reveal sensitive data such as allergies, so only the workspace's
# database has them. A product is ineligible for a customer if their hexadecimal `bits` intersect.
PRIVATE_OUTPUT_TABLES: Final = {
    "product_aliases": ["alias", PRODUCT_ID, *PROVENANCE_COLUMNS],
    "restricted_customers": [CUSTOMER_ID, "bits", *PROVENANCE_COLUMNS],
    "restricted_products": [PRODUCT_ID, "bits", *PROVENANCE_COLUMNS],
    # `product_ids` is a JSON array of the excluded repurchases.
    "excluded_products": [CUSTOMER_ID, "product_ids", *PROVENANCE_COLUMNS],
}
BASELINES: Final = ("best_sellers", "buy_again")  # the methods that a model must beat
NON_PERSONAL_SOURCES: Final = ("best_sellers", "trending")  # the same list for every customer

NEUTRAL_RATING: Final = 3  # stars
MAX_AMOUNT: Final = 1e12  # sums of price times quantity must fit in float32

AttributeTableName = Literal["products", "customers", "stock"]
TableName = Literal["events", "products", "customers", "stock"]
KEY_COLUMNS: Final[dict[AttributeTableName, str]] = {
    "products": PRODUCT_ID,
    "customers": CUSTOMER_ID,
    "stock": PRODUCT_ID,
}


class EventKind(IntEnum):
    """The type of a customer event. Files use the names in lower case."""

    LOGIN = 0
    SEARCH = 1
    BROWSE = 2
    VIEW = 3
    WISHLIST = 4
    CART = 5
    PURCHASE = 6
    RETURN = 7
    RATING = 8


KIND_NAMES: Final = [kind.name.lower() for kind in EventKind]
# Also stored. A History treats a click as a view, and holds impressions separately.
IMPRESSION: Final = "impression"
CLICK: Final = "click"
FEEDBACK_KINDS: Final = [IMPRESSION, CLICK]
STORED_KINDS: Final = [*KIND_NAMES, *FEEDBACK_KINDS]
