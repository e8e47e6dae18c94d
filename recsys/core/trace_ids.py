"""Trace ids, which identify where a product was displayed.

`discover.3.champion` is a list name, a rank and an arm. A trace id contains no customer data and
is parsed without a lookup. Impressions and clicks store one as their section; there, the list
name is unrestricted and the rank is optional.
"""

from functools import lru_cache

URL_PARAMETER = "rec"
UNNAMED_LIST = "unnamed"  # the list of an event that names none

_NAME_PATTERN = "[a-z][a-z0-9_]*"
PUBLISHED_PATTERN = rf"{_NAME_PATTERN}\.\d{{1,3}}(?:\.{_NAME_PATTERN})?"
# The groups are the list name and the rank.
STORED_PATTERN = rf"^(.*)\.(\d{{0,9}})(?:\.{_NAME_PATTERN})?$"
URL_PATTERN = rf"[?&]{URL_PARAMETER}=({PUBLISHED_PATTERN})"


@lru_cache(1000)
def build_trace_ids(list_name: str, count: int, arm: str | None) -> tuple[str, ...]:
    """Return the trace ids of ranks 1 to `count` in the list `list_name`."""
    suffix = f".{arm}" if arm else ""
    return tuple(f"{list_name}.{rank}{suffix}" for rank in range(1, count + 1))


def append_trace_id(url: str, trace_id: str) -> str:
    """Return `url` with `trace_id` as its last query parameter."""
    base_url, hash_sign, fragment = url.partition("#")
    separator = "&" if "?" in base_url else "?"
    return f"{base_url}{separator}{URL_PARAMETER}={trace_id}{hash_sign}{fragment}"
