"""Lists as tables, in the shop's own ids."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from recsys.core import columns as c
from recsys.core.arrays import FloatArray, IntArray
from recsys.core.settings.lists import ListSettings
from recsys.core.trace_ids import build_trace_ids
from recsys.data.history import CustomerHistory
from recsys.data.history.pairs import Pairs
from recsys.recommenders.scores import Eligibility, GlobalScores, MatrixScores
from recsys.scoring.block_scorer import ScoredCustomers, ScoredList
from recsys.scoring.context import ScoringContext
from recsys.scoring.list_definitions import NamedList
from recsys.scoring.reasons import ReasonCandidate, ReasonCodes
from recsys.scoring.rules.rule_set import FilteredLists, RuleSet

AUDIENCE_INDEX_COLUMN = "place"  # the product's index in `ScoringContext.audience_products`
_VISIT_HALF_LIFE_DAYS = 60
# The reasons that are true of every product in a list with that source.
_REASONS_BY_LIST_SOURCE: dict[str, list[ReasonCandidate]] = {
    "best_sellers": [("best_seller", "", True, 0)],
    "trending": [("trending", "", True, 0)],
}


def get_list_columns(definition: ListSettings) -> list[str]:
    """Return the columns of a named list's table."""
    if not definition.is_personal:
        return [c.FOR_VALUE, *c.LIST_COLUMNS, *c.TRACING_COLUMNS]
    anchor = [c.ANCHOR_PRODUCT_ID] if definition.source == "viewed" else []
    return [*c.OUTPUT_TABLES[c.MAIN_LIST], *anchor, *([c.FOR_VALUE] if definition.per else [])]


def build_personal_table(
    context: ScoringContext, named_list: NamedList, scored: ScoredCustomers, customers: pd.Index
) -> pd.DataFrame:
    """Return the rows of `named_list` for all `customers`."""
    sublists = {
        value: _build_sublist_table(context, named_list.definition, scored_list, customers)
        for (name, value), scored_list in scored.lists.items()
        if name == named_list.name
    }
    if not named_list.definition.per:
        return sublists[None]
    return _concatenate_sublists(sublists, get_list_columns(named_list.definition))


def _build_sublist_table(
    context: ScoringContext, definition: ListSettings, scored: ScoredList, customers: pd.Index
) -> pd.DataFrame:
    is_listed = scored.products >= 0
    product_ids = context.codebook.empty_history.products
    rows = np.nonzero(is_listed)[0]
    reasons = ReasonCodes(scored.reason_codes[is_listed], scored.reason_arguments[is_listed])
    table = _build_list_table(
        context, scored.products, scored.scores, reasons, product_ids, "your_product"
    )
    table.insert(0, c.CUSTOMER_ID, decode_ids(rows, customers))
    table[c.IS_REPEAT] = scored.is_repeat[is_listed].astype(np.int8)
    if definition.source == "viewed":
        table[c.ANCHOR_PRODUCT_ID] = decode_ids(scored.anchor_products[rows], product_ids)
    return table


def build_unpersonalized_table(context: ScoringContext, named_list: NamedList) -> pd.DataFrame:
    """Return a best-seller or trending list, or a personal list's fallback."""
    source = named_list.definition.source
    sublists = {}
    for (_, value), rules in named_list.iter_sublists():
        # In a sublist, a parent counts only the sales of the variants that have that value.
        sublist_mask = rules.is_eligible if named_list.products_by_value else 1
        demand = context.popularity_scores[source] * sublist_mask
        lists = _rank_by_popularity(rules.sum_by_variant_group(demand), rules, named_list.k)
        reasons = context.reason_selector.select_general_reasons(
            lists.pairs, *_REASONS_BY_LIST_SOURCE.get(source, [])
        )
        reasons = context.reason_selector.apply_reserved_slot_reasons(reasons, lists)
        sublists[value] = _build_anonymous_table(context, lists, reasons, rules.anonymous_list_ids)
    return _concatenate_sublists(sublists, c.LIST_COLUMNS)


def _rank_by_popularity(demand: FloatArray, rules: RuleSet, k: int) -> FilteredLists:
    """Rank products by `demand`. Only a fallback list is padded with zero-demand products."""
    empty_pairs = Pairs.create_empty(1, len(demand))
    candidate_pairs = None
    is_eligible = rules.is_eligible
    if not rules.definition.is_personal:
        is_eligible = is_eligible & (demand > 0)
        indices = np.flatnonzero(is_eligible).astype(np.int32)
        candidate_pairs = Pairs.from_padded(
            indices[None, np.argsort(-demand[indices], kind="stable")], len(demand)
        )
    eligibility = Eligibility(is_eligible, empty_pairs)
    top = GlobalScores(demand).select_top_k(rules.compute_candidate_count(k), eligibility)
    return rules.fill_anonymous_lists(
        top, k, empty_pairs, use_reserved_slots=True, candidate_pairs=candidate_pairs
    )


def build_fallback_table(context: ScoringContext) -> pd.DataFrame:
    table = build_unpersonalized_table(context, context.named_lists[c.MAIN_LIST])
    return table.drop(columns=c.FOR_VALUE)


def build_product_page_table(
    context: ScoringContext,
    similarity: Any,
    reason: str,
    page_products: IntArray,
    page_ids: pd.Index,
) -> pd.DataFrame:
    """Return a list for each of `page_products`, from the product-by-product `similarity`."""
    rules = context.shop_rules
    eligible = Eligibility(rules.is_eligible, rules.find_variants(page_products))
    top = MatrixScores(similarity[page_products]).select_top_k(
        context.related_products.max_neighbour_count, eligible
    )
    # Do not pad a bought-together list with best-sellers, for which its title would be false.
    candidate_pairs = top.pairs if reason == "bought_with" else None
    lists = rules.fill_anonymous_lists(
        top, context.settings.top_k, eligible.excluded_pairs, False, candidate_pairs
    )
    pairs = lists.pairs
    reasons = context.reason_selector.select_general_reasons(
        pairs, (reason, "", pairs.is_in(top.pairs), page_products[pairs.row_indices])
    )
    table = _build_anonymous_table(context, lists, reasons, rules.anonymous_list_ids)
    table.insert(0, c.WITH_PRODUCT_ID, decode_ids(pairs.row_indices, page_ids))
    return table


def build_audience_table(
    context: ScoringContext, scored: ScoredCustomers, history: CustomerHistory, customers: IntArray
) -> pd.DataFrame:
    """Return the top eligible, consenting `customers` for each audience product.

    Scores are conditional on a visit, so they are multiplied by the probability of one.
    """
    events = history.events.interactions
    settings = context.settings
    visits = events.select_rows(np.unique(events.basket, return_index=True)[1])
    recent_visits = visits.sum_by_customer(visits.compute_decay(_VISIT_HALF_LIFE_DAYS)) + 0.1
    expected_visits = recent_visits * np.log(2) / _VISIT_HALF_LIFE_DAYS * settings.horizon_days
    visit_probabilities = -np.expm1(-expected_visits)[customers]
    frames = []
    for index, product in enumerate(context.audience_products):
        scores = scored.audience_scores[:, index] * visit_probabilities
        order = np.argsort(-scores, kind="stable")
        is_permitted = context.shop_rules.find_eligible_customers(history, product)
        is_contactable = (is_permitted & history.consents)[customers]
        top_rows = order[is_contactable[order]][: settings.outputs.audience_size]
        ids = {
            c.PRODUCT_ID: history.products[product],
            c.CUSTOMER_ID: history.customers[customers[top_rows]],
        }
        frames.append(pd.DataFrame(ids | {c.SCORE: scores[top_rows], AUDIENCE_INDEX_COLUMN: index}))
    return pd.concat(frames, ignore_index=True)


def add_trace_columns(rows: pd.DataFrame, name: str, arm: str | None = None) -> pd.DataFrame:
    """Return `rows` with columns for the list `name`, the `arm` and each row's trace id."""
    ranks = rows[c.RANK].to_numpy(int)
    trace_ids = build_trace_ids(name, int(ranks.max(initial=0)), arm)
    constants = {
        c.LIST_NAME: create_constant_column(name, len(rows)),
        c.ARM: create_constant_column(arm, len(rows)),
    }
    trace_column = decode_ids(ranks - 1, pd.Index(trace_ids, dtype="str"))
    return rows.assign(**constants, **{c.TRACE_ID: trace_column})


def create_constant_column(text: str | None, count: int) -> pd.Categorical:
    return pd.Categorical(pd.Index([text], dtype="str")).repeat(count)


def _build_anonymous_table(
    context: ScoringContext, lists: FilteredLists, reasons: ReasonCodes, ids: pd.Index
) -> pd.DataFrame:
    return _build_list_table(context, lists.products, lists.scores, reasons, ids, "this_product")


def _build_list_table(
    context: ScoringContext,
    products: IntArray,
    scores: FloatArray,
    reasons: ReasonCodes,
    ids: pd.Index,
    fallback_key: str,
) -> pd.DataFrame:
    is_listed = products >= 0
    return pd.DataFrame(
        {
            c.RANK: np.nonzero(is_listed)[1].astype(np.int32) + 1,
            c.PRODUCT_ID: decode_ids(products[is_listed], ids),
            c.SCORE: scores[is_listed].astype(np.float64).round(6),
            c.REASON: context.reason_selector.format_reasons(reasons, fallback_key),
            c.REASON_CODE: pd.Categorical.from_codes(reasons.codes, context.reason_selector.codes),
        }
    )


def _concatenate_sublists(
    sublists: dict[str | None, pd.DataFrame], columns: Iterable[str]
) -> pd.DataFrame:
    """Concatenate `sublists`, adding a column with each row's `per` value."""
    if not sublists:
        return pd.DataFrame(columns=[*dict.fromkeys([*columns, c.FOR_VALUE])], dtype="str")
    values = pd.Categorical(pd.Index(sublists, dtype="str"))
    table = concatenate_frames(list(sublists.values()))
    return table.assign(**{c.FOR_VALUE: values.repeat(list(map(len, sublists.values())))})


def concatenate_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames` like `pd.concat`, but keep categorical columns categorical."""

    def concatenate_columns(columns: list[pd.Series]) -> Any:
        if isinstance(columns[0].dtype, pd.CategoricalDtype):
            return union_categoricals(columns)
        return pd.concat(columns, ignore_index=True)

    frames = [frame for frame in frames if len(frame)] or frames[:1]
    if len(frames) == 1:
        return frames[0]
    return pd.DataFrame(
        {name: concatenate_columns([frame[name] for frame in frames]) for name in frames[0]}
    )


def decode_ids(codes: IntArray, ids: pd.Index) -> pd.Categorical:
    """Return `ids[codes]` as a Categorical."""
    if ids.is_unique:
        return pd.Categorical.from_codes(codes, ids)
    return pd.Categorical(ids).take(codes)
