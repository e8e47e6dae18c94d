"""Vendor mappings for the order exports of shop platforms, marketplaces and tills."""

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.aliases import DATE, LINE_TOTAL, TIME
from recsys.data.ingest.vendors.mapping import (
    VendorMapping,
    build_case_sql,
    build_json_list_sql,
    build_utc_time_sql,
)

_PURCHASE_SQL = "'purchase'"

# Squarespace has the same columns, with Order ID for Name.
SHOPIFY = VendorMapping(
    "Name|Order ID, Lineitem name",
    {
        c.ORDER_ID: "{Name|Order ID}",
        c.TIMESTAMP: "{Created at}",
        c.CUSTOMER_ID: "lower({Email})",
        c.PRODUCT_ID: "coalesce({Lineitem sku}, {Lineitem name})",
        c.EVENT: _PURCHASE_SQL,
        c.QUANTITY: "{Lineitem quantity}",
        c.PRICE: "{Lineitem price}",
        c.CURRENCY: "{Currency}",
        c.DISCOUNT: "{Discount Code}",
        c.LINE_DISCOUNT: "{Lineitem discount}",
        c.ORDER_DISCOUNT: "{Discount Amount}",
        # Shopify's discount may apply to the shipping. Squarespace's subtotal is not used.
        c.ORDER_SUBTOTAL: "if({Name} IS NULL, NULL, {Subtotal})",
        c.NAME: "{Lineitem name}",
        c.STATUS: "{Financial Status}",
        c.CANCELLED_AT: "{Cancelled at}",
        # The status is only on an order's first row.
        c.IS_COMPLETE_ORDER: "if({Financial Status} IS NULL, NULL, true)",
    },
)


def _build_woo_field_sql(key: str) -> str:
    value = f"nullif(split_part(split_part(item, '|{key}:', 2), '|', 1), '')"
    return f"if(contains(item, '|{key}:'), {value}, NULL)"


def _build_woo_product_sql(variation: str, product: str, sku: str) -> str:
    """Return SQL for the product id. An id of 0 means none; a deleted product gives NULL."""
    return f"coalesce(nullif({variation}, '0'), nullif({product}, '0'), nullif({sku}, ''))"


_WOO_CSV_PRODUCT_SQL = _build_woo_product_sql(
    f"coalesce({_build_woo_field_sql('variation_id')}, {_build_woo_field_sql('_variation_id')})",
    _build_woo_field_sql("product_id"),
    _build_woo_field_sql("sku"),
)
# A row for each order, with values such as name:Rye|product_id:13|quantity:1.
WOOCOMMERCE = VendorMapping(
    "order_id, line_item_1",
    items="['|' || raw_value FOR raw_value IN {line_item_*} IF raw_value IS NOT NULL]",
    columns={
        c.ORDER_ID: "{order_id}",
        c.TIMESTAMP: "{order_date}",
        c.CUSTOMER_ID: "nullif({customer_id}, '0')",
        c.CONTACT_EMAIL: "{customer_email|billing_email}",
        c.PRODUCT_ID: _WOO_CSV_PRODUCT_SQL,
        c.EVENT: f"if({_WOO_CSV_PRODUCT_SQL} IS NULL, '{c.IGNORED_KIND}', 'purchase')",
        c.QUANTITY: _build_woo_field_sql("quantity"),
        c.PRICE: _build_woo_field_sql("price"),
        LINE_TOTAL: _build_woo_field_sql("total"),
        c.CURRENCY: "{order_currency}",
        c.NAME: r"regexp_replace(split_part(item, '|name:', 2), '(?s)\|[\w:]+:.*', '')",
        c.STATUS: "{status}",
        c.IS_COMPLETE_ORDER: "true",
    },
)

_WOO_REST_ITEMS_SQL = build_json_list_sql(
    "{line_items}", "variation_id product_id sku name quantity price total"
)
_WOO_REST_PRODUCT_SQL = _build_woo_product_sql("item.variation_id", "item.product_id", "item.sku")
_WOO_REST_LINE_COLUMNS = {
    c.TIMESTAMP: "{date_created_gmt} || 'Z'",
    c.PRODUCT_ID: _WOO_REST_PRODUCT_SQL,
    c.QUANTITY: "item.quantity",
    c.PRICE: "item.price",
    LINE_TOTAL: "item.total",
    c.NAME: "item.name",
}
# A refund of money alone lists no items, and returns no product.
WOOCOMMERCE_REFUNDS = VendorMapping(
    "refunded_by, line_items",
    merge_mode="append",
    items=_WOO_REST_ITEMS_SQL,
    columns=_WOO_REST_LINE_COLUMNS
    | {
        c.EVENT: f"if({_WOO_REST_PRODUCT_SQL} IS NULL, '{c.IGNORED_KIND}', 'return')",
        c.ORDER_ID: "coalesce({parent_id}, split_part(try({_links} ->> '$.up[0].href'), '/', -1))",
    },
)
WOOCOMMERCE_REST = VendorMapping(
    "date_created_gmt, line_items",
    items=_WOO_REST_ITEMS_SQL,
    columns=_WOO_REST_LINE_COLUMNS
    | {
        c.CUSTOMER_ID: "nullif({customer_id}, '0')",
        c.CONTACT_EMAIL: "try({billing} ->> '$.email')",
        c.EVENT: f"if({_WOO_REST_PRODUCT_SQL} IS NULL, '{c.IGNORED_KIND}', 'purchase')",
        c.ORDER_ID: "{id}",
        c.CURRENCY: "{currency}",
        c.DISCOUNT: "{discount_total}",
        c.STATUS: "{status}",
        c.CANCELLED_AT: "if({status} IN ('cancelled', 'refunded'), "
        "{date_modified_gmt} || 'Z', NULL)",
        c.IS_COMPLETE_ORDER: "true",
    },
)

# Magento lists a configurable or bundled product twice: as a parent line, and as its children.
# An order is "closed" when it has been refunded.
_MAGENTO_STATUS_SQL = "if(lower({status}) IN ('closed', 'fraud'), 'cancelled', {status})"
_MAGENTO_ORDER_COLUMNS = {
    c.ORDER_ID: "{increment_id|order_id}",
    c.TIMESTAMP: build_utc_time_sql("{created_at|order_date}"),
    c.CUSTOMER_ID: "{customer_id|customer_email}",
    c.CONTACT_EMAIL: "{customer_email}",
    c.CURRENCY: "{order_currency_code}",
    c.EVENT: _PURCHASE_SQL,
}
_MAGENTO_ITEMS_SQL = build_json_list_sql(
    "{items}",
    "sku name qty_ordered qty_refunded qty_canceled price discount_amount item_id parent_item_id",
)


def _build_bundle_sku_sql(sku: str, first_child_sku: str) -> str:
    """Return SQL for a bundle's own SKU, as its line may have the SKU bundle-child1-child2."""
    return f"if({first_child_sku} IS NULL, {sku}, split_part({sku}, '-' || {first_child_sku}, 1))"


MAGENTO_REST = VendorMapping(
    "increment_id, items",
    items="[entry FOR entry IN all_items IF entry.parent_item_id IS NULL]",
    steps={"all_items": _MAGENTO_ITEMS_SQL},
    columns=_MAGENTO_ORDER_COLUMNS
    | {
        c.PRODUCT_ID: _build_bundle_sku_sql(
            "item.sku",
            "[entry.sku FOR entry IN all_items IF entry.parent_item_id = item.item_id][1]",
        ),
        c.QUANTITY: "item.qty_ordered",
        c.PRICE: "item.price",
        c.LINE_DISCOUNT: "item.discount_amount",
        c.REFUNDED_QUANTITY: "item.qty_refunded",
        c.NAME: "item.name",
        c.STATUS: "if(item.qty_ordered IN (item.qty_refunded, item.qty_canceled), 'refunded', "
        f"{_MAGENTO_STATUS_SQL})",
        c.IS_COMPLETE_ORDER: "true",
    },
)
MAGENTO = VendorMapping(
    "increment_id|parent_item_id, sku, qty_ordered",
    steps={"child": "lead(if({parent_item_id} != '0', {sku}, NULL)) OVER (ORDER BY line)"},
    skip="{parent_item_id} != '0'",
    merge_key="line",
    columns=_MAGENTO_ORDER_COLUMNS
    | {
        c.PRODUCT_ID: _build_bundle_sku_sql("{sku}", "child"),
        c.QUANTITY: "{qty_ordered}",
        c.PRICE: "{price}",
        LINE_TOTAL: "{row_total}",
        c.LINE_DISCOUNT: "{discount_amount}",
        c.REFUNDED_QUANTITY: "{qty_refunded}",
        c.NAME: "{name|product_name}",
        c.STATUS: _MAGENTO_STATUS_SQL,
    },
)

# The buyer is "Name (username)", and the date has the month first wherever the shop is.
ETSY = VendorMapping(
    "Sale Date, Listing ID, Item Name",
    {
        c.ORDER_ID: "{Order ID}",
        c.TIMESTAMP: r"regexp_replace({Sale Date}, '^(0\d|1[0-2])/(\d\d)/(\d\d)$', '20\3-\1-\2')",
        c.CUSTOMER_ID: r"regexp_replace({Buyer}, '^.*\((\w+)\)$', '\1')",
        c.PRODUCT_ID: "coalesce({SKU}, {Listing ID})",
        c.EVENT: _PURCHASE_SQL,
        c.QUANTITY: "{Quantity}",
        c.PRICE: "{Price}",
        c.CURRENCY: "{Currency}",
        c.DISCOUNT: "{Coupon Code}",
        c.ORDER_DISCOUNT: "{Discount Amount}",
        c.NAME: "{Item Name}",
    },
)

SQUARE = VendorMapping(
    "Date, Item, Qty, Event Type, Gross Sales|Net Sales",
    merge_mode="append",
    steps={"title": "concat_ws(' - ', {Item}, nullif({Price Point Name}, 'Regular'))"},
    skip="{Item} = 'Custom Amount'",
    columns={
        DATE: "{Date}",
        TIME: "{Time}",
        c.CUSTOMER_ID: "{Customer ID}",
        c.PRODUCT_ID: "coalesce({SKU}, if({Item} IS NULL, NULL, title))",
        c.EVENT: "coalesce("
        + build_case_sql("lower({Event Type})", {"payment": "purchase", "refund": "return"})
        + ", {Event Type})",
        c.QUANTITY: "{Qty}",
        LINE_TOTAL: "{Net Sales|Gross Sales}",
        c.ORDER_ID: "{Transaction ID}",
        c.DISCOUNT: "{Discounts}",
        c.NAME: "title",
    },
)


def _build_bigcommerce_field_sql(key: str) -> str:
    return f"nullif(trim(split_part(split_part(item, ', Product {key}:', 2), ', Product ', 1)), '')"


# One field holds all lines of an order: "Product ID: 7, Product Qty: 1, ...|Product ID: 8, ...".
BIGCOMMERCE = VendorMapping(
    "Order ID, Product Details",
    items="[', Product ID:' || entry FOR entry IN string_split('|' || {Product Details}, "
    "'|Product ID:')[2:]]",
    skip="{Product Details} IS NULL",
    columns={
        c.ORDER_ID: "{Order ID}",
        DATE: "{Order Date}",
        TIME: "{Order Time}",
        c.CUSTOMER_ID: "nullif({Customer ID|Customer Email}, '0')",
        c.CONTACT_EMAIL: "{Customer Email}",
        c.PRODUCT_ID: f"coalesce({_build_bigcommerce_field_sql('SKU')}, "
        f"nullif({_build_bigcommerce_field_sql('ID')}, '0'), "
        f"{_build_bigcommerce_field_sql('Name')})",
        c.EVENT: _PURCHASE_SQL,
        c.QUANTITY: _build_bigcommerce_field_sql("Qty"),
        c.PRICE: _build_bigcommerce_field_sql("Unit Price"),
        c.CURRENCY: "{Order Currency Code}",
        c.NAME: _build_bigcommerce_field_sql("Name"),
        c.STATUS: "{Order Status}",
        c.IS_COMPLETE_ORDER: "true",
    },
)

# Reports of all orders, of orders to ship, and of shipments. A row with no SKU is a discount.
AMAZON = VendorMapping(
    "amazon-order-id|order-item-id, purchase-date, sku, item-price|quantity-purchased",
    skip="{sku} IS NULL",
    merge_key="line",
    columns={
        c.ORDER_ID: "{amazon-order-id|order-id}",
        c.TIMESTAMP: "{purchase-date}",
        c.CUSTOMER_ID: "{buyer-email|customer_id}",
        c.PRODUCT_ID: "{sku}",
        c.EVENT: _PURCHASE_SQL,
        c.QUANTITY: "{quantity|quantity-purchased|quantity-shipped}",
        LINE_TOTAL: "{item-price}",
        c.CURRENCY: "{currency}",
        c.LINE_DISCOUNT: "{item-promotion-discount}",
        c.NAME: "{product-name}",
        c.STATUS: "concat_ws(', ', {order-status}, {item-status})",
    },
)

WIX = VendorMapping(
    "Order number|Order #, Contact email|Buyer's Email, Item|Item's Name, Qty",
    steps={"title": "concat_ws(' - ', {Item|Items Name}, {Variant|Items Variant})"},
    columns={
        c.ORDER_ID: "{Order number|Order}",
        DATE: "{Date created|Date}",
        TIME: "{Time}",
        c.CUSTOMER_ID: "lower({Contact email|Buyers Email})",
        c.PRODUCT_ID: "coalesce({SKU}, {Item|Items Name})",
        c.EVENT: _PURCHASE_SQL,
        c.QUANTITY: "{Qty}",
        c.PRICE: "{Price|Items Price}",
        c.CURRENCY: "{Currency}",
        c.DISCOUNT: "{Coupon code|Coupon}",
        c.ORDER_DISCOUNT: "{Discount}",
        # The newer export has no discount column. Tax stays in, as prices may include it.
        c.ORDER_SUBTOTAL: "if({Discount} IS NULL AND {Coupon code} IS NOT NULL, "
        "round(try({Total}::DOUBLE - ifnull({Shipping rate}::DOUBLE, 0) "
        "- ifnull({Additional fees}::DOUBLE, 0)), 2), NULL)",
        c.REFUNDED_QUANTITY: "{Quantity refunded}",
        c.NAME: "if({SKU} IS NULL, {Item|Items Name}, title)",
        c.STATUS: "concat_ws(', ', {Payment status|Payment}, {Fulfillment status|Fulfillment}, "
        "if({Quantity refunded} = {Qty}, 'refunded', NULL))",
        c.IS_COMPLETE_ORDER: "true",
    },
)

# An order of several items has a row of totals above them. Two short lines end the report.
EBAY = VendorMapping(
    "Sales Record Number, Item Number, Buyer Username|User Id",
    accept_malformed="is_short AND {Item Number} IS NULL",
    skip="{Item Number} IS NULL",
    has_trailer=True,
    columns={
        c.ORDER_ID: "{Order Number|Sales Record Number}",
        c.TIMESTAMP: "{Sale Date}",
        c.CUSTOMER_ID: "{Buyer Username|User Id}",
        c.CONTACT_EMAIL: "{Buyer Email}",
        c.PRODUCT_ID: "coalesce({Custom Label}, {Item Number})",
        c.EVENT: _PURCHASE_SQL,
        c.QUANTITY: "{Quantity}",
        c.PRICE: r"regexp_replace({Sold For|Sale Price}, '^(US|AU) \$', '\1$')",
        c.NAME: "{Item Title}",
    },
)
