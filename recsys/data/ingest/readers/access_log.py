"""Read web server logs in the combined format of nginx and Apache."""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from crawlerdetect import CrawlerDetect
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core import trace_ids
from recsys.data.ingest.errors import SettingRequiredError
from recsys.data.ingest.parsers import arrow_conversion, column_ops
from recsys.data.ingest.readers import streams
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR

_STATIC_ASSET_PATTERN = re.compile(
    r"(?i)\.(css|js|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|ttf|mp4)$"
)
# HTTP clients of a shop's own mobile app, which must not count as crawlers.
_MOBILE_APP_AGENT_PATTERN = re.compile(r"okhttp/|Dart/|Dalvik/|.*\bCFNetwork/")
_CRAWLER_DETECTOR = CrawlerDetect()

# [host:port] address - user [time] "request" status size "referrer" "agent"
_PARSE_FIELDS_SQL = rf"""
    WITH quoted AS (
        SELECT {LINE_NUMBER}, string_split(replace(replace(replace(
            text, '\\', '%5C'), '\"', '%22'), ' "" [', ' - ['), '"') AS parts FROM lines),
    split AS (
        SELECT *, string_split(split_part(parts[1], ' [', 1), ' ') AS client FROM quoted)
    SELECT {LINE_NUMBER}, client[-3] || ' ' || coalesce(parts[6], 'None') AS device,
        nullif(client[-1], '-') AS user, parts[2] AS request, parts[6] AS agent,
        TRY_CAST(parts[3][2:4] AS INT) AS status,
        try_strptime(split_part(parts[1], ' [', 2), '%d/%b/%Y:%H:%M:%S %z] ') AS time
    FROM split
"""


def read_rows(
    file: Path,
    encoding: str,
    url_patterns: dict[str, re.Pattern[str]],
    connection: DuckDBPyConnection,
) -> Iterator[pa.Table]:
    """Yield the requests in `file` as event rows, classified by `url_patterns`."""
    if not url_patterns:
        raise SettingRequiredError(
            "an access log needs URL patterns, under [input.urls] in {settings}.",
            code="missing_url_patterns",
            setting="input.urls",
        )
    with connection.cursor() as cursor:
        for lines, line_numbers, _ in streams.iter_line_chunks(file, encoding):
            rows = pa.table({"text": lines, LINE_NUMBER: line_numbers})
            cursor.register("lines", arrow_conversion.split_into_batches(rows))
            yield _convert_hits_to_events(
                cursor.sql(_PARSE_FIELDS_SQL).to_arrow_table(), url_patterns
            )


def _convert_hits_to_events(hits: pa.Table, url_patterns: dict[str, re.Pattern[str]]) -> pa.Table:
    group_names = {name for pattern in url_patterns.values() for name in pattern.groupindex}
    names = sorted({c.EVENT, c.PRODUCT_ID, c.CUSTOMER_ID, c.VISITOR_ID, c.TRACE_ID, *group_names})
    struct_type = pa.struct(dict.fromkeys(names, pa.string()))
    request_fields = column_ops.map_distinct(
        hits["request"], partial(_parse_request, url_patterns=url_patterns), struct_type
    )
    columns = dict(zip(names, request_fields.flatten(), strict=True))
    is_human = pc.invert(column_ops.map_distinct(hits["agent"], _is_crawler, pa.bool_()))
    is_human = pc.or_(pc.fill_null(is_human, True), pc.is_valid(hits["user"]))
    is_event = pc.and_(is_human, _is_successful(hits["status"], columns[c.EVENT]))
    device_hashes = column_ops.map_distinct(hits["device"], _hash_device, pa.string())
    columns[c.CUSTOMER_ID] = pc.coalesce(columns[c.CUSTOMER_ID], hits["user"])
    columns[c.VISITOR_ID] = pc.coalesce(columns[c.VISITOR_ID], device_hashes)
    columns = {name: pc.if_else(is_event, column, None) for name, column in columns.items()}
    columns[c.EVENT] = pc.fill_null(columns[c.EVENT], c.IGNORED_KIND)
    is_well_formed = pc.and_(pc.is_valid(hits["time"]), pc.is_valid(hits["status"]))
    row_errors = pc.if_else(is_well_formed, None, "is not in the combined log format")
    return pa.table(
        columns | {c.TIMESTAMP: hits["time"], LINE_NUMBER: hits[LINE_NUMBER], ROW_ERROR: row_errors}
    )


def _parse_request(request: str, url_patterns: dict[str, re.Pattern[str]]) -> dict[str, str] | None:
    """Return the event type and the named groups of the first of `url_patterns` that matches."""
    method, url = f"{request} ".split(" ")[:2]
    if method not in ("GET", "POST") or _STATIC_ASSET_PATTERN.search(url.partition("?")[0]):
        return None
    for event_type, pattern in url_patterns.items():
        if match := pattern.search(url):
            fields = {name: unquote(value) for name, value in match.groupdict().items() if value}
            trace_match = re.search(trace_ids.URL_PATTERN, url)
            return (
                {c.EVENT: event_type}
                | fields
                | ({c.TRACE_ID: trace_match[1]} if trace_match else {})
            )
    return None


def _is_successful(status: pa.ChunkedArray, event_type: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a mask of the successful requests that have an `event_type`.

    A redirect (302 or 303) serves no page, but is the usual response to a successful form
    submission.
    """
    is_served = pc.or_(pc.less(status, 300), pc.equal(status, 304))
    is_page_view = pc.is_in(event_type, pa.array(["view", "browse", "search"]))
    is_form_redirect = pc.and_not(pc.is_in(status, pa.array([302, 303], pa.int32())), is_page_view)
    is_successful = pc.fill_null(pc.or_(is_served, is_form_redirect), False)
    return pc.and_(is_successful, pc.is_valid(event_type))


def _hash_device(device: str) -> str:
    return hashlib.sha256(device.encode()).hexdigest()[:16]


@lru_cache(100_000)
def _is_crawler(agent: str) -> bool:
    return agent in ("", "-") or bool(
        not _MOBILE_APP_AGENT_PATTERN.match(agent) and _CRAWLER_DETECTOR.isCrawler(agent)
    )
