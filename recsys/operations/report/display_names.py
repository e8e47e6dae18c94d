"""Plain-language labels for methods, reasons, commands and feature groups in the report."""

METHOD_DISPLAY_NAMES = {
    "published": "Your lists",
    "ranker": "Your lists",
    "fm": "Tastes alone",
    "buy_again": "Buy again",
    "best_sellers": "Best-sellers",
    "recently_viewed": "Recently viewed",
    "new_products": "New products",
    "look_alikes": "Like past choices",
    "similar_customers": "What similar people buy",
    "similar_names": "Similar in meaning",
    "covisitation": "What others chose next",
    "als": "Shop-wide patterns",
    "union": "All together",
}
REASON_DISPLAY_NAMES = {
    "habit": "A regular purchase",
    "bought_before": "Bought before",
    "in_cart": "Put in the cart",
    "wished": "On the wish list",
    "viewed": "Looked at",
    "bought_with": "Goes with a purchase",
    "similar_customers": "Similar customers",
    "similar_to": "Like an earlier choice",
    "favourite_category": "Favourite category",
    "new": "New in the shop",
    "trending": "Selling fast",
    "best_seller": "Best-seller",
    "in_the_shop": "Other",
    "promoted": "Promoted",
}
COMMAND_DISPLAY_NAMES = {
    "nightly": "Nightly run",
    "ingest": "Reading files",
    "train": "Training",
    "score": "Making lists",
    "rollback": "Return to the earlier model",
    "backfill": "Lists for past days",
    "compare": "Comparing methods",
    "tune": "Tuning settings",
    "withdraw": "Withdrawing a file",
}
FEATURE_GROUP_DISPLAY_NAMES = {
    "own_history": "The customer's own past",
    "other_customers": "Other customers' tastes",
    "resemblance": "Likeness to past choices",
    "category": "Favourite categories",
    "product": "How the product sells",
    "customer": "Shopping habits",
    "custom": "Your own additions",
}
