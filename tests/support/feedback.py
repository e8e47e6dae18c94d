"""Logs with impressions and clicks."""

_HEADER = (
    "timestamp,customer_id,visitor_id,product_id,event,trace_id,list_name,rank,quantity,price\n"
)


def build_feedback_log(*rows):
    """Return CSV text. Each of `rows` starts with a day of January 2024; its tail is optional."""
    return _HEADER + "".join(f"2024-01-{row}{',' * (9 - row.count(','))}\n" for row in rows)
