"""Vendor mappings for the stock exports of shop platforms."""

from recsys.core import columns as c
from recsys.data.ingest.vendors.catalogues import SHOPIFY_STEPS
from recsys.data.ingest.vendors.mapping import VendorMapping

_SHOPIFY_VARIANT_COLUMNS = {c.PRODUCT_ID: "coalesce(sku, full_title)", c.VARIANT: "options"}

SHOPIFY_LOCATION_ROWS = VendorMapping(
    "Handle, Option1 Value, Location, Available|Available (not editable)",
    table="stock",
    steps=SHOPIFY_STEPS,
    columns=_SHOPIFY_VARIANT_COLUMNS
    | {c.STOCK: "{Available|Available (not editable)}", c.STORE: "{Location}"},
)

SHOPIFY_LOCATION_COLUMNS = VendorMapping(
    "Handle, Option1 Value, SKU, HS Code",
    table="stock",
    steps=SHOPIFY_STEPS,
    unpivot_except="Handle, Title, Option1 Name, Option1 Value, Option2 Name, Option2 Value, "
    "Option3 Name, Option3 Value, SKU, HS Code, COO",
    columns=_SHOPIFY_VARIANT_COLUMNS | {c.STOCK: "item.value", c.STORE: "item.name"},
)
