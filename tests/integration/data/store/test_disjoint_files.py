"""Files from different tills, pages or shards hold distinct rows, even if their values match."""

import random

import pytest

from recsys.core.errors import InputError
from support.order_exports import build_busy_days, count_events, write_export

DISJOINT = {"merge": [{"disjoint_files": True}]}
OVERLAPPING = {"merge": [{"disjoint_files": False}]}


def build_till_rows(rng, day):
    """Return 120 guest rows for `day`. Two calls have a few identical rows by chance."""
    minutes = [540 + 4 * ticket + rng.randrange(3) for ticket in range(120)]
    return [
        f"2024-01-{day:02} {minute // 60:02}:{minute % 60:02},,{rng.choice('AABCD')},1,{ticket},paid"
        for ticket, minute in enumerate(minutes)
    ]


@pytest.mark.parametrize("is_one_ingest", [True, False])
@pytest.mark.parametrize("order_header", ["ticket_number", "order_id"])
def test_tills_keep_equal_guest_lines(shop, order_header, is_one_ingest):
    rng, header = random.Random(1), f"timestamp,customer_id,sku,quantity,{order_header},status\n"
    tills = {name: build_till_rows(rng, 1) for name in "ab"}
    assert set(tills["a"]) & set(tills["b"])
    files = [write_export(shop, f"{name}.csv", rows, header=header) for name, rows in tills.items()]
    for group in [files] if is_one_ingest else [[file] for file in files]:
        shop.ingest(*group)
    assert count_events(shop) == 240

    shop.ingest(write_export(shop, "b-2.csv", tills["b"] + build_till_rows(rng, 2), header=header))
    assert count_events(shop) == 360


def test_pages_preserve_split_orders(shop):
    rows = build_busy_days([1, 2])
    for index in range(4):
        write_export(shop, f"in/{index}.csv", rows[index * 65 : (index + 1) * 65])
    shop.ingest(shop.directory / "in")
    assert count_events(shop) == len(rows)


def test_ambiguous_shards_need_setting(shop):
    rows = build_busy_days([1, 2])
    for index in range(4):
        write_export(shop, f"in/{index}.csv", rows[index::4])
    with pytest.raises(InputError) as raised:
        shop.ingest(shop.directory / "in")
    assert raised.value.setting == "input.merge.disjoint_files"
    assert not shop.store.manifest.versions
    shop.configure(input=DISJOINT).ingest(shop.directory / "in")
    assert count_events(shop) == len(rows)


@pytest.mark.parametrize(("settings", "extra_count"), [(DISJOINT, 1), (OVERLAPPING, 0)])
@pytest.mark.parametrize(
    ("older_rows", "newer_rows", "line_count"),
    [
        (["09:00,,a,1,1"], ["15:30,,a,3,1"], 1),
        (["09:00,ann,a,1,1"], ["09:00,bob,a,1,1"], 1),
        (["09:00,,a,1,", "09:05,,b,1,", "09:09,,d,1,"], ["09:01,,c,1,", "09:09,,d,1,"], 4),
    ],
    ids=["a guest's time", "a customer", "guests without orders"],
)
def test_ambiguous_sale_needs_setting(
    shop, older_rows, newer_rows, line_count, settings, extra_count
):
    shop.ingest(
        write_export(shop, "a.csv", [f"2024-01-01 {row},paid" for row in older_rows], days_ago=1)
    )
    file = write_export(shop, "b.csv", [f"2024-01-01 {row},paid" for row in newer_rows])
    with pytest.raises(InputError) as raised:
        shop.ingest(file)
    assert (raised.value.code, raised.value.path) == ("ambiguous_overlap", str(file))
    shop.configure(input=settings).ingest(file)
    assert count_events(shop) == line_count + extra_count


def test_swapped_product_replaces_order_line(shop):
    rows = [f"2024-01-0{day} 12:00,ann,old,1,{day},paid" for day in (1, 2, 3)]
    shop.ingest(write_export(shop, "all.csv", rows, days_ago=1))
    shop.ingest(write_export(shop, "changes.csv", [rows[1].replace("old", "new")]))
    assert shop.read_events().product_id.tolist() == ["old", "new", "old"]


def test_reused_row_number_replaces_nothing(shop):
    header = "id,order_id,timestamp,customer_id,product_id\n"
    for day in (1, 2):
        shop.ingest(f"{header}1,50{day},2024-01-0{day} 14:00,ann,rye\n")
    assert count_events(shop) == 2
