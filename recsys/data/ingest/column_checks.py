"""Check that the values of an event source are consistent with its column mapping."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.data.ingest.column_mapping.aliases import (
    AMBIGUOUS_TOTAL_HEADERS,
    FALLBACK_ID_HEADERS,
    LINE_TOTAL,
)
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.ingest.customer_checks import check_customer_column
from recsys.data.ingest.errors import SettingRequiredError
from recsys.data.ingest.parsers import booleans, column_ops, numbers
from recsys.data.ingest.parsers.event_types import EVENT_TYPE_BY_ALIAS
from recsys.data.store.schema import METADATA_COLUMNS

_EVENT_HEADER_PATTERN = re.compile(
    r"(event|(?<!trans)action|activity|behaviou?r|interaction)(type|kind|name|code)?$|^belegart$"
)
_RECORD_TYPE_HEADER_PATTERN = re.compile("(transaction|receipt|record|row|line)?type")
_SCIENTIFIC_NOTATION_PATTERN = r"^\d([.,]\d+)?E\+\d\d$"
_FLAG_HEADER_PATTERN = re.compile(
    r"(is|was|has)?((?P<click>click(ed)?)|purchased?|bought|ordered|converted|conversion|label)"
)
_MAX_EVENT_TYPE_COUNT = 50
_MIN_RATING_COUNT = 10
_MAX_OUTLIER_RATIO = 0.05
_MIN_ROW_COUNT = 100
_SAMPLE_ROW_COUNT = 20_000


def iter_checked_tables(tables: Iterable[pa.Table], headers: HeaderMatcher) -> Iterator[pa.Table]:
    """Yield `tables`, rejecting misleading columns and renaming totals that are per order."""
    renames: dict[str, str] | None = None
    for rows in tables:
        mapping = headers.match(rows.column_names)
        if c.EVENT not in mapping and c.EVENT not in headers.configured_mapping:
            _check_unmapped_event_columns(rows, mapping)
            _check_unmapped_flag_columns(rows, mapping)
        if renames is None and len(rows):
            sample = rows[:_SAMPLE_ROW_COUNT]
            if c.PRODUCT_ID in mapping and c.PRODUCT_ID not in headers.configured_mapping:
                _check_product_column(sample, mapping[c.PRODUCT_ID])
            _check_id_precision(sample, mapping)
            check_customer_column(sample, mapping, headers)
            has_order_totals = {c.ORDER_ID, LINE_TOTAL} <= mapping.keys()
            renames = {}
            if has_order_totals and LINE_TOTAL not in headers.configured_mapping:
                renames = _build_order_total_renames(sample, mapping[c.ORDER_ID])
        if c.RATING in mapping and not headers.settings.rating_scale:
            _check_rating_scale(_get_clean_column(rows, mapping[c.RATING]), mapping[c.RATING])
        yield rows.rename_columns(renames) if renames else rows


def _get_clean_column(rows: pa.Table, name: str) -> pa.ChunkedArray:
    return column_ops.clean_text(column_ops.get_column(rows, name))


def _check_unmapped_event_columns(rows: pa.Table, mapping: dict[str, str]) -> None:
    """Reject an unmapped column of event types, since all rows would be read as purchases."""
    mapped_columns = {*mapping.values(), *METADATA_COLUMNS} - {mapping.get(c.STATUS)}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if name in mapped_columns or column.type != pa.string():
            continue
        if _is_event_type_column(name, column, is_status=name == mapping.get(c.STATUS)):
            raise SettingRequiredError(
                "no event column is mapped, but another column looks like the event type. Under "
                '[input.columns] in {settings}, name it as event = "...", '
                'or set event = "" if every row is a purchase.',
                f"The column is {name!r}.",
                code="unmapped_event_column",
                setting="input.columns.event",
            )


def _check_unmapped_flag_columns(rows: pa.Table, mapping: dict[str, str]) -> None:
    """Reject an unmapped flag that marks impressions as clicked or views as purchased."""
    for name in (name for name in rows.column_names if name not in mapping.values()):
        if not (flag_match := _FLAG_HEADER_PATTERN.fullmatch(normalize_header(name))):
            continue
        ids = column_ops.parse_ids(_get_clean_column(rows, name))
        values = sorted(column_ops.list_distinct(ids))
        flags = [booleans.parse_flag(value) for value in values[:3]]
        if flags in ([0], [0, 1]):
            event_types = ("impression", "click") if flag_match["click"] else ("view", "purchase")
            false_value, true_value = [*values, "true" if values[0].isalpha() else "1"][:2]
            raise SettingRequiredError(
                "no event column is mapped, but a Boolean column holds each row's outcome. In "
                '{settings}, name it as event = "..." under [input.columns], and map its values '
                'under [input.event_names]. If every row is a purchase, set event = "".',
                f'The column is {name!r}. Did you mean {false_value} = "{event_types[0]}" '
                f'and {true_value} = "{event_types[1]}"?',
                code="unmapped_event_flag",
                setting="input.columns.event",
            )


def _check_rating_scale(ratings: pa.ChunkedArray, name: str) -> None:
    """Reject `ratings` that are not on a 1 to 5 scale, since values above 3 count as positive."""
    texts = column_ops.parse_ids(ratings)
    candidates_by_text = {
        text: numbers.parse_number_candidates(text) for text in column_ops.list_distinct(texts)
    }
    values_by_text = {
        text: min(candidates.values())
        for text, candidates in candidates_by_text.items()
        if candidates
    }
    values = values_by_text.values()
    if not values:
        return
    # A single out-of-range rating is an invalid row, and a few low ratings are inconclusive.
    outliers = [text for text, value in values_by_text.items() if value > 5]
    outlier_count = pc.sum(pc.is_in(texts, pa.array(outliers, pa.string()))).as_py()
    rating_count = len(ratings) - ratings.null_count
    is_low = max(values) <= 1 and min(values) < 1 and rating_count >= _MIN_RATING_COUNT
    if is_low or outlier_count > max(1, _MAX_OUTLIER_RATIO * rating_count):
        raise SettingRequiredError(
            "its ratings are not on a scale of 1 to 5. Give the lowest and the highest in "
            '{settings} under [input], as rating_scale = [0, 10]; or set rating = "" under '
            "[input.columns].",
            f"{name!r} ranges from {min(values):g} to {max(values):g}.",
            code="unknown_rating_scale",
            setting="input.rating_scale",
        )


def _is_event_type_column(name: str, column: pa.ChunkedArray, is_status: bool) -> bool:
    if len(column[:1000].unique()) > _MAX_EVENT_TYPE_COUNT:
        return False
    counts = pc.value_counts(column_ops.clean_text(column).drop_null())
    event_types = [
        EVENT_TYPE_BY_ALIAS.get(normalize_header(value))
        for value in counts.field("values").to_pylist()
    ]
    if set(event_types) <= {"purchase"}:
        return False
    if _EVENT_HEADER_PATTERN.search(normalize_header(name)) and len(event_types) > 1:
        return True
    # A record type column that mixes purchases with other types, such as fees.
    if _RECORD_TYPE_HEADER_PATTERN.fullmatch(normalize_header(name)) and "purchase" in event_types:
        return True
    known_count = counts.field("counts").filter(pa.array(map(bool, event_types))).to_numpy().sum()
    has_returns = {"purchase", "return"} <= set(event_types) and not is_status
    has_browsing = not {"view", "cart", *c.FEEDBACK_KINDS}.isdisjoint(event_types)
    return bool((has_browsing or has_returns) and 2 * known_count >= len(column))


def _check_id_precision(rows: pa.Table, mapping: dict[str, str]) -> None:
    """Reject ids that a spreadsheet rounded to scientific notation (5E+17), which merges ids."""
    for native_name in (c.PRODUCT_ID, c.CUSTOMER_ID, c.ORDER_ID, c.ROW_ID):
        if native_name not in mapping:
            continue
        ids = column_ops.parse_ids(_get_clean_column(rows, mapping[native_name]))
        is_rounded = pc.match_substring_regex(ids, _SCIENTIFIC_NOTATION_PATTERN)
        if (pc.mean(is_rounded).as_py() or 0) > 0.5:
            raise SettingRequiredError(
                f"a spreadsheet has rounded its {native_name} values. Export it again, or name "
                f'another column as {native_name} = "..." under [input.columns] in {{settings}}.',
                f"The column is {mapping[native_name]!r}.",
                code="rounded_ids",
                setting=f"input.columns.{native_name}",
            )


def _check_product_column(rows: pa.Table, name: str) -> None:
    """Reject the column `name` as a line id if it is unique while a fallback id column repeats."""

    def compute_distinct_ratio(name: str) -> float:
        values = _get_clean_column(rows, name).drop_null()
        return len(values.unique()) / len(values) if len(values) >= _MIN_ROW_COUNT else 0

    fallback_columns = [
        other_name
        for other_name in rows.column_names
        if normalize_header(other_name) in FALLBACK_ID_HEADERS.split() and other_name != name
    ]
    repeating_columns = [
        other_name
        for other_name in fallback_columns
        if 0 < compute_distinct_ratio(other_name) < 0.9
    ]
    if repeating_columns and compute_distinct_ratio(name) == 1:
        raise SettingRequiredError(
            "the product_id column is different on every row, like an order line id. "
            'Map the correct column in {settings} under [input.columns] as product_id = "...".',
            f"The column is {name!r}. Did you mean {repeating_columns[0]!r}?",
            code="line_id_as_product",
            setting="input.columns.product_id",
        )


def _build_order_total_renames(rows: pa.Table, order_id_header: str) -> dict[str, str]:
    """Build new names for the total columns that are constant within most multi-line orders."""
    order_ids = _get_clean_column(rows, order_id_header).to_pandas()
    is_multiline = order_ids.notna() & order_ids.duplicated(keep=False)
    renames = {}
    for name in rows.column_names:
        if normalize_header(name) in AMBIGUOUS_TOTAL_HEADERS.split():
            totals = _get_clean_column(rows, name).to_pandas()[is_multiline]
            if (totals.groupby(order_ids).nunique() <= 1).mean() > 0.5:
                renames[name] = f"{name} of the order"
    return renames
