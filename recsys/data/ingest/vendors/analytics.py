"""Vendor mappings for the exports of analytics tools."""

from recsys.core import columns as c
from recsys.core import trace_ids
from recsys.data.ingest.parsers.column_ops import TYPED_NUMBER_MARKER
from recsys.data.ingest.vendors.mapping import (
    RecordLookup,
    VendorMapping,
    build_case_sql,
    build_json_list_sql,
    build_json_struct_sql,
    build_utc_time_sql,
)

_NO_PRODUCT_KINDS = "('login', 'search', 'browse')"
_LIST_KINDS = "('impression', 'click')"
_ORDER_KINDS = "('purchase', 'return')"

_GA4_KINDS = {
    "login": "login",
    "search": "search",
    "view_search_results": "search",
    "view_item_list": c.IMPRESSION,
    "select_item": c.CLICK,
    "view_item": "view",
    "add_to_wishlist": "wishlist",
    "add_to_cart": "cart",
    "purchase": "purchase",
    "refund": "return",
}
_GA4_ITEM_KEYS = (
    "item_id item_name quantity price coupon item_list_id item_list_name item_list_index"
)


def _build_null_if_unset_sql(text: str) -> str:
    return f"nullif(nullif({text}, '(not set)'), '')"


def _build_trace_id_sql(url: str) -> str:
    """Return SQL for the trace id in a view's `url`.

    The braces in the pattern are repetition counts, which are not parsed as placeholders.
    """
    trace_id = f"regexp_extract({url}, '{trace_ids.URL_PATTERN}', 1)"
    return f"if(kind = 'view', nullif({trace_id}, ''), NULL)"


def _build_list_columns(list_name: str, position: str) -> dict[str, str]:
    """Return SQL for the list name and the rank of an impression or a click.

    A list view's first row is the browse event itself, so its items start at `item_number` 2.
    """
    return {
        c.LIST_NAME: f"if(kind IN {_LIST_KINDS}, "
        f"coalesce({list_name}, '{trace_ids.UNNAMED_LIST}'), NULL)",
        c.RANK: f"if(kind IN {_LIST_KINDS}, coalesce({position}, "
        f"if(kind = '{c.IMPRESSION}', item_number - 1, NULL)::TEXT), NULL)",
    }


def _build_ga4_parameter_sql(key: str) -> str:
    """Return SQL for the value of the event parameter `key`."""
    value_type = '{"string_value": "VARCHAR", "int_value": "VARCHAR"}'
    parameters = (
        f"""try(from_json({{event_params}}, '[{{"key": "VARCHAR", "value": {value_type}}}]'))"""
    )
    value = "coalesce(entry.value.string_value, entry.value.int_value)"
    return _build_null_if_unset_sql(
        f"[{value} FOR entry IN {parameters} IF entry.key = '{key}'][1]"
    )


# The BigQuery export. Sites often attach every product on the page to an event, or none at all. A
# view's product is then the one in the page title, and a cart's items are those with a quantity.
GA4 = VendorMapping(
    "event_name, user_pseudo_id, items",
    merge_mode="append",
    steps={
        "kind": build_case_sql("{event_name}", _GA4_KINDS),
        "all_items": f"if(kind NOT IN {_NO_PRODUCT_KINDS}, "
        f"{build_json_list_sql('{items}', _GA4_ITEM_KEYS)}, NULL)",
        "valid_items": "[entry FOR entry IN all_items "
        f"IF coalesce({_build_null_if_unset_sql('entry.item_id')}, "
        f"{_build_null_if_unset_sql('entry.item_name')}) IS NOT NULL]",
        "title": "if(kind = 'view' AND coalesce(len(all_items), 0) != 1, "
        f"trim(split_part({_build_ga4_parameter_sql('page_title')}, ' | ', 1)), NULL)",
        "order_number": f"if(kind IN {_ORDER_KINDS}, "
        f"coalesce({_build_ga4_parameter_sql('transaction_id')}, "
        + _build_null_if_unset_sql("try({ecommerce} ->> 'transaction_id')")
        + "), NULL)",
        "purchase_key": "if(kind = 'purchase', order_number || list_sort(valid_items)::TEXT, NULL)",
        "list_name": f"if(kind IN {_LIST_KINDS}, "
        f"coalesce({_build_ga4_parameter_sql('item_list_name')}, "
        f"{_build_ga4_parameter_sql('item_list_id')}), NULL)",
        "viewed_items": "if(kind = 'view', valid_items, NULL)",
    },
    lookup=RecordLookup(
        key="unnest(viewed_items).item_name", value="unnest(viewed_items)", by="title"
    ),
    skip="kind IS NULL",
    unique_key="purchase_key",
    items=f"""CASE WHEN kind = 'impression' THEN list_prepend(NULL, valid_items)
        WHEN kind IN {_ORDER_KINDS} OR len(all_items) = 1 THEN valid_items
        WHEN kind = 'click' THEN NULL
        WHEN kind != 'view' THEN [entry FOR entry IN valid_items IF entry.quantity != '0']
        ELSE [coalesce([entry FOR entry IN valid_items IF entry.item_name = title][1],
            lookup_value)] END""",
    columns={
        c.TIMESTAMP: "{event_timestamp}",
        c.CUSTOMER_ID: "{user_id}",
        c.VISITOR_ID: "{user_pseudo_id}",
        # A return with no items applies to the whole order.
        c.EVENT: f"""CASE WHEN item IS NOT NULL OR kind = 'return' OR kind IN {_NO_PRODUCT_KINDS}
            THEN kind WHEN kind IN ('view', 'impression') THEN 'browse'
            ELSE '{c.IGNORED_KIND}' END""",
        c.ORDER_ID: "order_number",
        c.PRODUCT_ID: f"coalesce({_build_null_if_unset_sql('item.item_id')}, item.item_name)",
        c.NAME: "item.item_name",
        c.QUANTITY: "item.quantity",
        c.PRICE: f"if(item.price LIKE '%.___', item.price || '{TYPED_NUMBER_MARKER}', item.price)",
        c.CURRENCY: f"if(kind IN {_ORDER_KINDS}, {_build_ga4_parameter_sql('currency')}, NULL)",
        c.DISCOUNT: "item.coupon",
        c.TRACE_ID: f"coalesce({_build_trace_id_sql(_build_ga4_parameter_sql('page_location'))}, "
        f"if(kind IN {_LIST_KINDS}, item.item_list_id, NULL))",
        **_build_list_columns(
            f"{_build_null_if_unset_sql('item.item_list_name')}, "
            f"{_build_null_if_unset_sql('item.item_list_id')}, list_name",
            _build_null_if_unset_sql("item.item_list_index"),
        ),
    },
)

_SEGMENT_KINDS = {
    "signedin": "login",
    "productssearched": "search",
    "productlistviewed": c.IMPRESSION,
    "productclicked": c.CLICK,
    "productviewed": "view",
    "productaddedtowishlist": "wishlist",
    "productadded": "cart",
    "ordercompleted": "purchase",
    "orderrefunded": "return",
    "ordercancelled": "return",
    "productreviewed": "rating",
}
_SEGMENT_PROPERTY_KEYS = """product_id sku name quantity price rating order_id coupon discount
    category currency list_id position url trace_id"""
_SEGMENT_EVENT_SQL = "replace(replace(replace(lower({event}), ' ', ''), '_', ''), '-', '')"
_SEGMENT_PRODUCT_SQL = "coalesce(nullif(item.product_id, ''), item.sku)"
_SEGMENT_PAGE_URL_SQL = "concat(try({context} ->> '$.page.url'), ' ', details.url)"

# The names are from Segment's e-commerce specification. A retried message keeps its messageId.
SEGMENT = VendorMapping(
    "type, anonymousId|messageId|properties, anonymousId|messageId|userId",
    merge_mode="append",
    steps={
        "kind": "if({type} = 'identify' AND {userId} IS NOT NULL, 'login', "
        f"{build_case_sql(_SEGMENT_EVENT_SQL, _SEGMENT_KINDS)})",
        "details": build_json_struct_sql("{properties}", _SEGMENT_PROPERTY_KEYS),
        "all_items": build_json_list_sql(
            "if(kind IN ('purchase', 'return', 'impression'), {properties} ->> 'products', NULL)",
            _SEGMENT_PROPERTY_KEYS,
        ),
    },
    skip="kind IS NULL",
    unique_key="{messageId}",
    items=f"""CASE WHEN kind = 'impression' THEN list_prepend(NULL, all_items)
        WHEN len(all_items) > 0 THEN all_items
        WHEN kind NOT IN {_NO_PRODUCT_KINDS} THEN [details] END""",
    columns={
        c.TIMESTAMP: "coalesce({timestamp}, {originalTimestamp}, {receivedAt})",
        c.CUSTOMER_ID: "{userId}",
        c.VISITOR_ID: "{anonymousId}",
        c.EVENT: f"""CASE WHEN kind = 'impression' AND item_number = 1 THEN 'browse'
            WHEN kind IN {_LIST_KINDS} AND {_SEGMENT_PRODUCT_SQL} IS NULL THEN '{c.IGNORED_KIND}'
            ELSE kind END""",
        c.ORDER_ID: "details.order_id",
        c.DISCOUNT: "coalesce(nullif(details.coupon, ''), details.discount)",
        c.ORDER_DISCOUNT: "if(kind = 'purchase', details.discount, NULL)",
        c.SECTION: "if(kind = 'impression' AND item_number = 1, details.category, NULL)",
        c.CURRENCY: "details.currency",
        c.PRODUCT_ID: _SEGMENT_PRODUCT_SQL,
        c.TRACE_ID: f"coalesce(item.trace_id, {_build_trace_id_sql(_SEGMENT_PAGE_URL_SQL)})",
        **_build_list_columns("nullif(details.list_id, '')", "item.position"),
        **{name: f"item.{name}" for name in (c.QUANTITY, c.PRICE, c.NAME, c.RATING)},
    },
)

_SNOWPLOW_KINDS = {
    "list_view": "browse",
    "product_view": "view",
    "add_to_cart": "cart",
    "transaction": "purchase",
    "refund": "return",
}
_SNOWPLOW_COMMON_COLUMNS = {
    c.TIMESTAMP: build_utc_time_sql("{derived_tstamp|collector_tstamp}"),
    c.CUSTOMER_ID: "coalesce({user_id}, {ecommerce_user_id})",
    c.VISITOR_ID: "{domain_userid}",
}
# The product interactions of Snowplow's e-commerce model. A list has a row for each product on it.
SNOWPLOW = VendorMapping(
    "ecommerce_action_type, product_id",
    merge_mode="append",
    steps={"kind": build_case_sql("lower({ecommerce_action_type})", _SNOWPLOW_KINDS)},
    skip="kind IS NULL",
    columns=_SNOWPLOW_COMMON_COLUMNS
    | {
        c.EVENT: "kind",
        c.PRODUCT_ID: "if(kind = 'browse', NULL, {product_id})",
        c.QUANTITY: "{product_quantity}",
        c.PRICE: "{product_price}",
        c.CURRENCY: "{product_currency}",
        c.ORDER_ID: "{transaction_id}",
        c.NAME: "{product_name}",
    },
)
SNOWPLOW_ATOMIC = VendorMapping(
    "event, ti_orderid, ti_sku",
    merge_mode="append",
    skip="{event} != 'transaction_item'",
    columns=_SNOWPLOW_COMMON_COLUMNS
    | {
        c.EVENT: "'purchase'",
        c.PRODUCT_ID: "{ti_sku}",
        c.QUANTITY: "{ti_quantity}",
        c.PRICE: "{ti_price}",
        c.CURRENCY: "{ti_currency}",
        c.ORDER_ID: "{ti_orderid}",
        c.NAME: "{ti_name}",
    },
)
