import numpy as np

from support.histories import HEADER, build_history


def test_bot_events_are_dropped():
    header = "timestamp,customer_id,visitor_id,product_id,event\n"
    bot_views = "".join(
        f"2024-01-01 10:{n // 60:02}:{n % 60:02},,bot,a,view\n" for n in range(1500)
    )
    history = build_history(header + "2024-01-01 09:00,c,,b,view\n" + bot_views)
    assert history.attention(7).argmax() == 1


def test_dst_transition_preserves_event_day():
    times = ["2024-03-31 02:30", "2024-03-31 23:59", "2024-10-27 02:30", "2024-10-27 23:59"]
    log = HEADER + "".join(f"{time},c,p,view,,,\n" for time in times)
    days = build_history(log, time_zone="Europe/Berlin").log.time.astype(int).astype("M8[D]")
    assert days.astype(str).tolist() == [time[:10] for time in times]


def test_prices_without_rate_are_unknown():
    rows = ["a,10,EUR", "b,10,eur", "c,1000,JPY", "d,£10,"]
    log = "date,user,sku,price,currency\n" + "".join(f"2024-01-01,u,{row}\n" for row in rows)
    history = build_history(log)
    np.testing.assert_equal(history.log.price, [10, 10, np.nan, np.nan])
    assert history.currencies.unconverted_currencies == ("GBP", "JPY")
    converted = build_history(log, currency={"rates": {"JPY": 0.005, "GBP": 1.5}})
    assert converted.log.price.tolist() == [10, 10, 5, 15]
