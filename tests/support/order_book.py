"""A simulated order book that changes from day to day, and its exports."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count

START = datetime(2024, 3, 1)  # in New York, daylight saving time starts on the 10th
CUSTOMERS = [f"c{number}" for number in range(30)] + [""] * 15


@dataclass(frozen=True)
class Line:
    line_id: int
    product: str
    quantity: int  # negative for a refund


@dataclass(frozen=True)
class Order:
    time: datetime
    customer: str
    lines: tuple[Line, ...]
    status: str
    changed_day: int


class OrderBook:
    """The orders of one point of sale, numbered from 1000. `edits` names the changes to make."""

    def __init__(self, rng, edits):
        self.rng = rng
        self.edits = edits
        self.orders = {}
        self.day = 0
        self._numbers = count(1000)
        self._line_ids = count(rng.randrange(10**9))

    def simulate_day(self):
        rng = self.rng
        self.day += 1
        for number in rng.sample(list(self.orders), min(len(self.orders), rng.randrange(3))):
            self._edit_order(number, rng.choice(self.edits))
        for minute in sorted(rng.sample(range(8 * 60, 9 * 60), rng.randint(2, 5))):
            products = rng.sample("ABCDEF", rng.randint(1, 3))
            sign = -1 if rng.random() < 0.1 else 1
            self.orders[next(self._numbers)] = Order(
                START + timedelta(self.day, minutes=minute),
                rng.choice(CUSTOMERS),
                tuple(
                    Line(next(self._line_ids), product, sign * rng.randint(1, 2))
                    for product in products
                ),
                rng.choice(["paid", "paid", "pending", "failed"]) if sign > 0 else "paid",
                self.day,
            )

    def _edit_order(self, number, edit):
        order = replace(self.orders[number], changed_day=self.day)
        first, *others = order.lines
        if first.quantity < 0:
            return
        if edit == "status":
            order = replace(order, status="refunded" if order.status == "paid" else "paid")
        elif edit == "quantity":
            order = replace(order, lines=(replace(first, quantity=3 - first.quantity), *others))
        elif edit == "time" and order.customer:
            order = replace(order, time=order.time + timedelta(hours=2))
        elif edit == "line" and others:
            order = replace(order, lines=tuple(others))
        self.orders[number] = order
        if edit == "deletion" and number > min(self.orders):
            del self.orders[number]

    def export(self, extent, since_day, header):
        """Return CSV text of at least what has changed after `since_day`."""
        first_time = {
            "full": START,
            "rolling": START + timedelta(self.day - 4),
            "changes": datetime.max,
        }[extent]
        rows = [
            f"{order.time},{order.customer},{line.product},{line.quantity},{number},"
            f"{order.status},{line.line_id}\n"
            for number, order in self.orders.items()
            if order.time >= first_time or order.changed_day > since_day
            for line in order.lines
        ]
        return header + "".join(rows[:: self.rng.choice([1, -1])])

    def count_events(self):
        events = Counter()
        for number, order in self.orders.items():
            for line in order.lines:
                kinds = ["purchase"] * (line.quantity > 0)
                kinds += ["return"] * (line.quantity < 0 or order.status in ("failed", "refunded"))
                fields = order.time, order.customer, line.product, abs(line.quantity), str(number)
                events.update((*fields, kind) for kind in kinds)
        return events
