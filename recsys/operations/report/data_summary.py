"""Summarize a shop's data in a few lines, for the log and the report."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recsys.core.columns import KIND_NAMES, EventKind
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.data.history import History
from recsys.data.history.availability import compute_expired_mask
from recsys.data.history.loader.join_checks import MIN_JOIN_RATE
from recsys.evaluation.windows import MIN_BUYER_COUNT

_MAX_LISTED_VALUES = 30


@dataclass(frozen=True)
class JoinRate:
    """The fraction of events whose id is in `column` of the products or customers file."""

    table_name: str
    column: str
    match_rate: float

    def format(self, verb: str) -> str:
        line = (
            f"{self.match_rate:.0%} of events {verb} the {self.table_name} file, "
            f"by its {self.column}"
        )
        return f"{line}. Check that the ids match" if self.match_rate < MIN_JOIN_RATE else line


@dataclass(frozen=True)
class DataSummary:
    totals: list[str]
    join_rates: list[JoinRate]
    notes: list[str]

    def format_for_log(self) -> list[str]:
        return [*self.totals, *(rate.format("join") for rate in self.join_rates), *self.notes]

    def format_for_report(self) -> list[str]:
        return [*self.totals, *(rate.format("match") for rate in self.join_rates), *self.notes]


def summarize_data(history: History, settings: Settings) -> DataSummary:
    event_counts = history.event_counts
    event_summary = ", ".join(
        f"{event_counts[kind]:,} {KIND_NAMES[kind]}"
        for kind in np.argsort(-event_counts)
        if event_counts[kind]
    )
    repeat_policy = "allowed" if history.allows_repeats(settings.repeats) else "excluded"
    totals = [
        f"From {history.first_day} to {history.last_day}: {event_summary} events",
        f"{history.customer_count:,} customers and {history.shape[1]:,} products; "
        f"{history.guest_event_share:.0%} of events are guests'",
        f"{history.typical_repeat_rate:.0%} of a typical customer's purchases are repeats, "
        f"and repeats are {repeat_policy}",
    ]
    notes = [*_describe_availability(history), *_describe_data_caveats(history)]
    return DataSummary(totals, list(_compute_join_rates(history)), notes)


def describe_data_sufficiency(history: History, settings: Settings) -> str:
    """Estimate whether there is enough data to train. Training makes the final decision."""
    day_count = (history.as_of - history.first_day).days
    min_day_count = 3 * settings.horizon_days + 7
    purchases = history.purchases
    buyer_count = len(np.unique(purchases.customer[purchases.age_days <= settings.horizon_days]))
    if day_count < min_day_count:
        return (
            f"Not enough data to train yet: {format_count(day_count, 'day')}, where "
            f"{min_day_count} are needed. Lists will come from a baseline."
        )
    if buyer_count < MIN_BUYER_COUNT or len(purchases) < 500:
        return (
            f"Probably not enough data to train: {format_count(len(purchases), 'purchase')} "
            "by known customers. Lists may come from a baseline."
        )
    return "There is enough data to train a model."


def _compute_join_rates(history: History) -> Iterator[JoinRate]:
    log = history.log
    for table_name, table, indices in (
        ("products", history.attribute_tables.products, log.product),
        ("customers", history.attribute_tables.customers, log.customer),
    ):
        is_listed = table.get_as_of(history.as_of).is_listed
        id_resolver = table.id_resolver
        if is_listed.any() and (indices >= 0).any():
            yield JoinRate(
                table_name, id_resolver.join_column, is_listed[indices[indices >= 0]].mean()
            )


def _describe_availability(history: History) -> Iterator[str]:
    is_listed = history.catalogue.is_listed
    for_sale = history.for_sale
    is_expired = compute_expired_mask(history.catalogue, history.effective_date)
    masks_by_cause = {
        "not in the products file": ~for_sale & ~is_listed,
        "not published": ~for_sale & is_listed,
        "out of stock": for_sale & ~history.on_offer,
        "expired": history.on_offer & is_expired,
    }
    causes = [f"{mask.sum():,} {cause}" for cause, mask in masks_by_cause.items() if mask.any()]
    if causes or is_listed.any():
        offered_count = (history.on_offer & ~is_expired).sum()
        summary = f"{offered_count:,} of the {history.shape[1]:,} products may be offered"
        yield f"{summary}; excluded: {', '.join(causes)}" if causes else summary
    if is_listed.any() and np.isnan(history.stock).all():
        yield "No stock is known. To keep sold-out products out of the lists, add a stock file"


def _describe_data_caveats(history: History) -> Iterator[str]:
    log = history.log
    if history.totals:
        guest_event_count = int((log.customer < 0).sum())
        yield (
            f"Models are trained and evaluated on a sample of {history.shape[0]:,} customers "
            f"with {len(log) - guest_event_count:,} events, and {guest_event_count:,} of guests; "
            "see training.max_events. Every customer still gets their own list"
        )
    if history.impressions is not None:
        shard_impressions = (
            shard.impressions for shard in history.iter_shards() if shard.impressions
        )
        customer_count = sum(
            np.count_nonzero(impressions.sum_by_customer()) for impressions in shard_impressions
        )
        yield (
            f"{customer_count:,} customers have recent impressions, not counted above. "
            "Clicks are views"
        )
    if history.fee_ids:
        fee_ids = ", ".join(history.fee_ids[:_MAX_LISTED_VALUES])
        yield f"Classified as fees (see catalogue.not_fees), and never recommended: {fee_ids}"
    if history.is_consent_known:
        consent_count = sum(shard.consents.sum() for shard in history.iter_shards())
        yield f"{consent_count:,} customers consent to marketing"
    elif history.shape[0]:
        yield (
            "No file says who consents to marketing, so there are no offers, audiences or e-mails. "
            "See everyone_consents under [input]"
        )
    if unconverted_currencies := history.currencies.unconverted_currencies:
        yield (
            f"Amounts are in {history.currencies.main_currency}. "
            f"Those in {', '.join(unconverted_currencies[:_MAX_LISTED_VALUES])} "
            "are kept apart, as they have no rate under [currency.rates]"
        )
    if not history.shape[0]:
        yield "The log names no customers, so there are best-sellers and bought-together lists only"
    yield from _describe_product_id_mismatch(history)


def _describe_product_id_mismatch(history: History) -> Iterator[str]:
    """Yield a hint if purchases match viewed products much better by name than by id."""
    log = history.log
    is_viewed = log.sum_by_product(log.kind == EventKind.VIEW) > 0
    purchased_indices = log.product[log.kind == EventKind.PURCHASE]
    if not is_viewed.any() or not len(purchased_indices):
        return
    id_match_rate = is_viewed[purchased_indices].mean()
    if id_match_rate >= MIN_JOIN_RATE:
        return
    has_viewed_name = history.product_names.isin(history.product_names[is_viewed].dropna())
    name_match_rate = has_viewed_name.to_numpy()[purchased_indices].mean()
    if name_match_rate > id_match_rate + 0.25:
        yield (
            f"Only {id_match_rate:.0%} of purchases match a viewed product by id, "
            f"and {name_match_rate:.0%} by name. "
            'To match them by name, set product_id = "name" under [input.columns]'
        )
