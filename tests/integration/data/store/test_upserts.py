"""Which earlier rows a newer version replaces."""

import pytest

from support.order_exports import (
    EXPORT_HEADER,
    JANUARY_ROWS,
    LAST_DAY_ROW,
    MONDAY,
    TUESDAY,
    build_busy_days,
    build_log,
    count_events,
    format_events,
    get_quantities,
    write_export,
)
from support.scoring import get_purchased_pairs


def test_upsert_removes_nothing(shop):
    shop.ingest(write_export(shop, "orders.csv", JANUARY_ROWS))
    summary = shop.ingest(
        write_export(
            shop, "orders.csv", [JANUARY_ROWS[1].replace("paid", "refunded"), LAST_DAY_ROW]
        )
    )
    assert (count_events(shop), count_events(shop, "return")) == (31, 1)
    assert summary.notes == ["Replaced by a newer version: 1 earlier row"]


@pytest.mark.parametrize(
    ("older_rows", "newer_rows", "file_stem", "expected"),
    [
        (["01 09:00,ann,a,1,1"], ["01 15:30,bob,a,3,1"], "other", ["ann a 1", "bob a 3"]),
        (["01 09:00,,a,1,1"], ["01 15:30,,b,3,1"], "other", [" a 1", " b 3"]),
        (["01 09:00,,a,1,1"], ["01 09:00,ann,a,1,1"], "other", ["ann a 1"]),
        (["01 09:00,ann,a,1,1"], ["05 09:00,ann,a,2,1"], "other", ["ann a 2"]),
        (
            ["01 09:00,ann,a,1,1", "01 09:05,bob,a,1,2"],
            ["02 09:00,ann,a,1,1", "02 09:05,cyd,a,1,2"],
            "other",
            ["ann a 1", "bob a 1", "ann a 1", "cyd a 1"],
        ),
        (["01 09:00,ann,a,1,1"], ["01 09:00,ann,b,1,1"], "other", ["ann a 1", "ann b 1"]),
        (["01 09:00,ann,a,1,1"], ["01 09:00,ann,b,1,1"], "same", ["ann b 1"]),
        (
            ["01 09:00,ann,a,1,1", "01 09:00,ann,b,1,1"],
            ["01 09:00,ann,b,1,1"],
            "other",
            ["ann b 1"],
        ),
        (
            ["01 09:00,ann,a,1,1", "01 09:00,ann,b,1,1"],
            ["01 09:00,ann,b,2,1"],
            "same",
            ["ann b 2"],
        ),
        (
            ["01 09:00,ann,a,3,1", "02 09:00,ann,a,-1,1"],
            ["04 09:00,ann,a,-2,1"],
            "same",
            ["ann a 3", "ann a 1", "ann a 2"],
        ),
        (["01 09:00,ann,a,1,"], ["01 09:00,ann,a,2,"], "other", ["ann a 2"]),
        (["01 09:00,ann,a,1,1"], ["01 09:00,bob,a,1,1"], "same", ["bob a 1"]),
        (["01 09:00,,a,1,1"], ["01 09:25,,a,1,1"], "same", [" a 1"]),
        (
            ["01 09:00,ann,a,1,1", "01 09:00,ann,b,1,1"],
            ["01 09:00,ann,a,1,1", "01 09:00,ann,b,0,1"],
            "same",
            ["ann a 1"],
        ),
        (["01 09:00,ann,a,1,1"] * 2, ["01 09:00,ann,a,5,1"], "same", ["ann a 5"]),
        (["01 22:00,ann,a,-1,1"], ["02 09:00,ann,a,-2,1"], "other", ["ann a 1", "ann a 2"]),
        (["01 09:00:31,ann,a,1,"], ["01 09:00,ann,a,1,1"], "same", ["ann a 1"]),
        (
            ["01 09:00,ann,a,1,1", "01 09:05,,a,1,2", "01 09:09,,b,1,3"],
            ["02 09:00,ann,a,1,1", "02 09:05,,a,1,2", "02 09:09,,c,1,3"],
            "same",
            ["ann a 1", " a 1", " b 1", "ann a 1", " a 1", " c 1"],
        ),
        (["01,ann,a,1,"], ["01,ann,a,2,"], "other", ["ann a 1", "ann a 2"]),
    ],
    ids=[
        "two tills",
        "guests at two tills",
        "a guest who registered",
        "a corrected date",
        "numbers that restart each day",
        "an order spread over files",
        "a swapped product",
        "a deleted line",
        "an order with fewer lines",
        "successive partial returns",
        "no order, but a time",
        "a corrected customer",
        "a guest's corrected time",
        "a line corrected to 0",
        "one of two lines for a product",
        "returns on consecutive days",
        "an order id gained, and seconds lost",
        "numbers that guests reuse",
        "no order, and only a date",
    ],
)
def test_upsert_order_lines(shop, older_rows, newer_rows, file_stem, expected):
    shop.ingest(
        write_export(shop, "same.csv", [f"2024-01-{row},paid" for row in older_rows], days_ago=1)
    )
    shop.ingest(
        write_export(shop, f"{file_stem}.csv", [f"2024-01-{row},paid" for row in newer_rows])
    )
    assert format_events(shop, "customer_id", "product_id", "quantity") == expected


def test_refund_ignores_other_customers(shop):
    shop.ingest(
        "timestamp,customer_id,product_id,event,order_id\n"
        "2024-01-01,ann,a,purchase,1\n2024-01-01,bob,a,purchase,1\n2024-01-02,ann,,return,1\n"
    )
    assert get_purchased_pairs(shop.load_history()) == {("bob", "a")}


def test_key_line_keeps_other_lines(shop):
    shop.configure(input={"merge": [{"key": "line"}]})
    shop.ingest(shop.write_file(build_log(*MONDAY, (1, 9, "c", 1, "o1")), "day.csv"))
    shop.ingest(shop.write_file(build_log((1, 9, "a", 5, "o1")), "day.csv"))
    assert get_quantities(shop) == [("a", 1), ("a", 5), ("c", 1), ("b", 2)]


def test_append_counts_repeated_line_once(shop):
    shop.configure(input={"merge": [{"mode": "append"}]}).ingest(build_log(*MONDAY))
    shop.ingest(build_log(MONDAY[0], (1, 12, "b", 5, "o2")))
    assert get_quantities(shop) == [("a", 1), ("a", 1), ("b", 2), ("b", 5)]


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        (["1,09:00,ann,a,1,7"], ["2,09:00,ann,a,1,7"], ["ann a 1", "ann a 1"]),
        (["1,09:00,ann,a,1,7", "2,09:00,ann,b,1,7"], ["1,09:00,ann,c,2,7"], ["ann b 1", "ann c 2"]),
        (["1,09:00,ann,a,1,7"], ["1,10:00,bob,b,1,8", "2,09:00,ann,a,1,7"], ["ann a 1", "bob b 1"]),
    ],
    ids=["a second line", "a corrected line", "row numbers"],
)
def test_row_id_is_key(shop, older, newer, expected):
    header = "date,id,time,customer_id,product_id,quantity,order_id\n"
    for rows in (older, newer):
        shop.ingest(
            write_export(shop, "a.csv", [f"2024-01-01,{row}" for row in rows], header=header)
        )
    assert format_events(shop, "customer_id", "product_id", "quantity") == expected


def test_upsert_ignores_unused_column(shop):
    header = EXPORT_HEADER.replace("\n", ",exported_at\n")
    for day in ("monday", "tuesday"):
        rows = [f"{row},{day}" for row in JANUARY_ROWS]
        summary = shop.ingest(write_export(shop, f"{day}.csv", rows, header=header))
    assert (summary.counts["events"].stored, count_events(shop)) == (0, 30)


def test_overwritten_file_loses_nothing(shop):
    for lines in (MONDAY, MONDAY[2:] + TUESDAY, [(2, 20, "d", 1, "")], [(2, 20, "e", 1, "")]):
        shop.ingest(shop.write_file(build_log(*lines), "export.csv"))
    assert [product for product, _ in get_quantities(shop)] == list("aabcde")


def test_upsert_across_file_names(shop):
    rows = build_busy_days([1, 2])
    rows[:6] = [row.replace(",c0,", ",,") for row in rows[:6]]
    shop.ingest(write_export(shop, "all.csv", rows, days_ago=1))
    changes = [(" 08:00", " 08:25"), (",c1,", ",c99,"), ("-01 ", "-03 "), ("paid", "refunded")]
    for order_index, change in enumerate(changes):
        order_slice = slice(6 * order_index, 6 * order_index + 6)
        rows[order_slice] = [row.replace(*change) for row in rows[order_slice]]
    shop.ingest(write_export(shop, "changes.csv", rows[:24] + build_busy_days([4])))
    assert (count_events(shop), count_events(shop, "return")) == (360, 6)
    assert format_events(shop, "customer_id").count("c99") == 6


def test_upsert_ignores_leading_zeros(shop):
    header = "timestamp,customer_id,product_id,order_id\n"
    for zeros in ("00", ""):
        rows = (f"2024-01-0{n} 10:00,{zeros}{n},{zeros}{n},{zeros}{n}\n" for n in (1, 2, 3))
        shop.ingest(header + "".join(rows))
    assert len(shop.read_events()) == 3
