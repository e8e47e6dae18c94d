"""Check the values of an event source's customer column for signs of a wrong mapping."""

import pandas as pd
import pyarrow as pa

from recsys.core import columns as c
from recsys.core.text import format_count
from recsys.data.ingest.column_mapping.aliases import (
    CUSTOMER_ID_HEADERS,
    EMAIL_HEADERS,
    TIME_COLUMNS,
)
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.errors import SettingRequiredError
from recsys.data.ingest.parsers import column_ops

_MIN_CUSTOMERS_PER_GROUP = 5  # median, for a column to be a channel or a segment
_MIN_VISIT_COUNT = 10
_MIN_OTHER_ID_COUNT = 5
_MIN_ORDER_COUNT = 30
_GUEST_PLACEHOLDERS = """na nan none null nil undefined unknown missing guest anonymous anon walkin
    walkincustomer cash nocustomer gast invite invitado 0"""  # in `normalize_header` form


def check_customer_column(rows: pa.Table, mapping: dict[str, str], headers: HeaderMatcher) -> None:
    """Raise SettingRequiredError if the customer column holds groups or a guest placeholder.

    `mapping` maps native names to the headers of `rows`.
    """
    if c.CUSTOMER_ID not in mapping:
        return
    ids = _parse_id_column(rows, mapping[c.CUSTOMER_ID])
    if c.CUSTOMER_ID not in headers.configured_mapping:
        _check_customer_granularity(rows, ids, mapping[c.CUSTOMER_ID])
    if headers.settings.guest_ids is None:
        _check_guest_placeholder(rows, ids, mapping)


def _parse_id_column(rows: pa.Table, name: str) -> pd.Series:
    texts = column_ops.clean_text(column_ops.get_column(rows, name))
    return column_ops.parse_ids(texts).to_pandas()


def _check_customer_granularity(rows: pa.Table, ids: pd.Series, name: str) -> None:
    """Reject the column `name` if its `ids` each cover many ids or e-mail addresses of another."""
    aliases = {*CUSTOMER_ID_HEADERS.split(), *EMAIL_HEADERS.split(), "contactemail"} - {"visitorid"}
    aliases -= {normalize_header(name)}
    for other_name in rows.column_names:
        if normalize_header(other_name) not in aliases:
            continue
        counts = _parse_id_column(rows, other_name).groupby(ids).nunique()
        if (
            counts.median() >= _MIN_CUSTOMERS_PER_GROUP
            and counts.sum() >= 2 * _MIN_CUSTOMERS_PER_GROUP
        ):
            raise SettingRequiredError(
                "each value of the customer_id column covers many customers. Map the "
                'correct column in {settings} under [input.columns] as customer_id = "...".',
                f"The column is {name!r}, with {format_count(len(counts), 'distinct value')}. "
                f"Did you mean {other_name!r}?",
                code="group_as_customer",
                setting="input.columns.customer_id",
            )


def _check_guest_placeholder(rows: pa.Table, ids: pd.Series, mapping: dict[str, str]) -> None:
    """Reject the most frequent id if it is a guest placeholder or has most orders or visitors."""
    visit_column = next(
        mapping[name]
        for name in (c.ORDER_ID, c.VISITOR_ID, *TIME_COLUMNS, c.CUSTOMER_ID)
        if name in mapping
    )
    visit_counts = _parse_id_column(rows, visit_column).groupby(ids).nunique()
    if len(visit_counts) < 2:
        return
    commonest_id = str(visit_counts.idxmax())
    visit_count = visit_counts.max()
    is_placeholder = (
        normalize_header(commonest_id) in ("", *_GUEST_PLACEHOLDERS.split()) or commonest_id == "-1"
    )
    is_dominant = (
        visit_column in (mapping.get(c.ORDER_ID), mapping.get(c.VISITOR_ID))
        and visit_count > max(_MIN_ORDER_COUNT, visit_counts.sum() / 2)
        and len(visit_counts) > _MIN_OTHER_ID_COUNT
    )
    # Where customers are numbered from 0, id 0 is no more frequent than the others.
    is_frequent = visit_count >= max(_MIN_VISIT_COUNT, 3 * visit_counts.nlargest(2).iloc[-1])
    if is_dominant or (is_placeholder and is_frequent):
        raise SettingRequiredError(
            "one customer id has far more orders or visits than any other, like a placeholder for "
            'guests. In {settings} under [input], set guest_ids = ["..."] if it is one, or '
            "guest_ids = [] if it is a customer.",
            f"The id is {commonest_id!r}, in {(ids == commonest_id).mean():.0%} of the rows.",
            code="guest_placeholder",
            setting="input.guest_ids",
        )
