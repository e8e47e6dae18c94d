"""Small order exports, and views of the events that a store merged from them."""

import os
import time

from support.histories import HEADER

EXPORT_HEADER = "timestamp,customer_id,product_id,quantity,order_id,status\n"
JANUARY_ROWS = [f"2024-01-{day:02} 10:00,c{day},p,1,{day},paid" for day in range(1, 31)]
LAST_DAY_ROW = "2024-01-31 10:00,c31,p,1,31,paid"
MONDAY = [(1, 9, "a", 1, "o1"), (1, 9, "a", 1, "o1"), (1, 12, "b", 2, "o2")]
TUESDAY = [(2, 9, "c", 1, "")]


def write_export(shop, name, rows, days_ago=0, header=EXPORT_HEADER):
    file = shop.write_file(header + "\n".join(rows) + "\n", name)
    if days_ago:
        os.utime(file, (time.time() - days_ago * 86_400,) * 2)
    return file


def build_busy_days(days):
    """Return 20 six-line orders for each of `days`. Every tenth order repeats a product."""
    return [
        f"2024-01-{day:02} {8 + n // 2:02}:{n % 2 * 30:02},c{n},p{line % (6 if n % 10 else 5)},1,{day}-{n},paid"
        for day in days
        for n in range(20)
        for line in range(6)
    ]


def build_log(*lines):
    """Return CSV text. Each of `lines` is (day, hour, product, quantity, order)."""
    return HEADER + "".join(
        f"2024-01-{day:02} {hour:02}:00,c,{product},purchase,{quantity},1,{order}\n"
        for day, hour, product, quantity, order in lines
    )


def format_events(shop, *columns):
    rows = shop.read_events()[list(columns or ["product_id"])].astype(object).fillna("").to_numpy()
    return [
        " ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in row)
        for row in rows
    ]


def count_events(shop, kind="purchase"):
    return format_events(shop, "event").count(kind)


def get_quantities(shop):
    return list(zip(shop.read_events().product_id, shop.read_events().quantity, strict=True))
