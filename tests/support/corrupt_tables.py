"""Random attribute tables, corruption of their rows, and an oracle of what each customer may get."""

import numpy as np

from support.histories import build_purchase_log
from support.scoring import FAST_METHODS, group_products

SETTINGS = {
    "rules": {
        "blocked_categories": ["tobacco"],
        "restrictions": [
            {"customer": "allergies", "avoids": "allergens"},
            {"customer": "diet", "value": "vegan", "needs": {"vegan": "yes"}},
        ],
    },
    "top_k": 40,
    "repeats": "allow",
    "outputs": {"audiences": ["p0", "p1", "p2"]},
    "input": {"everyone_consents": True},
    "methods": FAST_METHODS,
}
_CORRUPTION_KINDS = ["value", "value", "truncated", "shifted", "duplicated"]
_CUSTOMERS = [f"c{n}" for n in range(30)]
_INVALID_VALUES = ["#REF!", "#N/A", "???", "\ufffd\ufffd", "a,b"]
_INVALID_TYPED_VALUES = ["POA", "n.a.", "1-2-3"]  # a text column accepts these
_TYPED_COLUMNS = {"price", "stock", "status"}
_REQUIRED_COLUMNS = {"category", "allergens", "vegan", "status", "id", "sku"}
_LOOKUP_TABLES = {"products", "product_aliases", "restricted_products"}  # not recommendations


class CorruptShop:
    """`tables` has the intact rows, and `files` their CSV text with `damage_count` corrupt rows."""

    def __init__(self, seed, damage_count):
        rng = np.random.default_rng(seed)
        self.tables = _generate_tables(rng)
        self.log = build_purchase_log(
            **{customer: [f"p{n}" for n in rng.integers(40, size=6)] for customer in _CUSTOMERS}
        )
        self.files = {
            name: _format_corrupt_csv(rows, rng, damage_count) for name, rows in self.tables.items()
        }

    def check_all_permitted_are_listed(self, outputs):
        lists = group_products(outputs["recommendations"], "customer_id")
        for customer in _CUSTOMERS:
            assert set(lists.get(customer, [])) == self._find_eligible(customer)

    def check_only_permitted_are_listed(self, outputs):
        assert len(outputs["fallback"])
        for name, rows in outputs.items():
            if name not in _LOOKUP_TABLES and "product_id" in rows:
                rows = rows if "customer_id" in rows else rows.assign(customer_id="anyone")
                for customer, products in group_products(rows, "customer_id").items():
                    assert set(products) <= self._find_eligible(customer), (name, customer)

    def _find_eligible(self, customer):
        rows = [row for row in self.tables["customers"] if row["id"] == customer]
        stores = {row["store"] for row in rows} or {"north", "south"}
        in_stock = {
            row["sku"]
            for row in self.tables["stock"]
            if row["store"] in stores and row["stock"] != "0"
        }
        return {
            product["id"]
            for product in self.tables["products"]
            if product["status"] == "active"
            and product["category"] != "tobacco"
            and product["id"] in in_stock
            and not any(row["allergies"] == product["allergens"] != "none" for row in rows)
            and not any(row["diet"] == "vegan" and product["vegan"] == "no" for row in rows)
        }


def _generate_tables(rng):
    def choose_value(*values):
        return str(rng.choice(values))

    products = [
        {
            "id": f"p{n}",
            "category": choose_value("bread", "cake", "cake", "tobacco"),
            "price": choose_value("1.5", "2"),
            "status": choose_value("active", "active", "active", "draft"),
            "stock": choose_value("0", "4", "4", "4"),
            "allergens": choose_value("none", "none", "nuts", "milk"),
            "vegan": choose_value("yes", "yes", "no"),
        }
        for n in range(40)
    ]
    stock = [
        {"sku": f"p{n}", "store": store, "stock": choose_value("0", "3", "3")}
        for n in range(40)
        for store in ("north", "south")
    ]
    customers = []
    for customer in _CUSTOMERS:
        values = {"diet": choose_value("any", "vegan"), "store": choose_value("north", "south")}
        allergies = rng.choice(["none", "nuts", "milk"], rng.integers(1, 3), replace=False)
        customers += [{"id": customer, "allergies": str(name), **values} for name in allergies]
    return {"products": products, "stock": stock, "customers": customers}


def _format_corrupt_csv(rows, rng, damage_count):
    header = list(rng.permutation(list(rows[0])))
    lines = [[row[name] for name in header] for row in rows]
    for line_index in rng.choice(len(lines), damage_count, replace=False):
        values = lines[line_index]
        column_index = rng.integers(len(header))
        corruption_kind = rng.choice(_CORRUPTION_KINDS)
        if corruption_kind == "duplicated":
            values = list(values)
            lines.append(values)
        if corruption_kind == "truncated":
            del values[max(1, column_index) :]
        elif corruption_kind == "shifted":
            values.insert(column_index, "x")
        else:
            invalid_values = _get_invalid_values(header[column_index])
            values[column_index] = str(rng.choice(invalid_values))
    return "".join(",".join(values) + "\n" for values in [header, *lines])


def _get_invalid_values(column):
    return [
        *_INVALID_VALUES,
        *_INVALID_TYPED_VALUES * (column in _TYPED_COLUMNS),
        *[""] * (column in _REQUIRED_COLUMNS),
    ]
