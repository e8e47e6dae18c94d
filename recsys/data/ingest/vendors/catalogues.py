"""Vendor mappings for product exports. Their other columns are passed through as attributes.

Each mapping derives the stock by its platform's rules, where NULL means "not tracked". Columns such
as `Published` and `is_in_stock` are interpreted later, as in any catalogue.
"""

from recsys.core import columns as c
from recsys.data.ingest.vendors.mapping import RecordLookup, VendorMapping


def _build_handle_first_sql(expression: str) -> str:
    """Return SQL for `expression` on a handle's first row, where Shopify puts shared fields."""
    return f"first_value({expression}) OVER (PARTITION BY {{Handle|URL handle}} ORDER BY line)"


SHOPIFY_STEPS = {
    "title": _build_handle_first_sql("{Title}"),
    "options": "nullif(nullif(concat_ws(' / ', {Option1 Value}, {Option2 Value}, "
    "{Option3 Value}), ''), 'Default Title')",
    "full_title": "title || coalesce(' - ' || options, '')",  # a variant's name in order exports
    "sku": "{Variant SKU|SKU}",
}
_SHOPIFY_QUANTITY = "Variant Inventory Qty|Inventory quantity"
_SHOPIFY_TRACKER = "Variant Inventory Tracker|Inventory tracker"

# A row for each variant, and further rows that hold only an image. All sizes may share a SKU.
SHOPIFY = VendorMapping(
    "Handle|URL handle, Title, Option1 Value|Variant SKU|Variant Price",
    table="products",
    steps=SHOPIFY_STEPS
    | {
        "is_sku_shared": "sku IS NOT NULL AND count(DISTINCT options) OVER (PARTITION BY sku) > 1",
        "is_tracked": f"{{{_SHOPIFY_TRACKER}}} IS NOT NULL OR NOT {{has {_SHOPIFY_TRACKER}}}",
        "allows_backorders": "coalesce("
        "lower({Variant Inventory Policy|Continue selling when out of stock})"
        " IN ('continue', 'true'), false)",
    },
    skip="coalesce({Title}, {Option1 Value}, sku, {Variant Price|Price}) IS NULL",
    columns={
        c.PRODUCT_ID: "coalesce(sku, full_title, {Handle|URL handle})",
        c.NAME: "if(is_sku_shared, title, full_title)",
        c.PARENT_ID: "{Handle|URL handle}",
        c.CATEGORY: _build_handle_first_sql("concat_ws('|', {Type}, {Product Category})"),
        c.PRICE: "{Variant Price|Price}",
        c.STOCK: "if(is_tracked AND NOT allows_backorders, "
        f"coalesce({{{_SHOPIFY_QUANTITY}}}, '0'), NULL)",
        c.SELLS_WITHOUT_STOCK: "allows_backorders OR NOT is_tracked",
        c.VARIANT: "options",
        "sku": "sku",
        "variant_sku": "sku",
        "barcode": "{Variant Barcode|Barcode}",
        "variant_barcode": "{Variant Barcode}",
        "image": "coalesce({Variant Image|Variant image URL}, "
        f"{_build_handle_first_sql('{Image Src|Product image URL}')})",
    },
    passthrough_sql=f"coalesce(raw_value, {_build_handle_first_sql('raw_value')})",
)

_WOO_SKU = "SKU|Artikelnummer|UGS"
_WOO_PRICE = "Regular price|Regulärer Preis|Tarif régulier|Precio normal"
_WOO_SALE_PRICE = "Sale price|Angebotspreis|Tarif promo|Precio rebajado"
_WOO_STOCK = "Stock|Bestand|Lager|Inventario"
_WOO_IN_STOCK = "In stock?|Vorrätig?|En stock ?|¿En inventario?|¿En stock?"

# A variation refers to its parent by SKU or as id:11, and is for sale only if the parent is. A
# product without a price cannot be bought.
# The exporter adds attribute columns as it goes, so its earlier rows may be short.
WOOCOMMERCE = VendorMapping(
    f"ID, Type|Typ|Tipo, {_WOO_SKU}, Published|Veröffentlicht|Publié|Publicado",
    table="products",
    accept_malformed=r"is_short AND {Position|Posición} ~ '\d+'",
    steps={
        "parent_key": "{Parent|Übergeordnetes Produkt|Superior}",
        "kind": "split_part({Type|Typ|Tipo}, ',', 1)",
        "current_price": f"coalesce({{{_WOO_SALE_PRICE}}}, {{{_WOO_PRICE}}})",
        "is_unpriced": f"current_price IS NULL AND {{has {_WOO_PRICE}}} "
        "AND kind IN ('simple', 'variation')",
        "allows_backorders": f"{{{_WOO_IN_STOCK}}} = 'backorder' "
        "OR {Backorders allowed?} IN ('1', 'notify')",
    },
    lookup=RecordLookup(
        key=f"unnest(['id:' || {{ID}}, {{{_WOO_SKU}}}])", value="{ID}", by="parent_key"
    ),
    columns={
        c.PRODUCT_ID: "{ID}",
        c.PARENT_ID: "lookup_value",
        c.STATUS: "if(is_unpriced OR (lookup_value IS NULL AND (parent_key IS NOT NULL "
        "OR kind = 'variation')), 'inactive', 'active')",
        c.CATEGORY: r"replace(replace(replace({Categories|Kategorien|Catégories|Categorías}, "
        r"'\,', chr(1)), ', ', '|'), chr(1), ',')",
        c.PRICE: "current_price",
        c.STOCK: f"if(allows_backorders, NULL, nullif({{{_WOO_STOCK}}}, 'parent'))",
        c.SELLS_WITHOUT_STOCK: "allows_backorders",
        c.REGULAR_PRICE: f"{{{_WOO_PRICE}}}",
        c.SALE_PRICE_START: "{Date sale price starts|Datum, an dem Angebotspreis beginnt"
        "|Date de début de promo|Día en que empieza el precio rebajado}",
        c.SALE_PRICE_END: "{Date sale price ends|Datum, an dem Angebotspreis endet"
        "|Date de fin de promo|Día en que termina el precio rebajado}",
        "in_stock": f"{{{_WOO_IN_STOCK}}}",
        "image": "split_part({Images|Bilder|Imágenes}, ', ', 1)",
    },
)

# A parent lists its children, which are not visible by themselves, and has no quantity of its own.
# A row with a store view only overrides some text fields of the row without one.
MAGENTO = VendorMapping(
    "sku, product_type, product_online|is_in_stock|attribute_set_code",
    table="products",
    steps={
        "is_parent": "coalesce({product_type} IN ('configurable', 'bundle', 'grouped'), false)",
        "quantity": "TRY_CAST({qty} AS DOUBLE)",
        # Before 2.4.7, manage_stock may be 0 where the shop-wide setting counts the stock.
        "is_unset": "coalesce({manage_stock} = '0' AND {use_config_manage_stock} = '1', false)",
        "is_managed": "if(is_unset, coalesce(bool_or(is_unset AND quantity > 0) OVER (), false), "
        "{manage_stock} IS DISTINCT FROM '0')",
        # Only back-orders leave a product in stock with a negative quantity.
        "has_shop_backorders": "bool_or({use_config_backorders} = '1' AND is_managed "
        "AND quantity < 0 AND {is_in_stock} = '1') OVER ()",
        "allows_backorders": "coalesce(if({use_config_backorders} = '1', has_shop_backorders, "
        "{allow_backorders} IN ('1', '2')), false)",
    },
    lookup=RecordLookup(
        key=r"unnest(regexp_extract_all({configurable_variations}, '(?:^|\|)sku=([^,|]+)', 1))",
        value="{sku}",
        by="{sku}",
    ),
    skip="{store_view_code} IS NOT NULL AND "
    "bool_or({store_view_code} IS NULL) OVER (PARTITION BY {sku})",
    columns={
        c.PRODUCT_ID: "{sku}",
        c.PARENT_ID: "lookup_value",
        c.STATUS: "if(is_parent AND is_managed AND {is_in_stock} = '0', 'inactive', 'active')",
        c.CATEGORY: "replace(replace(replace(replace(coalesce({categories}, left({sku}, 0)), "
        r"'\/', chr(1)), '/', ' > '), ',', '|'), chr(1), '/')",
        c.STOCK: "if(is_managed AND NOT is_parent AND NOT allows_backorders, {qty}, NULL)",
        c.SELLS_WITHOUT_STOCK: "allows_backorders OR NOT is_managed",
        "is_in_stock": "if(is_managed, {is_in_stock}, '1')",
        "visibility": "if(lookup_value IS NULL, {visibility}, NULL)",
        "image": "{base_image}",
    },
)

# "Unit price" is per kilo or litre. In some PrestaShop versions, "Status" is 1 exactly for the
# products that are out of stock, and does not show which are active.
PRESTASHOP = VendorMapping(
    "Product ID|ID, Active (0/1)|Price (tax excl.)|Price tax excluded, Name",
    table="products",
    columns={
        c.PRODUCT_ID: "{Product ID|ID}",
        c.CATEGORY: "replace({Categories (x,y,z...)|Category}, ',', '|')",
        c.PRICE: "{Price tax included|Price (tax incl.)|Price tax excluded|Price (tax excl.)}",
        c.STOCK: "if({Out of stock action|Action when out of stock} = '1', NULL, {Quantity})",
        c.STATUS: "if(NOT {has Status} OR bool_and(({Status} = '1') = "
        "(TRY_CAST({Quantity} AS INT) <= 0)) OVER (), 'active', {Status})",
        c.SELLS_WITHOUT_STOCK: "{Out of stock action|Action when out of stock} = '1'",
        "image": "split_part({Image URLs (x,y,z...)|Image}, ',', 1)",
    },
)


def _build_forward_fill_sql(expression: str, condition: str) -> str:
    """Return SQL for the last non-null `expression`, up to this row, where `condition` holds."""
    return f"last_value(if({condition}, {expression}, NULL) IGNORE NULLS) OVER (ORDER BY line)"


def _build_group_first_sql(expression: str) -> str:
    """Return SQL for `expression` on the first row of this row's `variant_group` step."""
    return f"first_value({expression}) OVER (PARTITION BY variant_group ORDER BY line)"


def _build_variant_group_steps(variant_group: str, is_variant: str, stock: str) -> dict[str, str]:
    """Return the steps for an export in which a product's row is followed by its variants'.

    A product that has variants is out of stock only if they all are.
    """
    return {
        "is_variant": is_variant,
        "variant_group": variant_group,
        "has_variants": "bool_or(is_variant) OVER (PARTITION BY variant_group)",
        "row_stock": stock,
        "is_sold_out": "bool_and(coalesce(lower(row_stock) SIMILAR TO '0|-.*|out.*', false)) "
        "FILTER (is_variant) OVER (PARTITION BY variant_group)",
        "effective_stock": "if(is_variant OR NOT has_variants, row_stock, "
        "if(is_sold_out, '0', NULL))",
    }


_WIX_OPTIONS = "{productOptionDescription*}"
WIX = VendorMapping(
    "handleId|handle, fieldType",
    table="products",
    steps=_build_variant_group_steps(
        "{handleId|handle}", "lower({fieldType}) = 'variant'", "{inventory}"
    )
    | {
        "list_price": "TRY_CAST("
        f"coalesce({{price}}, {_build_group_first_sql('{price}')}) AS DOUBLE) "
        "+ coalesce(TRY_CAST({surcharge} AS DOUBLE), 0)",
        "reduction": f"TRY_CAST({_build_group_first_sql('{discountValue}')} AS DOUBLE) "
        f"* if({_build_group_first_sql('upper({discountMode})')} = 'PERCENT', list_price / 100, 1)",
    },
    skip="lower({fieldType}) = 'media'",
    columns={
        c.PRODUCT_ID: "if(has_variants AND NOT is_variant, variant_group, "
        "coalesce({sku}, variant_group))",
        c.PARENT_ID: "if(is_variant, variant_group, NULL)",
        c.VARIANT: f"if(is_variant, array_to_string({_WIX_OPTIONS}::TEXT[], ' / '), NULL)",
        c.CATEGORY: "replace({collection|categorySlugs}, ';', '|')",
        c.PRICE: "coalesce(printf('%.4f', list_price - coalesce(reduction, 0)), {price})",
        c.STOCK: "effective_stock",
        "sku": "{sku}",
        "image": r"regexp_replace(split_part({productImageUrl}, ';', 1), '^([^/]+)$', "
        r"'https://static.wixstatic.com/media/\1')",
    },
)

# A product's own fields are on the row of its first variant.
_SQUARESPACE_ID = "{Product ID [Non Editable]}"
SQUARESPACE = VendorMapping(
    "Variant ID [Non Editable], Title, SKU",
    table="products",
    steps={
        "variant_group": _build_forward_fill_sql(
            f"coalesce({_SQUARESPACE_ID}, {{Product URL}}, {{Title}})", "true"
        ),
        "variant_count": "count(*) OVER (PARTITION BY variant_group)",
    },
    columns={
        c.PRODUCT_ID: "coalesce({SKU}, {Variant ID [Non Editable]}, variant_group)",
        c.PARENT_ID: "if(variant_count > 1, variant_group, NULL)",
        c.CATEGORY: _build_group_first_sql(
            "replace(replace(ltrim({Categories}, '/'), ', /', '|'), '/', ' > ')"
        ),
        c.STOCK: "{Stock}",
        "sale_price": "if(lower({On Sale}) = 'yes', {Sale Price}, NULL)",
        "image": _build_group_first_sql("split_part({Hosted Image URLs}, ' ', 1)"),
    },
    passthrough_sql=f"coalesce(raw_value, {_build_group_first_sql('raw_value')})",
)

# The current export, and the older one for bulk editing. Rows of images and rules are skipped.
_BIGCOMMERCE_ITEM = "lower({Item Type|Item})"
_BIGCOMMERCE_SKU = "{SKU|Product Code/SKU}"
BIGCOMMERCE = VendorMapping(
    "Item|Item Type, Inventory Tracking|Track Inventory, Current Stock|Current Stock Level",
    table="products",
    steps={
        "is_product": f"{_BIGCOMMERCE_ITEM} = 'product'",
        "tracking": _build_forward_fill_sql(
            "lower({Inventory Tracking|Track Inventory})", "is_product"
        ),
        "product_stock": _build_forward_fill_sql(
            "{Current Stock|Current Stock Level}", "is_product"
        ),
    }
    | _build_variant_group_steps(
        _build_forward_fill_sql(f"coalesce({_BIGCOMMERCE_SKU}, {{ID|Product ID}})", "is_product"),
        f"{_BIGCOMMERCE_ITEM} IN ('variant', 'sku')",
        "CASE WHEN tracking = 'none' THEN NULL WHEN tracking LIKE '%product' THEN product_stock "
        "ELSE {Current Stock|Current Stock Level} END",
    )
    | {
        "image_url": "min_by({Internal Image URL (Export)|Product Image URL - 1}, line) "
        "OVER (PARTITION BY variant_group)"
    },
    skip="NOT is_product AND NOT is_variant",
    columns={
        c.PRODUCT_ID: f"coalesce({_BIGCOMMERCE_SKU}, variant_group)",
        c.PARENT_ID: "if(is_variant, variant_group, NULL)",
        c.NAME: "if(is_product, {Name|Product Name}, NULL)",
        c.VARIANT: "if(is_variant, {Options|Product Name}, NULL)",
        c.CATEGORY: "replace({Categories|Category}, ';', '|')",
        c.STOCK: "effective_stock",
        c.SELLS_WITHOUT_STOCK: "tracking = 'none'",
        "id": "if(is_product, {ID|Product ID}, NULL)",
        "image": "image_url",
    },
)

# The file has no listing ids. A listing's SKUs are in one field, and share its quantity.
ETSY = VendorMapping(
    "TITLE, CURRENCY_CODE, QUANTITY, MATERIALS",
    table="products",
    items="list_distinct(string_split_regex({SKU}, ' *, *'))",
    columns={
        c.PRODUCT_ID: "coalesce(nullif(item, ''), {TITLE})",
        c.PARENT_ID: "if(len(items) > 1, {TITLE}, NULL)",
        c.STOCK: "{QUANTITY}",
        "sku": "item",
        "tags": "replace({TAGS}, ',', '|')",
        "image": "{IMAGE1}",
    },
)

# Each store has columns of its own, such as "In stock [Main street]".
LOYVERSE = VendorMapping(
    "Handle, SKU, Sold by weight, Track stock",
    table="products",
    steps={
        "units": "list_sum([TRY_CAST(raw_value AS DOUBLE) FOR raw_value IN {In stock**}])",
        "store_prices": "[TRY_CAST(raw_value AS DOUBLE) FOR raw_value IN {Price**}]",
    },
    columns={
        c.PRODUCT_ID: "{SKU}",
        c.PARENT_ID: "if(count(*) OVER (PARTITION BY {Handle}) > 1, {Handle}, NULL)",
        c.STATUS: "if(list_contains({Available for sale**}, 'Y'), 'active', 'inactive')",
        c.PRICE: "printf('%.4f', list_min(store_prices))",
        c.STOCK: "if({Track stock} = 'Y', printf('%.4f', units), NULL)",
    },
    passthrough_sql="coalesce(raw_value, "
    "first_value(raw_value) OVER (PARTITION BY {Handle} ORDER BY line))",
)
