"""Synthetic source files in vendor formats, for the tests of several tiers."""

import io
import json
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = [
    {
        "timestamp": "2024-03-02 18:00:00",
        "customer_id": "007",
        "product_id": "crème",
        "event": "purchase",
        "price": 1.234,
    },
    {
        "timestamp": "2024-03-13 09:05:00",
        "customer_id": 17850,
        "product_id": "12E3",
        "event": "purchase",
        "price": 2.5,
    },
]
CSV = pd.DataFrame(ROWS).to_csv(index=False).encode()

ROW_COLUMNS = ("timestamp", "customer_id", "product_id", "price")
EXPECTED_ROWS = [
    (datetime(2024, 3, 2, 18), "007", "crème", 1.234),
    (datetime(2024, 3, 13, 9, 5), "17850", "12E3", 2.5),
]

# EXPORTS maps a file name to its content and to the expected EXPORT_COLUMNS of its events.
EXPORT_COLUMNS = ("customer_id", "product_id", "event", "quantity", "price")
_MAGENTO_ORDERS = {
    "items": [
        {
            "increment_id": "0007",
            "created_at": "2024-03-13 10:00:00",
            "customer_id": 3,
            "status": "complete",
            "items": [
                {"sku": "TEE-M", "qty_ordered": 2, "price": 9.5, "qty_refunded": 0},
                {"sku": "TEE-M", "qty_ordered": 2, "price": 0, "parent_item_id": 5},
            ],
        }
    ],
    "total_count": 1,
}
EXPORTS = {
    "amazon.txt": (
        "amazon-order-id\tpurchase-date\torder-status\tsku\titem-status\tquantity\titem-price\n"
        "1\t2024-03-13T10:00:00+00:00\tShipped - Delivered to Buyer\tA\tShipped\t3\t24.00\n"
        "2\t2024-03-14T10:00:00+00:00\tShipped\tB\tCancelled\t1\t5.00\n",
        [(None, "A", "purchase", 3, 8), (None, "B", "purchase", 1, 5)],
    ),
    "bigcommerce.csv": (
        "Order ID,Customer ID,Order Date,Order Status,Product Details\n"
        '1,5,13/03/2024,Shipped,"Product ID: 7, Product Qty: 1, Product SKU: MAT, Product Name: Mat | thin, '
        "Product Unit Price: 20.00|Product ID: 8, Product Qty: 2, Product SKU: , Product Name: Block, "
        'Product Variation Details: Size: L, red, Product Unit Price: 6.00"\n',
        [("5", "MAT", "purchase", 1, 20), ("5", "8", "purchase", 2, 6)],
    ),
    "etsy.csv": (
        "Sale Date,Item Name,Buyer,Quantity,Price,Transaction ID,Listing ID,Order ID,SKU\n"
        "03/04/24,Fox pin,A Buyer (ann1),2,4.00,71,501,91,\n03/05/24,Owl pin,ann1,1,4.00,72,502,92,OWL\n",
        [("ann1", "501", "purchase", 2, 4), ("ann1", "OWL", "purchase", 1, 4)],
    ),
    "square.csv": (
        "Date,Time,Item,Qty,Price Point Name,SKU,Net Sales,Transaction ID,Event Type,Customer ID\n"
        "2024-03-13,09:00:00,Mocha,2.0,Large,,£6.00,T1,Payment,K\n"
        "2024-03-13,09:00:00,Custom Amount,1.0,,,£1.00,T1,Payment,K\n"
        "2024-03-14,09:30:00,Scone,-1.0,Regular,,-£2.50,T2,Refund,K\n",
        [("K", "Mocha - Large", "purchase", 2, 3), ("K", "Scone", "return", 1, 2.5)],
    ),
    "magento.json": (json.dumps(_MAGENTO_ORDERS), [("3", "TEE-M", "purchase", 2, 9.5)]),
    "magento.csv": (
        "increment_id,created_at,customer_id,status,sku,qty_ordered,row_total,parent_item_id\n"
        "7,2024-03-13 10:00:00,3,complete,TEE-M,2.0000,19.0000,\n"
        "7,2024-03-13 10:00:00,3,complete,TEE-M,2.0000,0.0000,5\n",
        [("3", "TEE-M", "purchase", 2, 9.5)],
    ),
    "snowplow.csv": (
        "domain_userid,user_id,derived_tstamp,ecommerce_action_type,product_id,product_price,transaction_id\n"
        "d,u,2024-03-13 10:00:00,list_view,A,,\nd,u,2024-03-13 10:01:00,product_view,A,5,\n"
        "d,u,2024-03-13 10:02:00,checkout_step,A,5,\nd,u,2024-03-13 10:03:00,transaction,A,5,t\n",
        [
            ("u", None, "browse", None, None),
            ("u", "A", "view", None, 5),
            ("u", "A", "purchase", None, 5),
        ],
    ),
    "atomic.csv": (
        "event,collector_tstamp,user_id,domain_userid,ti_orderid,ti_sku,ti_price,ti_quantity\n"
        "page_ping,2024-03-13 10:00:00,u,d,,,,\ntransaction_item,2024-03-13 10:01:00,u,d,9,A,5,2\n",
        [("u", "A", "purchase", 2, 5)],
    ),
    "spanish.csv": (
        "Número de orden;Email;Fecha;Estado de la orden;Total;Nombre del producto;Precio del producto;Cantidad del producto;SKU\n"
        "1;a@example.com;13/03/2024 10:00:00;Abierta;11;Mate;4;2;\n1;a@example.com;;;;Yerba;3;1;\n",
        [("a@example.com", "Mate", "purchase", 2, 4), ("a@example.com", "Yerba", "purchase", 1, 3)],
    ),
    "german.csv": (
        "Bestellnummer;Bestelldatum;Kundennummer;Artikelnummer;Menge;Gesamtpreis\n"
        "1;13.03.2024;K;A;4;10,00 €\n;;;B;1;3,50 €\n",
        [("K", "A", "purchase", 4, 2.5), ("K", "B", "purchase", 1, 3.5)],
    ),
    "french.csv": (
        "N° de commande;Date de commande;ID client;Référence produit;Quantité;Prix unitaire;Statut\n"
        "1;13/03/2024;K;A;1;4,50 - 6,00;Annulée\n",
        [("K", "A", "purchase", 1, 4.5)],
    ),
    "empty-sku.csv": (
        "date,customer,sku,listing id,qty,line total\n2024-03-13,K,,501,2,5\n",
        [("K", "501", "purchase", 2, 2.5)],
    ),
}

SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Created at,Cancelled at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku
#1,Ann@example.com,paid,2024-01-05 22:00:00 -0500,,2,Rye loaf,3.80,RYE
#1,,,,,1,Lemon tart,14.00,
#2,,paid,2024-01-06 10:00:00 -0500,,1,Rye loaf,3.80,RYE
#3,bob@example.com,refunded,2024-01-06 11:00:00 -0500,2024-01-09 11:00:00 -0500,1,Rye loaf,3.80,RYE
#3,,,,,1,Pie,4.00,PIE
"""
WOOCOMMERCE_ORDERS = """\
order_id,order_date,status,customer_id,billing_email,customer_note,line_item_1,line_item_2
10,2024-01-05 10:00:00,completed,7,a@example.com,"ring
twice",name:Rye | seeded|product_id:13|sku:A12|quantity:2|total:7.60,name:Tart|product_id:14|variation_id:15|quantity:1
11,2024-01-05 11:00:00,processing,0,b@example.com,,name:Rye|product_id:13|quantity:1,
12,2024-01-05 12:00:00,wc-failed,8,c@example.com,,name:Rye|product_id:13|quantity:1,
"""
_REST_ITEM = {"product_id": 13, "variation_id": 0, "quantity": 2, "price": 3.8}
WOOCOMMERCE_REST_ORDERS = [
    {
        "id": 10,
        "date_created_gmt": "2024-01-05T10:00:02",
        "status": "completed",
        "customer_id": 7,
        "line_items": [_REST_ITEM],
    },
    {
        "id": 13,
        "date_created_gmt": "2024-01-06T10:00:00",
        "date_modified_gmt": "2024-01-08T10:00:00",
        "status": "refunded",
        "customer_id": 9,
        "line_items": [_REST_ITEM],
    },
]
_REFUND = {"id": 99, "date_created_gmt": "2024-01-08T10:00:00", "refunded_by": 1}
_REFUNDED_ITEM = {"product_id": 13, "variation_id": 0, "quantity": -2, "price": 3}
WOOCOMMERCE_REFUNDS = [
    _REFUND | {"_links": {"up": [{"href": "/wc/v3/orders/10"}]}, "line_items": [_REFUNDED_ITEM]},
    _REFUND | {"parent_id": 10, "line_items": []},
]
URL_PATTERNS = {
    "login": "^/login",
    "search": r"^/search\?",
    "browse": r"^/c/(?P<section>\w+)",
    "view": r"^/p/(?P<product_id>[^/?]+)",
    "purchase": r"^/buy\?sku=(?P<product_id>[^&]+)",
}


LOG = """InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID,currency,status
536365,85123A,6,2024-03-13 08:26:00,2.55,17850,,
536365,71053,2,2024-03-13 08:26:00,3.39,17850,,
536366,22633,1,2024-03-14 23:30:00,1.85,,,
C536367,71053,-1,2024-03-15 00:00:00,3.39,17850,,
536368,22633,4,2024-03-16 12:00:00,10,13047,,
"""
PRODUCTS = """sku,name,price,tags,published,size,added
85123A,Heart,2.55,home|gift,true,1,2024-01-01
71053,Lantern,3.39,home,false,,2024-01-02
22633,Warmer,,,true,3,
"""
CUSTOMERS = "id,age,newsletter\n17850,31,true\n13047,,\n12000,45,false\n"
STOCK = "sku,store,qty\n85123A,1,4\n71053,,0\n22633,2,7\n"


TAG_COLUMNS = [
    [["home", "gift"], ["home"], []],
    [np.array(["home", "gift"]), np.array(["home"]), np.nan],
    [("home", "gift"), "home", None],
    pd.array([["home", "gift"], ["home"], None], pd.ArrowDtype(pa.large_list(pa.string()))),
]


def read_frame(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def to_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_log_line(minute, url, agent="Mozilla/5.0", status=200, user="-"):
    return f'192.0.2.1 - {user} [10/Jan/2024:13:{minute:02}:00 +0100] "GET {url} HTTP/1.1" {status} 512 "-" "{agent}" "extra"\n'


def _build_track_message(day, event, user="u", **properties):
    return {
        "type": "track",
        "event": event,
        "userId": user,
        "anonymousId": "d",
        "messageId": f"m{day}",
        "timestamp": f"2024-01-{day:02}T10:00:00.000Z",
        "properties": properties,
    }


SEGMENT_MESSAGES = [
    *[_build_track_message(1, "Product Viewed", None, product_id="a")] * 2,  # sent twice
    {"type": "page", "anonymousId": "d", "messageId": "p", "timestamp": "2024-01-01T11:00:00Z"},
    _build_track_message(
        2,
        "Order Completed",
        order_id="o1",
        products=[{"product_id": "a", "quantity": 2}, {"product_id": "b"}],
    ),
    _build_track_message(
        3, "Order Completed", order_id="o2", products=[{"product_id": "b"}, {"product_id": "c"}]
    ),
    _build_track_message(4, "Order Cancelled", order_id="o2"),
    _build_track_message(5, "Order Refunded", order_id="o2"),
    _build_track_message(6, "Order Completed", products="none"),
]


def _build_ga4_event(second, kind, *items):
    return {
        "event_timestamp": 1704103200_000000 + second * 10**6,
        "event_name": kind,
        "user_id": None,
        "user_pseudo_id": "1359861.1338029420",
        "event_params": [
            {
                "key": "page_title",
                "value": {"string_value": "Cap | Our shop", "int_value": None},
            }
        ],
        "items": [
            dict(zip(("item_id", "item_name", "quantity"), item, strict=True)) for item in items
        ],
        "ecommerce": {"transaction_id": "(not set)"},
    }


_PAGE_ITEMS = [("M", "Mug", None), ("C", "Cap", None), ("T", "Tee", None)]
GA4_EVENTS = [  # newest first, since BigQuery keeps no order
    _build_ga4_event(4, "purchase", ("9001", "Cap", 1)),
    _build_ga4_event(3, "add_to_cart", *_PAGE_ITEMS[:2], ("T", "Tee", 1)),
    _build_ga4_event(2, "view_item"),
    _build_ga4_event(1, "scroll"),
    _build_ga4_event(0, "view_item", *_PAGE_ITEMS),
]


def write_ga4_events(file):
    """Write GA4_EVENTS as Parquet or as JSON Lines, by the suffix of `file`."""
    if file.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(GA4_EVENTS), file)
    else:
        events = (
            event | {"event_timestamp": str(event["event_timestamp"])} for event in GA4_EVENTS
        )
        file.write_text(to_json_lines(*events))
    return file
