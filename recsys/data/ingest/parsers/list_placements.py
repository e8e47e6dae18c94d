"""Resolve the placement of an impression or a click from its trace id, or its list and rank."""

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core import trace_ids
from recsys.data.ingest.parsers import column_ops


def resolve_placements(
    events: dict[str, pa.Array], raw_columns: dict[str, pa.ChunkedArray]
) -> dict[str, pa.Array]:
    """Return `events` with the placement of each impression and click as its section.

    A click with no placement becomes a view, and a view with a trace id becomes a click.
    """
    event_types = events[c.EVENT]
    sections = events[c.SECTION]
    is_feedback = pc.is_in(event_types, pa.array(c.FEEDBACK_KINDS))
    if c.TRACE_ID not in raw_columns and not pc.any(is_feedback).as_py():
        return events
    null_column = pa.chunked_array([pa.nulls(len(event_types), pa.string())])
    raw_trace_ids, list_names, ranks = (
        column_ops.parse_ids(raw_columns.get(name, null_column))
        for name in (c.TRACE_ID, c.LIST_NAME, c.RANK)
    )
    list_names = column_ops.map_distinct(list_names, _normalize_whitespace, pa.string())
    # Ignore other systems' trace ids. A recsys trace id may also be in the list name column.
    valid_trace_ids = pc.coalesce(
        *(
            _mask_non_matching(column, f"^{trace_ids.PUBLISHED_PATTERN}$")
            for column in (raw_trace_ids, list_names)
        )
    )
    is_impression = pc.fill_null(pc.equal(event_types, c.IMPRESSION), False)
    # The format that `recsys events` prints.
    stored_placements = _mask_non_matching(sections, trace_ids.STORED_PATTERN)
    list_names = pc.coalesce(list_names, pc.if_else(is_impression, trace_ids.UNNAMED_LIST, None))
    list_placements = pc.binary_join_element_wise(
        list_names, _mask_non_matching(ranks, r"^\d{1,9}$").fill_null(""), "."
    )
    placements = pc.if_else(
        is_feedback,
        pc.coalesce(valid_trace_ids, stored_placements, list_placements),
        valid_trace_ids,
    )
    is_view_or_click = pc.is_in(event_types, pa.array(["view", c.CLICK]))
    view_or_click_types = pc.if_else(pc.is_valid(placements), c.CLICK, "view")
    event_types = pc.if_else(is_view_or_click, view_or_click_types, event_types)
    has_placement = pc.is_in(event_types, pa.array(c.FEEDBACK_KINDS))
    return events | {
        c.EVENT: event_types,
        c.SECTION: pc.if_else(has_placement, placements, sections),
    }


def _normalize_whitespace(name: str) -> str | None:
    """Collapse whitespace: `name` is often a heading with line breaks and non-breaking spaces."""
    return " ".join(name.split()) or None


def _mask_non_matching(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(column, pattern), column, None)
