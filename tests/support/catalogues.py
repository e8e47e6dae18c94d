"""Synthetic catalogues in vendor formats. The SKUs of available products start with YES."""

SHOPIFY = """\
Handle,Title,Type,Published,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status
clog,Clog,Shoes,true,38,YES-1,shopify,3,deny,60.00,a.jpg,active
clog,,,,39,NO-1,shopify,0,deny,60.00,,
clog,,,,,,,,,,c.jpg,
boot,Boot,Shoes,true,38,NO-2,shopify,4,deny,90.00,,draft
boot,,,,39,NO-3,shopify,4,deny,90.00,,
cap,Cap,Hats,false,Default Title,NO-4,shopify,4,deny,9.00,,active
sock,Sock,Socks,true,S,YES-2,shopify,0,deny,8.00,,active
sock,,,,M,YES-2,shopify,2,deny,8.00,,
card,Card,Gifts,true,Default Title,YES-3,,0,deny,8.00,,active
old-card,Old card,Gifts,false,Default Title,YES-3,shopify,0,deny,8.00,,archived
lace,Lace,Shoes,true,Default Title,YES-4,shopify,-2,continue,1.00,,active
"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Stock,Regular price,Categories,Parent
11,simple,YES-1,Twine,1,visible,1,,3,"Tools > Small, Sale",
12,simple,NO-1,Trowel,1,visible,0,,9,Tools,
13,simple,YES-2,Rake,1,visible,backorder,'-2,9,Tools,
14,simple,NO-2,Hoe,'-1,visible,1,4,9,Tools,
15,simple,NO-3,Gift,1,hidden,1,4,9,Tools,
16,variable,NO-4,Glove,0,visible,1,,,Wear,
17,variation,NO-5,Glove - S,1,visible,1,3,5,,id:16
18,variable,YES-3,Hat,1,visible,1,2,,Wear,
19,variation,YES-4,Hat - S,1,visible,1,parent,5,,YES-3
20,variation,NO-6,Coat - S,1,visible,1,3,5,,id:99
21,simple,NO-7,Sample,1,visible,1,3,,Tools,
"""
MAGENTO = """\
sku,store_view_code,product_type,categories,name,product_online,visibility,price,qty,is_in_stock,configurable_variations
YES-1,,configurable,Default Category/Tops,Tee,1,"Catalog, Search",9,0,1,"sku=YES-2,size=S|sku=NO-1,size=M"
YES-1,de,configurable,,Hemd,,,,,,
YES-2,,simple,,Tee S,1,Not Visible Individually,9,4,1,
NO-1,,simple,,Tee M,1,Not Visible Individually,9,0,1,
NO-2,,simple,Default Category/Bags,Tote,2,"Catalog, Search",9,4,1,
NO-3,,simple,Default Category/Bags,Strap,1,Not Visible Individually,9,4,1,
NO-4,,simple,Default Category/Bags,Pouch,1,"Catalog, Search",9,4,0,
"""
PRESTASHOP = """\
Product ID;Active (0/1);Name *;Categories (x,y,z...);Price tax excluded;Reference #;Quantity;Unit price;Visibility;Out of stock action
1;1;Thé;Thés,Bio;4,50;YES-1;9;45;both;2
2;0;Café;Cafés;5;NO-1;9;;both;2
3;1;Miel;Épicerie;6;NO-2;0;;both;2
4;1;Sel;Épicerie;2;YES-2;0;;both;1
5;1;Riz;Épicerie;2;NO-3;4;;none;2
"""
FEED = [("YES-1", "in stock"), ("NO-1", "out_of_stock"), ("YES-2", "preorder"), ("NO-2", "soon?")]
CATALOGUES = {
    "shopify.csv": SHOPIFY,
    "woocommerce.csv": WOOCOMMERCE,
    "magento.csv": MAGENTO,
    "prestashop.csv": PRESTASHOP,
    "feed.tsv": "id\ttitle\tprice\tavailability\n"
    + "".join(f"{sku}\tThing {sku}\t9.00 EUR\t{state}\n" for sku, state in FEED),
    "feed.xml": '<?xml version="1.0"?><rss xmlns:g="http://base.google.com/ns/1.0"><channel>'
    + "".join(
        f"<item><g:id>{sku}</g:id><g:price>9.00 EUR</g:price><g:availability>{state}</g:availability>"
        "<g:shipping><g:price>1 EUR</g:price></g:shipping></item>"
        for sku, state in FEED
    )
    + "</channel></rss>",
    "plain.csv": "sku,price,qty,status,discontinued\nYES-1,5 - 8,1,Active,\nNO-1,POA,0,active,\n"
    "NO-2,1,1,draft,\nNO-3,1,1,active,yes\nNO-4,1,1,,\nYES-2,POA,,active,no\nNO-5,1,3,active,\nNO-5,1,0,active,\n",
}
SOLD = ["YES-1", "YES-2", "NO-1", "NO-2", "DELISTED"]
CUSTOMERS = """\
Customer ID,Email,Accepts Email Marketing,Total Spent,Tags
'7001,Ann@Example.com,yes,9.00,x
'7002,bob@example.com,no,9.00,y
"""


def get_available_ids(history):
    return set(history.products[history.on_offer])
