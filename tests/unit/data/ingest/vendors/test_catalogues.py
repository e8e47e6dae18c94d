"""Platforms' product and stock exports, from the file to the eligible products' prices."""

import pytest

from recsys.scoring.context import get_shop_filter
from recsys.scoring.prices import compute_current_prices
from support.histories import build_purchase_log
from support.scoring import build_history_from_files

MAGENTO_HEADER = (
    "sku,product_type,product_online,price,special_price,qty,allow_backorders,"
    "use_config_backorders,is_in_stock,manage_stock,use_config_manage_stock\n"
)
# Each export, with the price of every product that is eligible on 2024-01-02.
CATALOGUES = {
    "wix": (
        """\
        handleId,fieldType,name,sku,price,surcharge,visible,discountMode,discountValue,inventory,productOptionDescription1
        p1,Product,Tee,,20,,true,PERCENT,10,0,S;M
        p1,Variant,,TEE-S,,10,true,,,3,S
        p1,Variant,,TEE-M,,,true,,,0,M
        p2,Product,Mug,MUG,9,,true,AMOUNT,0,InStock,
        p3,Product,Cap,,12,,false,,,5,S
        p3,Variant,,CAP-S,,,true,,,5,S
        """,
        {"p1": 18, "TEE-S": 27, "MUG": 9},
    ),
    "squarespace": (
        """\
        Product ID [Non Editable],Variant ID [Non Editable],Title,SKU,Price,Sale Price,On Sale,Stock,Visible
        p1,v1,Tee,TEE-M,20,0,No,0,Yes
        ,v2,,TEE-S,20,15,Yes,Unlimited,
        p2,v3,Mug,MUG,9,5,No,4,Yes
        p3,v4,Cap,CAP-S,12,0,No,4,No
        ,v5,,CAP-M,12,0,No,4,
        """,
        {"TEE-S": 15, "MUG": 9},
    ),
    "bigcommerce": (
        """\
        Item,ID,Name,Type,SKU,Options,Inventory Tracking,Current Stock,Price,Sale Price,Is Visible
        Product,1,Tee,physical,TEE,,variant,0,20.00,0,TRUE
        Variant,11,,,TEE-S,Value=S,,6,,,
        Variant,12,,,TEE-M,Value=M,,0,,,
        Image,5,,,,,,,,,
        Product,2,Mug,physical,MUG,,none,0,9.00,7.00,TRUE
        Product,3,Cap,physical,CAP,,product,0,12.00,0,TRUE
        """,
        {"TEE": 20, "TEE-S": 20, "MUG": 7},
    ),
    "etsy": (
        """\
        TITLE,PRICE,CURRENCY_CODE,QUANTITY,TAGS,MATERIALS,SKU
        Tee,20,USD,4,"a,b",cotton,"TEE-S,TEE-M"
        MUG,9,USD,1,a,clay,
        """,
        {"TEE-S": 20, "TEE-M": 20, "MUG": 9},
    ),
    "loyverse": (
        """\
        Handle,SKU,Name,Sold by weight,Track stock,Available for sale [A],Price [A],In stock [A],In stock [B]
        tee,TEE-S,Tee,N,Y,Y,20.00,0.000,2.000
        tee,TEE-M,,N,Y,Y,20.00,0.000,0.000
        mug,MUG,Mug,N,N,Y,9.00,,
        cap,CAP,Cap,N,N,N,variable,,
        """,
        {"TEE-S": 20, "MUG": 9},
    ),
    "magento with shop-wide settings": (
        MAGENTO_HEADER + "TEE-S,simple,1,10,,0,0,1,0,0,1\nMUG,simple,1,10,,-3,0,1,1,1,1\n"
        "PEN,simple,1,10,7,5,0,1,1,1,1\n",
        {"TEE-S": 10, "MUG": 10, "PEN": 7},
    ),
    "magento before 2.4.7": (
        MAGENTO_HEADER + "TEE-S,simple,1,10,,0,1,1,0,0,1\nMUG,simple,1,10,,3,1,1,1,0,1\n"
        "PEN,simple,1,10,,0,1,1,1,0,1\n",
        {"MUG": 10},
    ),
    "sale and expiry dates": (
        """\
        id,price,sale_price,sale_price_effective_date,expiration_date
        TEE-S,9.00 EUR,5.00 EUR,2024-01-02T00:00+0100/2024-01-09T00:00+0100,2024-01-02
        MUG,9.00 EUR,5.00 EUR,2023-12-01T00:00+0100/2024-01-01T23:00+0100,
        CAP,9.00 EUR,,,2024-01-01
        PEN,9.00 EUR,,,soon
        """,
        {"TEE-S": 5, "MUG": 9},
    ),
    "empty id column": ("sku,prod_name,price\n,MUG,9\n,TEE-S,5\n", {"MUG": 9, "TEE-S": 5}),
}


def load_history(**files):
    return build_history_from_files(build_purchase_log(ann=["TEE-S", "MUG"]), files)


@pytest.mark.parametrize("name", CATALOGUES)
def test_catalogue_gives_eligible_prices(name):
    products, expected = CATALOGUES[name]
    history = load_history(products=products)
    prices = compute_current_prices(history).set_axis(history.products)
    assert prices[get_shop_filter(history).is_eligible].to_dict() == expected


def test_shopify_inventory_adds_location_columns():
    stock = """\
    Handle,Title,Option1 Name,Option1 Value,SKU,HS Code,COO,Joe's {shop},Store
    tee,Tee,Size,S,TEE-S,6109,PT,2,3
    mug,Mug,Title,Default Title,MUG,6912,PT,not stocked,0
    """
    history = load_history(stock=stock)
    assert dict(zip(history.products, history.stock, strict=True)) == {"MUG": 0, "TEE-S": 5}
