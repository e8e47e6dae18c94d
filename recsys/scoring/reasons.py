"""Select each listed product's reason: the true statement with the largest attribution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import AnyArray, BoolArray, FloatArray, IntArray
from recsys.core.errors import SettingsError
from recsys.core.serializable import Serializable
from recsys.data.history import CustomerHistory, History
from recsys.data.history.attributes import CategoricalField
from recsys.data.history.pairs import Pairs, divide_or_nan, gather_values
from recsys.recommenders.plugins import is_plugin
from recsys.recommenders.registry import create_configured_method
from recsys.scoring.novelty import find_new_products
from recsys.scoring.related_products import RelatedProducts
from recsys.scoring.rules.repurchase import get_purchase_intervals
from recsys.scoring.rules.rule_set import FilteredLists
from recsys.scoring.rules.slot_allocation import SlotPool

REASON_TEMPLATES = {
    "habit": "you buy this about every {days} days",
    "bought_before": "you bought this before",
    "in_cart": "you put this in your cart",
    "wished": "you put this on your wish list",
    "viewed": "you looked at this",
    "bought_with": "often bought with {product}",
    "similar_customers": "chosen by customers like you",
    "similar_to": "similar to {product}",
    "favourite_category": "from {category}, which you often choose",
    "new": "new in the shop",
    "trending": "selling fast",
    "best_seller": "a best-seller",
    "in_the_shop": "also in the shop",
    "promoted": "featured",
}
# Substitutes for {product} when the product has no name.
PRODUCT_NAME_FALLBACKS = {"this_product": "this product", "your_product": "something you chose"}
_LETTER_PATTERN = r"\pL"
_READABLE_NAME_PATTERN = r"\pL{2} |^\pL\p{Ll}{2,}$"
_MAX_NAME_CHARACTERS = 80  # a reason truncates a longer name
_BEST_SELLER_RATIO = 0.1  # of the products with recent sales
_MIN_BEST_SELLER_COUNT = 20
_MIN_TRENDING_RATIO = 1.5  # of a product's recent share of buyers to its baseline share
_MIN_TRENDING_BUYERS = 5  # exclusive

# (reason code, key of its attributions, mask of the pairs that it is true of, template argument)
ReasonCandidate = tuple[str, str, BoolArray | bool, AnyArray | int]


@dataclass(frozen=True)
class ReasonEvidence:
    """The model's attributions and candidate sources for each listed pair."""

    # By feature group or candidate source. If empty, the first true reason is selected.
    attributions: dict[str, FloatArray]
    proposed_masks: dict[str, BoolArray]  # by candidate source


@dataclass(frozen=True)
class ReasonCodes:
    """Each pair's index into `ReasonSelector.codes`, and its template argument.

    The argument is a number of days, a product index or a category code.
    """

    codes: IntArray
    template_arguments: IntArray

    def __getitem__(self, indices: IntArray) -> ReasonCodes:
        return ReasonCodes(self.codes[indices], self.template_arguments[indices])

    def where(self, mask: BoolArray, other: ReasonCodes) -> ReasonCodes:
        return ReasonCodes(
            np.where(mask, self.codes, other.codes),
            np.where(mask, self.template_arguments, other.template_arguments),
        )


class ReasonSelector(Serializable):
    """A selector and formatter of reasons. `plugin_templates` adds plug-ins' own reasons."""

    templates: dict[str, str]
    codes: list[str]
    _basket_neighbours: IntArray
    _description_neighbours: IntArray
    _product_names: pd.Series
    _categories: CategoricalField | None
    _has_sales: BoolArray
    _product_masks: dict[str, BoolArray]  # by reason code: the products that it is true of

    def __init__(
        self, history: History, related: RelatedProducts, plugin_templates: dict[str, str]
    ) -> None:
        overrides = history.settings.reasons
        sources = history.settings.training.sources
        # If a baseline replaces the ranker, `plugin_templates` lacks the configured plug-ins.
        plugins = {
            create_configured_method(name, history.settings).name
            for name in filter(is_plugin, sources)
        }
        known_codes = {*REASON_TEMPLATES, *PRODUCT_NAME_FALLBACKS, *plugin_templates, *plugins}
        if unknown := set(overrides) - known_codes:
            raise SettingsError(
                f"There is no reason {min(unknown)!r}. Use: {', '.join(REASON_TEMPLATES)}.",
                code="unknown_reason",
                setting=f"reasons.{min(unknown)}",
            )
        self.templates = REASON_TEMPLATES | PRODUCT_NAME_FALLBACKS | plugin_templates | overrides
        self.codes = list(REASON_TEMPLATES | plugin_templates)
        self._basket_neighbours = related.basket_neighbours
        self._description_neighbours = related.description_neighbours
        self._product_names = _build_display_names(history)
        self._categories = history.category_field
        recent = history.popularity(7)
        baseline = history.popularity(28)
        sold_product_count = (recent > 0).sum()
        best_seller_count = max(
            _MIN_BEST_SELLER_COUNT, int(_BEST_SELLER_RATIO * sold_product_count)
        )
        recent_share = divide_or_nan(recent, recent.sum())
        is_rising = recent_share > _MIN_TRENDING_RATIO * divide_or_nan(baseline, baseline.sum())
        self._has_sales = baseline > 0
        self._product_masks = {
            "new": find_new_products(history),
            "trending": (recent > _MIN_TRENDING_BUYERS) & is_rising,
            "best_seller": (recent >= np.sort(recent)[-best_seller_count:][0]) & (recent > 0),
        }

    def select_personal_reasons(
        self, pairs: Pairs, customers: CustomerHistory, evidence: ReasonEvidence
    ) -> ReasonCodes:
        """Return the true reason with the largest attribution for each of `pairs`."""
        attributions = dict(evidence.attributions)
        if "own_history" in attributions:
            # The customer's own history takes priority for repeats, and if its attribution is > 0.
            is_repeat = pairs.is_in(get_purchase_intervals(customers).pairs)
            has_priority = (attributions["own_history"] > 0) | is_repeat
            attributions["own_history"] = np.where(
                has_priority, np.inf, attributions["own_history"]
            )
        proposed = evidence.proposed_masks.items()
        candidates: list[ReasonCandidate] = [
            *((name, name, is_true, 0) for name, is_true in proposed if name in self.codes),
            *_list_history_reasons(customers, pairs),
            *self._list_related_product_reasons(
                customers, pairs, attributions.get("other_customers", 0) > 0
            ),
        ]
        return self._select_strongest_reasons(pairs, candidates, attributions)

    def select_general_reasons(self, pairs: Pairs, *candidates: ReasonCandidate) -> ReasonCodes:
        """Return each pair's first true reason, from `candidates` and then the product's own."""
        return self._select_strongest_reasons(pairs, list(candidates), {})

    def apply_reserved_slot_reasons(
        self, reasons: ReasonCodes, lists: FilteredLists
    ) -> ReasonCodes:
        """Replace the `reasons` of products in reserved slots by "promoted", or "new" if true."""
        is_listed = lists.products >= 0
        pools = lists.pool_indices[is_listed]
        is_new = self._product_masks["new"][lists.products[is_listed]]
        codes = np.where(
            pools == SlotPool.NEW, self.codes.index("new"), self.codes.index("promoted")
        )
        is_unchanged = (pools == SlotPool.ANY) | ((pools == SlotPool.NEW) & ~is_new)
        slot_reasons = ReasonCodes(codes.astype(np.int8), np.zeros_like(reasons.template_arguments))
        return reasons.where(is_unchanged, slot_reasons)

    def _select_strongest_reasons(
        self, pairs: Pairs, candidates: list[ReasonCandidate], attributions: dict[str, FloatArray]
    ) -> ReasonCodes:
        products = pairs.products
        general = [
            (code, "product", is_true[products], 0) for code, is_true in self._product_masks.items()
        ]
        codes = np.full(len(products), self.codes.index("in_the_shop"), np.int8)
        arguments = np.zeros(len(products), np.int32)
        best_attribution = np.full(len(products), -np.inf)
        for code, key, is_true, argument in [*candidates, *general]:
            attribution = attributions.get(key, 0)
            is_stronger = is_true & (attribution > best_attribution)
            codes[is_stronger] = self.codes.index(code)
            arguments = np.where(is_stronger, argument, arguments)
            best_attribution = np.where(is_stronger, attribution, best_attribution)
        return ReasonCodes(codes, arguments.astype(np.int32))

    def _list_related_product_reasons(
        self, customers: CustomerHistory, pairs: Pairs, has_collaborative_support: BoolArray | bool
    ) -> list[ReasonCandidate]:
        basket_neighbour = _find_interacted_neighbour(
            self._basket_neighbours, pairs, Pairs.from_matrix(customers.bought)
        )
        description_neighbour = _find_interacted_neighbour(
            self._description_neighbours, pairs, customers.events.interactions.pairs
        )
        candidates: list[ReasonCandidate] = [
            ("bought_with", "other_customers", basket_neighbour >= 0, basket_neighbour),
            (
                "similar_customers",
                "other_customers",
                has_collaborative_support & self._has_sales[pairs.products],
                0,
            ),
            ("similar_to", "resemblance", description_neighbour >= 0, description_neighbour),
        ]
        if categories := self._categories:
            counts = customers.bought @ categories.matrix
            category_pairs = Pairs(
                pairs.row_offsets, categories.primary_codes[pairs.products], len(categories.values)
            )
            count_indices = category_pairs.find_indices_in(Pairs.from_matrix(counts))
            is_frequent = gather_values(counts.data, count_indices, 0) >= 2
            has_letter = _get_leaf_categories(categories.values).str.contains(_LETTER_PATTERN)
            is_readable = np.append(has_letter, False)[category_pairs.products]
            is_favourite = is_frequent & is_readable
            candidates.append(
                ("favourite_category", "category", is_favourite, category_pairs.products)
            )
        return candidates

    def format_reasons(self, reasons: ReasonCodes, fallback_key: str) -> pd.Categorical:
        """Format each distinct reason once. `fallback_key` names the text for unnamed products."""
        key_indices, keys = pd.factorize(
            reasons.codes.astype(np.int64) << 32 | reasons.template_arguments
        )
        names = self._product_names.fillna(self.templates[fallback_key]).to_numpy()
        formatted = [
            self._format_reason(self.codes[key >> 32], key & 0xFFFFFFFF, names)
            for key in keys.tolist()
        ]
        codes, texts = pd.factorize(pd.Index(formatted, dtype="str"))
        return pd.Categorical.from_codes(codes[key_indices], texts)

    def _format_reason(self, code: str, argument: int, names: AnyArray) -> str:
        text = self.templates[code]
        if "{product}" in REASON_TEMPLATES.get(code, ""):
            return text.replace("{product}", names[argument])
        if code == "favourite_category" and self._categories:
            return text.replace(
                "{category}", _get_leaf_categories(self._categories.values[[argument]])[0]
            )
        return text.replace("{days}", str(argument)) if code == "habit" else text


def _get_leaf_categories(categories: pd.Index) -> pd.Index:
    """Return the last part of each path, such as `home > decor` or `home.decor`.

    Names may hold a slash, as in `hot/cold`. It separates levels only if the catalogue has no other
    separator, and at least half of its categories have a slash.
    """
    separator = ">|»|::"
    has_slashes = 2 * categories.str.contains("/").sum() >= len(categories)
    if has_slashes and not categories.str.contains(separator).any():
        separator = "/"
    last_parts = categories.str.replace(rf"^.*(?:{separator})\s*", "", regex=True)
    return last_parts.str.replace(r"^\w{2,}(?:\.\w+)*\.(\pL{2})", r"\1", regex=True)


def _build_display_names(history: History) -> pd.Series:
    """Return the product names for reasons, truncated, or null where they look like codes.

    A name that equals the id is used if it reads as words, as in a point-of-sale export.
    """
    ids = pd.Series(history.products)
    names = history.product_names.fillna(ids)
    is_unreadable_id = (names == ids) & ~names.str.contains(_READABLE_NAME_PATTERN)
    is_code = ~names.str.contains(_LETTER_PATTERN) | is_unreadable_id
    shortened = names.str[:_MAX_NAME_CHARACTERS].str.replace(r"\s+\S*$", "", regex=True) + "…"
    return names.mask(names.str.len() > _MAX_NAME_CHARACTERS, shortened).mask(is_code)


def _list_history_reasons(customers: CustomerHistory, pairs: Pairs) -> list[ReasonCandidate]:
    events = customers.events.interactions
    intervals = get_purchase_intervals(customers)
    event_indices = pairs.find_indices_in(events.pairs)
    purchase_indices = pairs.find_indices_in(intervals.pairs)
    kinds_by_code = {
        "in_cart": c.EventKind.CART,
        "wished": c.EventKind.WISHLIST,
        "viewed": c.EventKind.VIEW,
    }
    rounded_days = np.nan_to_num(intervals.mean_interval_days).round()
    interval_days = gather_values(rounded_days, purchase_indices, 0)
    is_habit = gather_values(intervals.is_habit, purchase_indices, 0) > 0
    candidates: list[ReasonCandidate] = [
        ("habit", "own_history", is_habit, interval_days),
        ("bought_before", "own_history", purchase_indices >= 0, 0),
    ]
    for code, kind in kinds_by_code.items():
        has_event = gather_values(events.sum_by_pair(events.kind == kind), event_indices, 0) > 0
        candidates.append((code, "own_history", has_event, 0))
    return candidates


def _find_interacted_neighbour(neighbours: IntArray, pairs: Pairs, interacted: Pairs) -> IntArray:
    """Return each pair's nearest neighbour product that is in `interacted`, or -1."""
    nearest = neighbours[pairs.products]
    neighbour_pairs = Pairs(
        pairs.row_offsets * nearest.shape[1], nearest.ravel(), pairs.product_count
    )
    is_match = neighbour_pairs.is_in(interacted).reshape(nearest.shape)
    first_matches = nearest[np.arange(len(nearest)), is_match.argmax(axis=1)]
    return np.where(is_match.any(axis=1), first_matches, -1)
