"""Web server logs in the combined format."""

from datetime import datetime

from recsys.data.store.schema import ROW_ERROR
from support.native_rows import parse_events, select_events, select_rows
from support.source_samples import URL_PATTERNS, format_log_line


def parse_log(content, name="access.log"):
    return parse_events(content, name, input={"urls": URL_PATTERNS})


def test_read_ignores_irrelevant_requests():
    log = (
        format_log_line(1, "/p/rye", "Googlebot/2.1")
        + format_log_line(1, "/p/rye.jpg?v=2")
        + format_log_line(1, "/p/gone", status=404)
        + format_log_line(1, "/about")
    )
    assert select_rows(parse_log(log), "event") == [("ignore",)] * 4


def test_read_maps_urls_to_events():
    log = (
        format_log_line(2, "/c/bread")
        + format_log_line(3, "/p/rye%20loaf?ref=x")
        + format_log_line(4, "/login", user="ann")
        + format_log_line(5, "/buy?sku=rye%20loaf")
    )
    events = parse_log(log, "access.log.1")
    assert select_events(events, "event", "section", "product_id", "customer_id") == [
        ("browse", "bread", None, None),
        ("view", None, "rye loaf", None),
        ("login", None, None, "ann"),
        ("purchase", None, "rye loaf", None),
    ]
    assert events["timestamp"][0].as_py() == datetime(2024, 1, 10, 12, 2)
    assert len(events["visitor_id"].drop_null().unique()) == 1


def test_read_handles_irregular_requests():
    log = (
        format_log_line(1, "/p/old", status=301)
        + format_log_line(2, "/p/moved", status=302)
        + format_log_line(3, "/p/rye", status=304, user='""')
        + format_log_line(4, "/buy?sku=rye", "okhttp/4.9.0", status=302)
        + format_log_line(
            5, "/p/phone", "Mozilla/5.0 (Linux; Android 10; CUBOT X30) Chrome/99 Mobile"
        )
        + format_log_line(6, "/p/rye", "Mozilla/5.0 (compatible; Barkrowler/0.9)")
        + format_log_line(7, r"/p/\"odd\"")
        + "not a log line\n"
    )
    events = parse_log(log)
    assert events[ROW_ERROR][-1].is_valid
    assert select_events(events[:-1], "event", "product_id", "customer_id") == [
        ("view", "rye", None),
        ("purchase", "rye", None),
        ("view", "phone", None),
        ("view", '"odd"', None),
    ]
