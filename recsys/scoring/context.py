"""The fitted state that a list depends on, besides the customer's events and attributes."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.columns import MAIN_LIST
from recsys.core.errors import RecsysError
from recsys.core.memory import release_memory
from recsys.core.serializable import Serializable
from recsys.core.settings.lists import ListSettings
from recsys.core.settings.schema import Settings
from recsys.data.history import CustomerHistory, History
from recsys.data.history.loader.dataframes import HistoryEncoder
from recsys.ranking.trained_ranker import RankerScorer, TrainedRanker
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.registry import fit_configured_method
from recsys.scoring.list_definitions import NamedList, build_named_lists
from recsys.scoring.popularity import compute_popularity_scores
from recsys.scoring.reasons import ReasonSelector
from recsys.scoring.related_products import RelatedProducts
from recsys.scoring.rules.eligibility_filter import EligibilityFilter
from recsys.scoring.rules.filters import find_unmatched_values
from recsys.scoring.rules.product_matching import (
    find_unmatched_names,
    resolve_merchandised_products,
)
from recsys.scoring.rules.repurchase import compute_product_purchase_intervals
from recsys.scoring.rules.restrictions import has_unknown_restriction
from recsys.scoring.rules.rule_set import RuleSet
from recsys.scoring.rules.status_codes import STATUS_DESCRIPTIONS, EligibilityStatus


@dataclass(frozen=True, eq=False)
class ScoringContext(Serializable):
    """A fitted method with the shop's rules and reasons. Its size scales with the catalogue."""

    recommender: Recommender
    settings: Settings
    scorer: Scorer
    # Ranks the lists that exclude repeats, if `scorer` proposes only a customer's own products.
    discovery_scorer: Scorer | None
    codebook: HistoryEncoder
    shop_rules: RuleSet  # for outputs other than named lists
    named_lists: dict[str, NamedList]
    is_repeatable: BoolArray  # by product: True if any model-ranked list allows repeats of it
    product_purchase_intervals: FloatArray
    popularity_scores: dict[str, FloatArray]
    related_products: RelatedProducts
    reason_selector: ReasonSelector
    is_personal: bool = True  # False in a holdout arm, whose lists are best-sellers or empty

    @classmethod
    def fit(cls, recommender: Recommender, history: History) -> Self:
        """Fit `recommender`, the rules, the related products and the reasons on `history`."""
        methods = [recommender]
        if isinstance(recommender, TrainedRanker):
            methods = [source.recommender for source in recommender.sources]
        rules, lists, is_repeatable = _build_rules_and_lists(history)
        scorer = recommender.fit_cached(history)
        if (
            isinstance(recommender, TrainedRanker)
            and is_repeatable.any()
            and not recommender.repeats
        ):
            raise RecsysError(
                "The model was trained without repeats, and cannot rank them. Train it again.",
                code="trained_without_repeats",
            )
        discovery_scorer = (
            fit_configured_method("interests", history) if recommender.own_products_only else None
        )
        release_memory(len(history.log))  # before the whole shop's baskets are loaded
        related_products = _get_related_products(history)
        reason_selector = ReasonSelector(
            history,
            related_products,
            {method.name: method.reason for method in methods if method.reason},
        )
        settings = history.settings.copy_without_secrets()
        codebook = HistoryEncoder.from_history(history)
        intervals = compute_product_purchase_intervals(history)
        popularity_scores = compute_popularity_scores(history)
        history.clear_event_cache()  # blocks of customers work from their own events
        return cls(
            recommender=recommender,
            settings=settings,
            scorer=scorer,
            discovery_scorer=discovery_scorer,
            codebook=codebook,
            shop_rules=rules,
            named_lists=lists,
            is_repeatable=is_repeatable,
            product_purchase_intervals=intervals,
            popularity_scores=popularity_scores,
            related_products=related_products,
            reason_selector=reason_selector,
        )

    def replace_rules(self, history: History) -> Self:
        """Return a copy with the rules of `history`, which has the same data and other settings."""
        rules, lists, is_repeatable = _build_rules_and_lists(history)
        return replace(self, shop_rules=rules, named_lists=lists, is_repeatable=is_repeatable)

    @property
    def ranker(self) -> TrainedRanker | None:
        return self.scorer.ranker if isinstance(self.scorer, RankerScorer) else None

    @property
    def impression_discount_weight(self) -> float:
        return (
            self.scorer.impression_discount_weight if isinstance(self.scorer, RankerScorer) else 0
        )

    @property
    def audience_products(self) -> IntArray:
        product_ids = list(dict.fromkeys(self.settings.outputs.audiences))
        indices = self.codebook.empty_history.products.get_indexer(product_ids)
        return np.asarray(indices[indices >= 0], np.int32)

    def list_warnings(self, history: History) -> list[str]:
        """Return warnings about settings that have no effect, and rules that cannot be checked."""
        messages = [
            f"The settings name {name!r}, which matches no product."
            for name in dict.fromkeys(self._iter_unmatched_names(history))
        ]
        messages += [
            f"The list {name} is empty, as no product that is on offer meets its filter and rules."
            for name, named_list in self.named_lists.items()
            if self.shop_rules.is_eligible.any() and not named_list.rules.is_eligible.any()
        ]
        messages += self._list_pin_warnings(history)
        ineligible = self.audience_products[~self.shop_rules.is_eligible[self.audience_products]]
        messages += [
            f"The audience of {product_id!r} is empty, as it is out of stock or blocked."
            for product_id in history.products[ineligible]
        ]
        if count := (self.shop_rules.product_statuses == EligibilityStatus.UNKNOWN_CATEGORY).sum():
            messages.append(f"Products withheld as their category is unknown: {count:,}.")
        return messages + self.list_restriction_warnings(history.iter_shards())

    def _list_pin_warnings(self, history: History) -> list[str]:
        """Return a warning for each active pin that cannot appear in its list.

        Shop-wide pins are checked only in the main list, as other lists may filter them out.
        """
        messages = []
        for name, named_list in self.named_lists.items():
            rules = named_list.rules.settings if name == MAIN_LIST else named_list.definition.rules
            for pin in (pin for pin in rules.pins if pin.is_active_on(history.effective_date)):
                products = resolve_merchandised_products(history, pin.product)
                prefix = f"The pin of {pin.product!r} does not show in {name}"
                if pin.rank > named_list.k:
                    messages.append(f"{prefix}: its rank is past the end.")
                elif products.size and not named_list.rules.is_eligible[products].any():
                    status = named_list.rules.product_statuses[products[0]]
                    messages.append(f"{prefix}: {STATUS_DESCRIPTIONS[status]}.")
        return messages

    def _iter_unmatched_names(self, history: History) -> Iterator[str]:
        yield from (
            name for name in self.settings.outputs.audiences if name not in history.products
        )
        for named_list in self.named_lists.values():
            yield from find_unmatched_names(history, named_list.rules.settings)
            yield from find_unmatched_values(history, named_list.definition.where)

    def list_restriction_warnings(self, shards: Iterable[CustomerHistory]) -> list[str]:
        """Return a warning with the number of customers whose restrictions are unknown, if any."""
        rules = self.settings.rules.restrictions
        customer_count = 0
        for shard in shards if rules else []:
            unknown_masks = [
                has_unknown_restriction(shard.customer_attributes, rule)[shard.attribute_rows]
                for rule in rules
            ]
            customer_count += int(np.any(unknown_masks, axis=0).sum())
        if not customer_count:
            return []
        return [
            "Customers who get only what is safe for anyone, as the customers file lacks them "
            f"or their restrictions cannot be read: {customer_count:,}."
        ]


def get_shop_filter(history: History) -> EligibilityFilter:
    """Return the filter for outputs other than named lists, such as product pages."""
    return _build_rules_and_lists(history)[0]


def compute_eligibility_digest(history: History) -> str:
    """Return a digest that changes whenever eligibility or consent may have changed."""
    shop_rules, lists, _ = _build_rules_and_lists(history)
    experiment = history.settings.get_active_experiment(history.as_of)
    arms = experiment.arms.values() if experiment else ()
    arm_rules = [history.settings.rules.apply_overrides(arm.rules) for arm in arms]
    filters = [
        shop_rules,
        *(named_list.rules for named_list in lists.values()),
        *(EligibilityFilter(history, ListSettings(), rules) for rules in arm_rules),
    ]
    inputs = [
        [history.products[eligibility.is_eligible].tolist() for eligibility in filters],
        [eligibility.settings.model_dump_json() for eligibility in filters],
        history.active_source_versions,
        history.settings.input.everyone_consents,
    ]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]


# Cached because a run that trains fits one context to register and another to score with.
_get_related_products = cached(RelatedProducts)


@cached
def _build_rules_and_lists(history: History) -> tuple[RuleSet, dict[str, NamedList], BoolArray]:
    """Return the shop's rules, the named lists, and the products any ranked list may repeat."""
    rules = RuleSet(history, ListSettings())
    lists = build_named_lists(history)
    repeatable_masks = [
        named_list.rules.is_repeatable
        for named_list in lists.values()
        if named_list.definition.is_model_ranked
    ]
    return rules, lists, np.any(repeatable_masks, axis=0)
