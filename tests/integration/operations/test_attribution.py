"""Impressions and clicks: reading them from the store, and crediting purchases to them."""

import json
from copy import deepcopy
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from recsys.data.simulation.storefront import Storefront
from recsys.operations.monitoring.readout import compute_readout
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.recommenders.methods.buy_again import BuyAgain
from support.feedback import build_feedback_log
from support.histories import build_history
from support.scoring import score_in_memory


def compute_funnel_by_rank(shop):
    """Return the impression, click and purchase counts and the revenue, by list name and rank."""
    lists = compute_readout(shop.load_history(), shop.workspace).attribution.lists
    return {
        (name, rank): tuple(counts.model_dump().values())
        for name, list_counts in lists.items()
        for rank, counts in list_counts.ranks.items()
    }


def read_sections(shop):
    events = shop.read_events()
    return list(zip(events.event, events.section.fillna(""), strict=True))


def test_ingest_classifies_feedback_events(shop):
    shop.ingest(
        build_feedback_log(
            "01 10:00,ann,,rye,impression,discover.2.champion",
            "01 10:01,ann,,pie,Impression,,Top 10.5,3",
            "01 10:02,ann,,jam,impression",
            "01 10:03,ann,,rye,click,discover.2.champion",
            "01 10:04,ann,,rye,view",
            "01 10:05,bob,,rye,click,4bf92f3577b34da6",
            "01 10:06,bob,,tea,view,newsletter.1",
            "01 10:07,cy,,rye,impression,,home",
        )
    )
    assert read_sections(shop) == [
        ("impression", "discover.2.champion"),
        ("impression", "Top 10.5.3"),
        ("impression", "unnamed."),
        ("click", "discover.2.champion"),
        ("view", ""),
        ("view", ""),
        ("click", "newsletter.1"),
        ("impression", "home."),
    ]
    history_events = (
        shop.load_history().to_frame().astype(str)[["customer_id", "product_id", "event"]]
    )
    assert history_events.agg(" ".join, axis=1).tolist() == [
        "ann rye view",
        "bob rye view",
        "bob tea view",
    ]
    assert ("Top 10.5", 3) in compute_funnel_by_rank(shop)


def test_list_name_whitespace_is_normalized(shop):
    names = ["For you", "For\xa0you", "For\tyou", '"For\n  you"']
    rows = (f"01 10:0{n},ann,,rye,impression,,{name},1" for n, name in enumerate(names))
    shop.ingest(build_feedback_log("01 09:00,ann,,pie,purchase", *rows))
    assert compute_funnel_by_rank(shop) == {("For you", 1): (4, 0, 0, 0)}


def test_analytics_exports_yield_feedback(shop):
    def build_ga4_event(second, name, items, **parameters):
        event_parameters = [
            {"key": key, "value": {"string_value": value}} for key, value in parameters.items()
        ]
        time = str((1704103200 + second) * 10**6)
        return {
            "event_timestamp": time,
            "event_name": name,
            "user_pseudo_id": "1.1",
            "items": items,
            "event_params": event_parameters,
        }

    def build_segment_event(second, event, **properties):
        time = f"2024-01-02T10:00:{second:02}Z"
        return {
            "type": "track",
            "event": event,
            "anonymousId": "a",
            "messageId": second,
            "timestamp": time,
            "properties": properties,
        }

    rye, pie = ({"item_id": sku, "item_list_id": "(not set)"} for sku in ("rye", "pie"))
    files = {
        "ga4.jsonl": [
            build_ga4_event(
                0,
                "view_item_list",
                [rye | {"item_list_index": "0"}, pie | {"item_list_index": "1"}],
                item_list_name="Home",
            ),
            build_ga4_event(1, "select_item", [pie]),
            build_ga4_event(2, "select_item", [rye, pie]),
            build_ga4_event(3, "view_item_list", [rye | {"item_list_id": "discover.4.b"}]),
            build_ga4_event(
                4, "view_item", [rye], page_location="https://x.org/rye?a=1&rec=discover.4.b#top"
            ),
            build_ga4_event(5, "view_item", [pie], page_location="https://x.org/pie"),
        ],
        "segment.jsonl": [
            build_segment_event(
                1,
                "Product List Viewed",
                list_id="deals",
                category="Cake",
                products=[{"product_id": "rye"}, {"sku": "pie"}],
            ),
            build_segment_event(
                2, "Product List Viewed", list_id="more", products=[{"sku": "pie", "position": 5}]
            ),
            build_segment_event(5, "Product Clicked", product_id="pie", position=2),
            build_segment_event(
                3, "Product Viewed", product_id="rye", url="https://x.org/rye?rec=newsletter.1.a"
            ),
            build_segment_event(4, "Product List Viewed", category="Bread"),
        ],
    }
    shop.ingest(
        *(shop.write_file("\n".join(map(json.dumps, rows)), name) for name, rows in files.items())
    )
    assert {key: counts[:2] for key, counts in compute_funnel_by_rank(shop).items()} == {
        ("Home", 1): (1, 0),
        ("Home", 2): (1, 1),
        ("discover", 4): (1, 1),
        ("deals", 1): (1, 0),
        ("deals", 2): (1, 1),
        ("more", 5): (1, 0),
        ("newsletter", 1): (0, 1),
    }
    browsed_sections = [section for kind, section in read_sections(shop) if kind == "browse"]
    assert browsed_sections == ["", "", "Cake", "", "Bread"]


def test_last_click_gets_net_revenue(shop):
    shop.ingest(
        build_feedback_log(
            "01 10:00,ann,,tee,click,first.1",
            "02 10:00,ann,,tee,click,last.2",
            "02 10:01,ann,,tee,click,last.2",
            "03 10:00,ann,,tee-m,purchase,,,,3,10",
            "05 10:00,ann,,tee-m,return,,,,1,10",
            "12 10:00,ann,,tee-s,purchase,,,,1,10",
            "02 09:00,bob,,cap,purchase,,,,1,5",
            "02 10:00,bob,,cap,click,first.1",
            "02 10:00,,phone,cap,click,first.1",
            "02 11:00,,phone,cap,purchase,,,,1,5",
            "02 11:00,,,cap,purchase,,,,1,5",
        ),
        products="id,parent_id\ntee-s,tee\ntee-m,tee\ncap,\n",
    )
    assert compute_funnel_by_rank(shop) == {("first", 1): (0, 3, 1, 5), ("last", 2): (0, 1, 1, 20)}
    fallback = score_in_memory(BestSellers(), shop.load_history()).fallback_table
    assert set(fallback.product_id) == {"tee", "cap"}


def test_totals_equal_reference_count(shop, small_bakery):
    storefront = Storefront(deepcopy(small_bakery))
    lists = score_in_memory(BuyAgain(), build_history(storefront.events))
    for _ in range(35):
        storefront.simulate_day(pd.concat([lists.main_list_table, lists.read_table("discover")]))
    events = storefront.events.dropna(subset="customer_id")
    purchases = events[events.event == "purchase"]
    is_repeated = purchases.duplicated(["customer_id", "product_id"], keep=False)
    returned = purchases[~is_repeated].sample(40, random_state=0)
    returns = returned.assign(event="return", timestamp=returned.timestamp + timedelta(minutes=1))
    shop.ingest(pd.concat([events, returns]))

    recent_events = events[events.timestamp >= str(storefront.current_date - timedelta(28))]
    clicks = recent_events[recent_events.event == "click"]
    net_purchases = purchases.drop(returned.index)
    pairs = net_purchases.reset_index().merge(
        clicks, on=["customer_id", "product_id"], suffixes=("", "_click")
    )
    pairs = pairs[(pairs.timestamp - pairs.timestamp_click).between(timedelta(0), timedelta(7))]
    credited = pairs.sort_values(["timestamp_click", "trace_id_click"]).drop_duplicates(
        "index", keep="last"
    )
    expected = pd.DataFrame(
        {
            "shown": recent_events[recent_events.event == "impression"].trace_id.value_counts(),
            "clicked": clicks.trace_id.value_counts(),
            "bought": credited.trace_id_click.value_counts(),
            "revenue": (credited.quantity * credited.price).groupby(credited.trace_id_click).sum(),
        }
    ).fillna(0)
    actual = {
        f"{name}.{rank}.champion": counts
        for (name, rank), counts in compute_funnel_by_rank(shop).items()
    }
    assert len(actual) == 20 and expected.bought.sum() > 300
    np.testing.assert_allclose(
        [actual[trace_id] for trace_id in expected.index], expected, atol=0.01
    )
    assert (
        expected.clicked["recommendations.1.champion"]
        > 2 * expected.clicked["recommendations.9.champion"]
    )


def test_attribution_uses_resolved_product_id(shop):
    log = build_feedback_log("01 10:00,ann,,RYE,click,home.1", "01 11:00,ann,,rye,purchase,,,,1,5")
    shop.ingest(log, products="id\nrye\n")
    assert shop.load_history().has_renamed_ids
    assert compute_funnel_by_rank(shop) == {("home", 1): (0, 1, 1, 5)}


CLICKS = build_feedback_log("01 09:00,ann,,coat,click,top.1", "01 09:00,ann,,hat,click,top.2")
SHOPIFY_HEADER = (
    "Name,Email,Financial Status,Subtotal,Discount Amount,Created at,"
    "Lineitem quantity,Lineitem name,Lineitem price,Lineitem discount\n"
)
LOG_HEADER = "timestamp,customer_id,product_id,order_id,quantity,price,"
DISCOUNTED_ORDERS = {
    "order": (
        SHOPIFY_HEADER + "#1,ann,paid,60,90,2024-01-01 10:00,1,coat,100,0\n#1,,,,,,2,hat,25,0\n",
        [40, 20],
    ),
    "line": (
        SHOPIFY_HEADER + "#1,ann,paid,90,60,2024-01-01 10:00,1,coat,100,60\n#1,,,,,,2,hat,25,0\n",
        [40, 50],
    ),
    "shipping": (
        SHOPIFY_HEADER + "#1,ann,paid,150,9,2024-01-01 10:00,1,coat,100,0\n#1,,,,,,2,hat,25,0\n",
        [100, 50],
    ),
    "line with return": (
        LOG_HEADER + "discount_amount\n2024-01-01 10:00,ann,coat,1,1,100,0\n"
        "2024-01-01 10:00,ann,hat,1,2,25,10\n2024-01-02 10:00,ann,hat,2,-1,25,\n",
        [100, 20],
    ),
    "repeated on each line, with only a date": (
        LOG_HEADER
        + "order_discount\n2024-01-01,ann,coat,1,1,100,30\n2024-01-01,ann,hat,1,2,25,30\n",
        [80, 40],
    ),
    "Wix coupon and refunded unit": (
        "Order number,Date created,Time,Contact email,Item,Qty,Quantity refunded,Price,"
        "Coupon code,Shipping rate,Total\n"
        '1,"Jan 1, 2024",10:00:00 AM,ann,coat,1,0,100,SAVE,5,125\n'
        '1,"Jan 1, 2024",10:00:00 AM,ann,hat,2,1,25,SAVE,5,125\n',
        [80, 20],
    ),
    "Magento refunded units": (
        "increment_id,created_at,customer_id,sku,qty_ordered,qty_refunded,price,discount_amount\n"
        "1,2024-01-01 10:00:00,ann,coat,4,1,25,20\n1,2024-01-01 10:00:00,ann,hat,1,1,25,0\n",
        [60, 0],
    ),
}


@pytest.mark.parametrize("name", DISCOUNTED_ORDERS)
def test_revenue_is_after_discounts(shop, name):
    orders, expected = DISCOUNTED_ORDERS[name]
    shop.ingest(CLICKS, orders)
    assert [counts[-1] for counts in compute_funnel_by_rank(shop).values()] == expected


def test_uplift_revenue_is_after_discounts(shop):
    shop.configure(holdout={"share": 0.5, "since": "2024-01-02"})
    lines = (f"2024-01-0{day},c{n},coat,{day}-{n},1,100,60\n" for n in range(40) for day in (1, 2))
    shop.ingest(LOG_HEADER + "line_discount\n" + "".join(lines))
    _, revenue = compute_readout(shop.load_history(), shop.workspace).uplift.effects
    assert revenue.control_mean == pytest.approx(40)


def test_bot_impressions_are_not_counted(shop):
    bot_rows = [f"01 10:{n // 60:02}:{n % 60:02},,bot,rye,impression,top.1" for n in range(1001)]
    customer_rows = [f"01 11:00:{n % 20:02},ann,,p{n},impression,top.1" for n in range(1001)]
    shop.ingest(build_feedback_log(*bot_rows, *customer_rows, "01 12:00,,bot,rye,click,top.1"))
    assert compute_funnel_by_rank(shop) == {("top", 1): (1001, 0, 0, 0)}


def test_single_zero_rank_shifts_nothing(shop):
    lines = [f"01 10:00,c{n},,rye,impression,,top,{min(n, 1)}" for n in range(5)]
    shop.ingest(build_feedback_log(*lines, "01 11:00,c0,,rye,view"))
    assert compute_funnel_by_rank(shop) == {("top", 1): (4, 0, 0, 0)}
