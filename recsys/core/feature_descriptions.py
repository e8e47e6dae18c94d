"""Plain descriptions of the ranker's built-in features, for `recsys explain` and MLflow.

Feature names are stored in models, so they stay as they are and are described here.
"""

import re

_CUSTOMER_FEATURES = {
    "logins": "the customer's recent logins",
    "searchs": "the customer's recent searches",
    "views": "the customer's recent product views",
    "wishlists": "the customer's recent wish list additions",
    "carts": "the customer's recent cart additions",
    "purchases": "the customer's recent purchases",
    "returns": "the customer's recent returns",
    "days_inactive": "days since the customer's last activity",
    "days_known": "days since the customer's first activity",
    "rating": "the average rating that the customer gives",
    "sections": "site sections that the customer has visited",
    "hours_to_decide": "the customer's average hours from first view to purchase",
    "abandoned_carts": "products that the customer left in the cart",
    "abandoned_share": "share of carted products that the customer did not buy",
    "conversion": "share of viewed products that the customer bought",
    "products_met": "different products that the customer browsed or bought",
    "orders": "the customer's total orders",
    "recent_orders": "the customer's recent orders",
    "days_since_order": "days since the customer's last order",
    "order_gap": "the customer's average days between orders",
    "order_due": "days since the last order, relative to the usual interval",
    "basket_size": "the customer's average number of products per order",
    "basket_value": "the customer's average order value",
    "price": "the typical price that the customer pays",
    "repeat_rate": "share of the customer's recent purchases that are repeats",
    "discount_share": "share of the customer's purchases made at a discount",
    "usual_weekday": "the weekday on which the customer most often orders",
    "usual_time_of_day": "the time of day at which the customer most often orders",
    "weekend_share": "share of the customer's orders placed at weekends",
    "mainstream": "how popular the customer's chosen products are",
    "categories": "categories that the customer has browsed or bought from",
    "favourite_category": "the customer's favourite category",
    "favourite_category_share": "share of the customer's interest in their top category",
}
_PRODUCT_FEATURES = {
    "trend_1d": "its share of buyers, last day against last week",
    "trend_2d": "its share of purchases, last 2 days against last month",
    "trend_7d": "its share of purchases, last week against last month",
    "trend_28d": "its share of buyers, last month against last 4 months",
    "trend_new_buyers": "its share of first purchases, last week against last month",
    "new_buyers_choosy": "its share of first purchases, weighted to light buyers",
    "category_trend": "its category's buyers, last 3 days against last month",
    "price": "its current price",
    "price_to_usual": "its current price relative to its usual price",
    "discounted_share": "share of its recent sales made at a discount",
    "repeat_rate": "share of its purchases that are repeats",
    "recent_repeat_rate": "share of its recent purchases that are repeats",
    "buyers_size": "how much its recent buyers buy overall",
    "repeat_gap": "average days until a customer buys it again",
    "rating": "its average rating",
    "conversion": "share of interested customers who bought it",
    "orders_usual_week": "its share of purchases in a typical week",
    "new_buyers_usual_week": "its share of first purchases in a typical week",
    "unevenness_of_orders": "how much its sales vary from week to week",
    "unevenness_of_new_buyers": "how much its first purchases vary from week to week",
    "late_conversion": "how often it is bought a day or more after a first look",
    "revisits": "days of activity on it per interested customer",
    "days_unseen": "days since anyone last browsed or bought it",
    "sales_missed": "demand expected since anyone last browsed or bought it",
    "days_known": "days since it was first browsed or bought",
}
_PAIR_FEATURES = {
    "days_since_view": "days since the customer last viewed it",
    "days_since_cart": "days since the customer last put it in the cart",
    "days_since_wish": "days since the customer last put it on a wish list",
    "visits_since": "the customer's visits since they last browsed or bought it",
    "rating": "the customer's latest rating of it",
    "views_since_purchase": "the customer's views of it since any last purchase",
    "active_days": "recent days on which the customer browsed or bought it",
    "interest": "the customer's recent interest in it",
    "interest_relative": "the customer's interest in it, relative to their favourite",
    "interest_x_trend": "the customer's interest in it, times its sales trend",
    "interest_x_conversion": "the customer's interest in it, times its conversion rate",
    "days_since_purchase": "days since the customer last bought it",
    "orders_since_purchase": "the customer's orders since they last bought it",
    "purchase_gap": "the customer's average days between purchases of it",
    "last_gap": "days between the customer's last two purchases of it",
    "due": "how due it is, by the customer's own purchase interval",
    "due_by_product": "how due it is, by all customers' purchase interval",
    "quantity": "the average quantity in which the customer buys it",
    "price_to_paid": "its price relative to what the customer last paid for it",
    "price_to_customer": "its price relative to what the customer typically pays",
    "purchases": "times that the customer has bought it",
    "share_since_first": "share of the customer's orders with it since first bought",
    "spend_relative": "the customer's spend on it, relative to their top product",
    "order_share_relative": "how often the customer orders it, against their favourite",
    "order_share_x_trend": "how often the customer orders it, times its sales trend",
    "order_share_x_repeat": "how often the customer orders it, times its repeat rate",
    "exposure": "purchases of it expected from when the customer shopped",
    "bigger_than_when_here": "its popularity now, against when the customer shopped",
    "forecast": "its current sales, scaled by the customer's preference",
    "on_sale_at_last_order": "days it had been on sale at the customer's last order",
    "passed_over": "how often it was shown to the customer and ignored",
}
_FEATURES_BY_LEVEL = {
    "customer": _CUSTOMER_FEATURES,
    "product": _PRODUCT_FEATURES,
    "pair": _PAIR_FEATURES,
}

# Templates take the pattern's group. "About" marks a half-life, not an exact window.
_TEMPLATES_BY_PATTERN = {
    r"pair\.views_(\d+)d": "the customer's views of it in the last {days}",
    r"pair\.interest_(\d+)d": "the customer's interest in it over about {days}",
    r"pair\.purchases_(\d+)d": "the customer's purchases of it over about {days}",
    r"pair\.order_share_(\d+)": "share of the customer's last ~{value} orders that had it",
    r"product\.buyers_(\d+)d": "its share of buyers over about {days}",
    r"product\.new_buyers_(\d+)d": "its share of first purchases over about {days}",
    r"product\.orders_(\d+)d": "its share of purchases over about {days}",
    r"product\.attention_(\d+)d": "its share of browsing and buying over about {days}",
    r"product\.given\.(.+)": "its {value}, from the products file",
    r"customer\.given\.(.+)": "the customer's {value}, from the customers file",
}

# The built-in methods, any of which can be a candidate source.
_CANDIDATE_SOURCE_LABELS = {
    "als": "matrix factorization (ALS)",
    "association_rules": "bought together",
    "best_sellers": "best-sellers",
    "buy_again": "buy again",
    "categorical_fm": "field model (FM)",
    "category_favourites": "favourite categories",
    "content": "matching attributes",
    "covisitation": "what others chose next",
    "deepfm": "neural model (DeepFM)",
    "ease": "related products (EASE)",
    "fm": "factorization machine",
    "hybrid": "hybrid model",
    "interests": "the customer's interests",
    "logistic": "logistic regression",
    "look_alikes": "look-alike products",
    "mean_rating": "average rating",
    "mf": "predicted rating (MF)",
    "new_products": "new products",
    "recently_viewed": "recently viewed",
    "reranked": "reranked list",
    "segments": "segments",
    "similar_customers": "similar customers",
    "similar_names": "similar names",
    "similar_products": "similar products",
    "triplet_mf": "triplet MF",
}
_CANDIDATE_SOURCE_FEATURES = {
    "score": "its score",
    "rank": "its rank",
    "peak": "its strongest single match",
    "relative": "its score relative to the best",
    "x_trend": "its score times its sales trend",
    "lift": "its score relative to its popularity",
    "buyers": "how many of them bought it",
    "closest_buyer": "how similar its closest buyer is",
    "adopters": "how many recently first bought it",
}


def describe_feature(name: str) -> str:
    """Return a short description of the feature `name`, in which "it" is the product.

    Return `name` itself for an unknown feature, such as a plug-in's.
    """
    level, _, feature = name.partition(".")
    if description := _FEATURES_BY_LEVEL.get(level, {}).get(feature):
        return description
    if level == "source":
        method, _, statistic = feature.partition(".")
        if method in _CANDIDATE_SOURCE_LABELS and statistic in _CANDIDATE_SOURCE_FEATURES:
            return f"{_CANDIDATE_SOURCE_LABELS[method]}: {_CANDIDATE_SOURCE_FEATURES[statistic]}"
    for pattern, template in _TEMPLATES_BY_PATTERN.items():
        if match := re.fullmatch(pattern, name):
            value = match[1]
            return template.format(value=value, days="1 day" if value == "1" else f"{value} days")
    return name
